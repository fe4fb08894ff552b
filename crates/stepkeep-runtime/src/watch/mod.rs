//! What a run does, as typed events.
//!
//! A journal's entries name visits and effects by id. A [`Tracker`] pairs them up, so that each [`Event`] carries all
//! that a reader needs. The terminal, the logs, metrics, traces and the chat protocol are all mappings of these events.

mod event;
mod follower;
mod json;
mod tracker;

use std::collections::HashMap;
use std::sync::Arc;

use stepkeep_core::EffectId;

pub use self::event::{Effect, Event, EventKind, Source, Visit, VisitEnd};
pub use self::follower::{Follower, Text, Update};
pub use self::tracker::Tracker;
use crate::Error;

/// Is given each event of a drive as it happens. The run waits for it, so it must be quick.
pub type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// A run's events from its beginning, whichever process drives it.
///
/// The text of each try at a model comes whole and in order. What this process did not see being written comes in one
/// piece, just before its [`EventKind::Message`].
pub struct Watch {
    follower: Follower,
    tracker: Tracker,
    /// For each try under way, the text that has been given out.
    streamed: HashMap<EffectId, String>,
}

impl Watch {
    pub(crate) fn new(follower: Follower) -> Self {
        Self { follower, tracker: Tracker::default(), streamed: HashMap::new() }
    }

    /// As [`Follower::updates`].
    pub async fn next(&mut self) -> Result<Option<Vec<Event>>, Error> {
        Ok(self.follower.updates().await?.map(|updates| self.events_of(updates)))
    }

    /// That of the last record that it has read, whether or not that has made an event.
    pub fn position(&self) -> u64 {
        self.follower.position()
    }

    fn events_of(&mut self, updates: Vec<Update>) -> Vec<Event> {
        let mut events = Vec::new();
        for update in updates {
            match update {
                Update::Record(record) => {
                    for event in self.tracker.record(&record) {
                        events.extend(self.rest_of_text(&event));
                        events.push(event);
                    }
                }
                Update::Text(Text { effect, offset, text }) => {
                    // After a piece has been missed, the rest waits for the message.
                    if let Some(streamed) = self.streamed.get_mut(&effect)
                        && streamed.len() == offset
                    {
                        streamed.push_str(&text);
                        events.extend(self.tracker.text(&effect, text));
                    }
                }
            }
        }
        events
    }

    fn rest_of_text(&mut self, event: &Event) -> Option<Event> {
        match &event.kind {
            EventKind::TryStarted(effect) if effect.is_model() => {
                self.streamed.insert(effect.id.clone(), String::new());
                None
            }
            EventKind::TryFailed { effect, .. } | EventKind::EffectEnded { effect, .. } => {
                self.streamed.remove(&effect.id);
                None
            }
            EventKind::Message { effect, text } => {
                let streamed = self.streamed.get(&effect.id).map_or("", String::as_str);
                let rest = text.strip_prefix(streamed).filter(|rest| !rest.is_empty())?;
                Some(Event { kind: EventKind::Text { effect: effect.clone(), text: rest.into() }, ..*event })
            }
            _ => None,
        }
    }
}
