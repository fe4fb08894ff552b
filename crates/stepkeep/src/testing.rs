//! Testing flows with no key, no disk and no waiting. See also [`Builder::in_memory`](crate::Builder::in_memory).

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use stepkeep_core::{Env, Record, Timestamp};
use stepkeep_engine::{Clock as _, Difference, Engine, SystemClock};
use tokio::sync::watch;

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

/// A clock that stands still until it is advanced. Sleeps, timeouts and the pauses between retries
/// all follow it. A clone is the same clock.
#[derive(Clone)]
pub struct Clock(watch::Sender<Timestamp>);

/// It begins at the present.
impl Default for Clock {
    fn default() -> Self {
        Self(watch::Sender::new(SystemClock.now()))
    }
}

impl Clock {
    /// Moves it on.
    pub fn advance(&self, by: Duration) {
        self.0.send_modify(|now| *now = now.plus(by));
    }
}

pub(crate) struct Ticking(pub(crate) Clock);

impl stepkeep_engine::Clock for Ticking {
    fn now(&self) -> Timestamp {
        *self.0.0.borrow()
    }

    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'_, ()> {
        let mut now = self.0.0.subscribe();
        Box::pin(async move { drop(now.wait_for(|now| *now >= time).await) })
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
    let Some(Difference { place, recorded, replayed }) = difference else { return Ok(()) };
    let place = place.map_or("the result".into(), |place| format!("step `{place}`"));
    let [recorded, replayed] =
        [recorded, replayed].map(|side| side.map_or("nothing".into(), |value| value.to_string()));
    Err(Error::new(ErrorKind::Changed, format!("{place} differs\nrecorded: {recorded}\nreplayed: {replayed}")))
}
