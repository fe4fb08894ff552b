//! Testing flows with no key, no disk and no waiting. See also [`Builder::in_memory`](crate::Builder::in_memory).

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stepkeep_core::{Env, Record};
use stepkeep_engine::{Engine, ManualClock};

use crate::model::{Message, Model, Reply, Request};
use crate::{Error, ErrorKind, Flow, Result};

/// A model that gives prepared replies in order, and fails when they have run out. A clone shares them.
#[derive(Clone)]
pub struct Script(Arc<Mutex<Scripted>>);

struct Scripted {
    replies: VecDeque<Reply>,
    heard: Vec<Vec<Message>>,
}

impl Script {
    /// Give it to [`Builder::script`](crate::Builder::script).
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self(Arc::new(Mutex::new(Scripted { replies: replies.into_iter().collect(), heard: Vec::new() })))
    }

    /// The conversation of each call so far.
    pub fn heard(&self) -> Vec<Vec<Message>> {
        self.0.lock().heard.clone()
    }
}

impl Model for Script {
    async fn complete(&self, request: Request<'_>) -> Result<Reply> {
        let mut script = self.0.lock();
        script.heard.push(request.messages);
        script
            .replies
            .pop_front()
            .ok_or_else(|| format!("the script has no reply for call {}", script.heard.len()).into())
    }
}

/// A clock that begins at the present, and stands still until it is advanced. Sleeps, timeouts and the pauses
/// between retries all follow it. A clone is the same clock.
#[derive(Clone, Default)]
pub struct Clock(pub(crate) ManualClock);

impl Clock {
    /// Moves it on.
    pub fn advance(&self, by: Duration) {
        self.0.advance(by);
    }
}

/// Runs `flow` on an export, from [`Run::export`](crate::Run::export) or `stepkeep export`, with every
/// effect answered from it. Nothing is called or stored.
///
/// Fails with [`ErrorKind::Changed`], and says where, if the requests or the result differ.
pub async fn replay<I>(export: &str, flow: &Flow<I>) -> Result<(), Error> {
    let records = Record::of_export(export).map_err(|error| Error::new(ErrorKind::Refused, error))?;
    let host = Arc::new(stepkeep_agent::Host::new(Env::of_os(std::env::vars_os())));
    let difference = Engine::replay(&records, flow.program.flow(&host), flow.program.secrets(&host))
        .await
        .map_err(Error::of_runtime)?;
    match difference {
        Some(difference) => Err(Error::new(ErrorKind::Changed, difference)),
        None => Ok(()),
    }
}
