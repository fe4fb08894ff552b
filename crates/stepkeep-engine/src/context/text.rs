//! Provisional text, on its way to whoever is watching.

use parking_lot::Mutex;
use stepkeep_core::EffectId;

use super::Context;
use crate::Event;

/// The text of one try.
pub struct TextStream<'a> {
    cx: &'a Context,
    effect: EffectId,
    /// An end that may turn out to be the start of a credential.
    held: Mutex<String>,
    shown: Mutex<String>,
}

impl Context {
    pub fn text_stream(&self, key: &str) -> TextStream<'_> {
        TextStream { cx: self, effect: self.id(key), held: Mutex::default(), shown: Mutex::default() }
    }
}

impl TextStream<'_> {
    pub fn push(&self, more: &str) {
        let mut held = self.held.lock();
        held.push_str(more);
        self.cx.secrets().redact_text(&mut held);
        let mut safe = held.clone();
        self.cx.secrets().trim_cut(&mut safe);
        held.drain(..safe.len());
        self.show(&safe);
    }

    /// For a try that has ended well.
    pub fn finish(&self) {
        self.show(&std::mem::take(&mut *self.held.lock()));
    }

    /// All that watchers have been given.
    pub fn shown(&self) -> String {
        self.shown.lock().clone()
    }

    fn show(&self, text: &str) {
        if !text.is_empty() {
            let mut shown = self.shown.lock();
            let offset = shown.len();
            shown.push_str(text);
            self.cx.shared.observe(Event::Text { effect: &self.effect, offset, text });
        }
    }
}
