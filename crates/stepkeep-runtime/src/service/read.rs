//! Reading runs.

use std::sync::Arc;

use stepkeep_core::{Queue, Record, Run, Start, Status, Topic};
use stepkeep_engine::{EngineError, Report};
use stepkeep_store::{Filter, Owner, Summary};

use super::{Answer, Service};
use crate::Error;
use crate::watch::{Follower, Watch};
use crate::worker::POLL;

impl Service {
    pub async fn report(&self, id: &str) -> Result<Report, Error> {
        Ok(self.engine().report(id).await?)
    }

    /// Also returns those that cannot be read, so that one of them hides no other.
    pub async fn reports(&self, runs: &[Summary]) -> (Vec<Report>, Vec<(String, EngineError)>) {
        self.engine().reports(runs).await
    }

    pub async fn summary(&self, id: &str) -> Result<Summary, Error> {
        Ok(self.engine().store().summary(id).await?)
    }

    /// It reads no journal.
    pub async fn list(&self, filter: Filter) -> Result<Vec<Summary>, Error> {
        Ok(self.engine().store().list(filter).await?)
    }

    /// The run whose turn it is on a topic.
    pub async fn topic_holder(&self, topic: &Topic) -> Result<Option<Summary>, Error> {
        let queue = self.list(Filter { queued_on: Some(Queue::Topic(topic.clone())), ..Filter::default() }).await?;
        Ok(queue.into_iter().find(|run| run.behind.is_none()))
    }

    pub fn start_of<'a>(&'a self, id: &'a str) -> Answer<'a, Arc<Start>> {
        Box::pin(async move { Ok(self.engine().start_of(id).await?) })
    }

    /// The run as it was after the entry at `seq`.
    pub fn run_at<'a>(&'a self, id: &'a str, seq: u64) -> Answer<'a, Run> {
        Box::pin(async move { Ok(self.engine().run_at(id, seq).await?) })
    }

    /// The whole journal.
    pub fn records<'a>(&'a self, id: &'a str) -> Answer<'a, Vec<Record>> {
        Box::pin(async move { Ok(self.engine().records(id).await?) })
    }

    /// The journal from the entry that follows position `after`, as it grows.
    pub fn follow(&self, id: &str, after: u64) -> Follower {
        Follower::new(self.engine().clone(), self.runtime.worker().job(id), after)
    }

    /// The run's events, from its beginning.
    pub fn watch(&self, id: &str) -> Watch {
        Watch::new(self.follow(id, 0))
    }

    /// Resolves once the run has ended, or is at a gate with nothing running. It drives nothing itself.
    pub fn await_end_or_gate<'a>(&'a self, id: &'a str) -> Answer<'a, ()> {
        Box::pin(async move {
            let job = self.runtime.worker().job(id);
            loop {
                let drive_ended = job.drive_ended.notified();
                let status = self.summary(id).await?.status;
                if status.has_ended() || (status == Status::Waiting && !self.report(id).await?.gates.is_empty()) {
                    return Ok(());
                }
                let _ = tokio::time::timeout(POLL, drive_ended).await;
            }
        })
    }

    /// The processes that are alive.
    pub async fn workers(&self) -> Result<Vec<Owner>, Error> {
        Ok(self.engine().store().owners().await?)
    }
}
