use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{self as core, Status as Stored};
use stepkeep_engine::{Engine, Refusal, Signal};

use super::job::Job;
use super::worker::shut_down;
use super::{Decision, Events, POLL, Report, Runtime};
use crate::{Error, ErrorKind, Json, data};

/// A handle on one run. The run does not depend on it.
#[derive(Clone)]
pub struct Run {
    pub(super) runtime: Runtime,
    pub(super) job: Arc<Job>,
}

impl Run {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.job.id
    }

    /// How it stands now.
    pub async fn report(&self) -> Result<Report, Error> {
        self.engine().report(self.id()).await.map(Report::of).map_err(Error::of_engine)
    }

    /// Waits until it has ended, or is at a gate with nothing running. It waits through timers.
    pub async fn wait(&self) -> Result<Report, Error> {
        self.until(Some(|report| !report.gates.is_empty())).await
    }

    /// Waits until it has ended or has nothing running, though a timer may be. For a test, this is when
    /// to advance its clock.
    pub async fn idle(&self) -> Result<Report, Error> {
        self.until(Some(|_| true)).await
    }

    /// Waits until it has ended, however long its gates take, and returns its output or its error.
    pub async fn output<T: Json>(&self) -> Result<T, Error> {
        self.job.rest().await?;
        match self.job.output() {
            Some(output) => data::accept("the run's output", &output),
            None => self.until(None).await?.output(),
        }
    }

    /// Decides a gate, by its [`id`](crate::Gate::id), and drives the run on if its code is here. A gate is
    /// decided once; a second decision is refused.
    pub async fn decide(&self, gate: &str, decision: Decision) -> Result<(), Error> {
        let gate = gate.parse().map_err(|error| Error::new(ErrorKind::Refused, error))?;
        let (mut decision, by) = (decision.said?, decision.by);
        decision.redact(&self.secrets().await);
        self.engine()
            .decide(self.id(), Some(gate), decision, by.as_deref().unwrap_or(HOST))
            .await
            .map_err(Error::of_engine)?;
        self.go_on().await
    }

    /// Sends an event. One that comes early is kept until a step waits for it.
    pub async fn signal(&self, event: &str, value: impl Json) -> Result<(), Error> {
        let mut value = data::write(&value)?;
        self.secrets().await.redact(&mut value);
        self.engine()
            .signal(self.id(), Signal { event: event.into(), value, delivery: None }, HOST)
            .await
            .map_err(Error::of_engine)?;
        self.go_on().await
    }

    /// Ends it, with its children. A write under way gets ten seconds to answer.
    pub async fn cancel(&self) -> Result<Report, Error> {
        match self.runtime.code_of(self.id()).await {
            Ok(_) => self.engine().request_cancel(self.id(), HOST).await,
            Err(_) => self.engine().cancel(self.id(), HOST).await,
        }
        .map_err(Error::of_engine)?;
        self.until(None).await
    }

    /// Drives it on, also after a failure: the calls that failed are made again, and the rest are kept.
    pub async fn resume(&self) -> Result<(), Error> {
        if self.runtime.summary(self.id()).await?.owner_alive && !self.job.is_driving() {
            return Err(Error::of_engine(Refusal::Held(self.id().into())));
        }
        self.runtime.drive(self.id(), true).await
    }

    /// Its journal from the entry after `after` (0 for all), as entries become durable. It ends with the run.
    pub fn events(&self, after: u64) -> Events {
        Events { run: self.clone(), after, page: VecDeque::new() }
    }

    /// Its whole journal as JSON Lines, for [`testing::replay`](crate::testing::replay).
    pub async fn export(&self) -> Result<String, Error> {
        let records = self.engine().records(self.id()).await.map_err(Error::of_engine)?;
        Ok(records.iter().map(|record| format!("{}\n", json!(record))).collect())
    }

    /// Drives it whenever it is due, until it has ended or is waiting in a way that `suffices`.
    async fn until(&self, suffices: Option<fn(&Report) -> bool>) -> Result<Report, Error> {
        let (runtime, worker) = (&self.runtime, &self.runtime.0.worker);
        loop {
            self.job.rest().await?;
            let (moved, holder_ended) = (self.job.moved.notified(), worker.run_ended());
            let run = runtime.summary(self.id()).await?;
            if run.is_due(self.engine().now()) && worker.is_stopped() {
                return Err(shut_down());
            } else if run.is_due(self.engine().now()) {
                runtime.drive(self.id(), false).await?;
            } else if run.status.has_ended() {
                return self.report().await;
            } else if let Some(suffices) = suffices.filter(|_| run.status != Stored::Running) {
                let report = self.report().await?;
                if report.status == super::Status::Waiting && suffices(&report) {
                    return Ok(report);
                }
            }
            tokio::select! {
                () = moved => {}
                () = holder_ended, if run.behind.is_some() => {}
                () = tokio::time::sleep(POLL) => {}
            }
        }
    }

    /// What has been recorded stands even if this process cannot act on it.
    async fn go_on(&self) -> Result<(), Error> {
        self.runtime
            .drive(self.id(), false)
            .await
            .or_else(|error| if error.kind() == ErrorKind::Refused { Ok(()) } else { Err(error) })
    }

    async fn secrets(&self) -> core::Secrets {
        let host = &self.runtime.0.host;
        self.runtime.code_of(self.id()).await.map_or_else(|_| host.secrets(), |code| code.secrets(host))
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.runtime.0.engine
    }
}

/// Who a request comes from, unless it says.
const HOST: &str = "host";
