//! The terms that runs and gates are found by: words in lower case, and digests for what must match whole.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};
use stepkeep_core::{GateKind, Labels, Start, json};
use unicode_normalization::UnicodeNormalization;

use crate::GateReport;

/// How many different words of a run or a gate are kept, and how many characters of each.
const MAX_WORDS: usize = 200;
const MAX_LENGTH: usize = 64;
/// How far into one text words are looked for.
const MAX_TEXT: usize = 10_000;
const MAX_SEARCHED: usize = 16;

/// What to look for among runs. All of it must fit.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Each of its words must begin one in the run's id, flow, user, topic, labels or input.
    pub text: Option<String>,
    pub labels: Labels,
    pub topic: Option<String>,
}

impl Search {
    /// For [`Filter::terms`](stepkeep_store::Filter::terms).
    pub fn terms(&self) -> Vec<String> {
        let mut terms = searched(self.text.as_deref());
        terms.extend(of_settings(&self.labels, self.topic.as_deref()));
        terms
    }
}

/// The longest come first, as the likeliest to be rare.
pub(super) fn searched(text: Option<&str>) -> Vec<String> {
    let text = text.unwrap_or_default().trim();
    let mut terms: Vec<_> = words(text).into_iter().take(MAX_SEARCHED).collect();
    if terms.is_empty() && !text.is_empty() {
        // With no term, everything would be found. This one matches nothing.
        terms.push(whole("text", text));
    }
    terms.sort_by_key(|term| Reverse(term.len()));
    terms
}

pub(super) fn of_run(start: &Start) -> Vec<String> {
    let (settings, mut found) = (&start.settings, Words::default());
    found.add_run(start);
    found.0.into_iter().chain(of_settings(&settings.labels, settings.topic.as_deref())).collect()
}

pub(super) fn of_gate(start: &Start, gate: &GateReport) -> Vec<String> {
    let (mut own, mut of_run) = (Words::default(), Words::default());
    for text in [&gate.step].into_iter().chain(&gate.tool).chain([&gate.prompt]) {
        own.add(text);
    }
    own.add_value(gate.arguments.as_deref().unwrap_or(&Value::Null));
    of_run.add_run(start);
    own.0.union(&of_run.0).cloned().chain([of_flow(&gate.flow), of_kind(gate.kind)]).collect()
}

pub(super) fn of_flow(name: &str) -> String {
    whole("flow", name)
}

pub(super) fn of_kind(kind: GateKind) -> String {
    whole("kind", kind.name())
}

fn of_settings(labels: &Labels, topic: Option<&str>) -> Vec<String> {
    let labels = labels.iter().map(|(name, value)| whole(&format!("label {name}"), value));
    labels.chain(topic.map(|topic| whole("topic", topic))).collect()
}

/// All of these have one length, so none begins another.
fn whole(what: &str, value: &str) -> String {
    format!("#{:.16}", json::digest(&json!([what, value])))
}

/// In scripts that are written without spaces, each character is a word.
fn words(text: &str) -> Vec<String> {
    let text: String = text.chars().take(MAX_TEXT).nfkc().collect();
    let stands_alone =
        |c: char| matches!(c, '\u{0E00}'..='\u{0EFF}' | '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}');
    let runs = text.split(|c: char| !c.is_alphanumeric()).flat_map(move |run| run.split_inclusive(stands_alone));
    let words = runs.flat_map(move |run| {
        let (before, last) = run.split_at(run.trim_end_matches(stands_alone).len());
        [before, last]
    });
    words
        .filter(|word| !word.is_empty())
        .map(|word| word.chars().flat_map(char::to_lowercase).take(MAX_LENGTH).collect())
        .collect()
}

#[derive(Default)]
struct Words(BTreeSet<String>);

impl Words {
    fn add_run(&mut self, start: &Start) {
        let settings = &start.settings;
        for text in [&start.id, &start.flow]
            .into_iter()
            .chain(&settings.user)
            .chain(&settings.topic)
            .chain(settings.labels.values())
        {
            self.add(text);
        }
        for name in settings.labels.keys() {
            self.add(name);
        }
        self.add_value(&start.input);
    }

    /// The shortest texts go first, so that a long letter does not crowd out the order's number.
    fn add_value(&mut self, value: &Value) {
        let mut texts = Vec::new();
        let mut names = Vec::new();
        let mut rest = vec![value];
        while let Some(value) = rest.pop() {
            match value {
                Value::String(text) => texts.push(Cow::from(text)),
                Value::Number(number) => texts.push(number.to_string().into()),
                Value::Array(items) => rest.extend(items.iter().rev()),
                Value::Object(fields) => {
                    names.extend(fields.keys().map(Cow::from));
                    rest.extend(fields.values().rev());
                }
                Value::Null | Value::Bool(_) => {}
            }
        }
        texts.sort_by_key(|text| text.len());
        for text in texts.iter().chain(&names) {
            if self.0.len() < MAX_WORDS {
                self.add(text);
            }
        }
    }

    fn add(&mut self, text: &str) {
        for word in words(text) {
            if self.0.len() == MAX_WORDS {
                return;
            }
            self.0.insert(word);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_cut_at_punctuation_and_around_ideographs() {
        let words = super::words("E\u{301}mile's \"A-1042\" id退款ok");
        assert_eq!(words, ["émile", "s", "a", "1042", "id", "退", "款", "ok"]);
    }
}
