//! A step's own retries and timeout, as opposed to those of a single call.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures::future::{Either, pending, select};
use stepkeep_core::{
    CANCEL, Data, EffectId, EffectKind, Entry, Failure, FailureKind, Gate, Progress, Timestamp, WORKING_TIMEOUT,
    format_duration,
};

use super::{Context, Wait};
use crate::live::Live;
use crate::{Call, Retry};

const TIMEOUT: &str = "timeout";

impl Context {
    /// Makes attempts until one succeeds, each within `timeout`. A new attempt starts afresh, or,
    /// once a write has succeeded, goes on from the failure.
    pub async fn attempts<F>(
        &self,
        retry: Retry,
        timeout: Option<Duration>,
        attempt: impl Fn(Context) -> F,
    ) -> Result<Data, Failure>
    where
        F: Future<Output = Result<Data, Failure>>,
    {
        let cx = self.part("try");
        loop {
            let failed = self.with_run(|run| run.visit(self.visit.id)?.retries.get(&cx.part).copied()).unwrap_or(0);
            if failed > 0 {
                self.wait(&format!("backoff.{failed}"), Wait::For(retry.pause_after(failed))).await?;
            }
            let result = match timeout {
                Some(timeout) => Box::pin(cx.with_timeout(timeout, &attempt)).await,
                None => attempt(cx.clone()).await,
            };
            match result {
                Err(error) if self.shared.is_rehearsal && error.causes.is_empty() => return Err(error),
                // Starting afresh would drop the record that the code no longer matches.
                Err(error) if failed + 1 < retry.attempts && error.kind != FailureKind::Changed => {
                    self.park_if_stopped(&self.id("")).await;
                    self.shared.record(Entry::VisitRetried { visit: self.visit.id, part: cx.part.clone(), error });
                }
                result => return result,
            }
        }
    }

    async fn with_timeout<F>(&self, timeout: Duration, work: impl Fn(Context) -> F) -> Result<Data, Failure>
    where
        F: Future<Output = Result<Data, Failure>>,
    {
        let id = self.record_request(TIMEOUT, &Wait::For(timeout).call(EffectKind::Timeout)).await?;
        let timer = self.effect_state(&id).await;
        let due = if self.shared.is_dry() { None } else { timer.due() };
        let cx = Self { deadline: due.into_iter().chain(self.deadline).min(), ..self.clone() };
        let message = || format!("the step timed out after {}", format_duration(timeout));
        cx.race(&id, Box::pin(work(cx.clone())), self.fire_timeout(&id), message).await
    }

    /// Stops this part, which must be one of its own, once calls have been under way in it for `limit`.
    pub async fn with_working_timeout<T>(
        &self,
        limit: Duration,
        work: Pin<Box<impl Future<Output = Result<T, Failure>>>>,
    ) -> Result<T, Failure> {
        let request = serde_json::json!({"working_seconds": limit.as_secs_f64()});
        let id = self.record_request(WORKING_TIMEOUT, &Call::new(EffectKind::Timeout, "", request)).await?;
        let message = || format!("the agent timed out after {} of work", format_duration(limit));
        self.race(&id, work, self.fire_working_timeout(&id, limit, self.now()), message).await
    }

    /// Stops this part, which must be one of its own, as a timeout would. The effect at `key` records that.
    pub async fn stop_part(&self, key: &str) -> Result<(), Failure> {
        let id = self.record_request(key, &Call::new(EffectKind::Timeout, CANCEL, Data::default())).await?;
        if self.effect_state(&id).await.progress == Progress::Requested {
            self.end(&id, Ok(Data::default()), None);
        }
        Ok(())
    }

    /// Runs `work` until `timeout` fires. A write that is under way then is awaited, and if that completes the work,
    /// the result stands. `work` is taken by value so that it is dropped at a stop: left alive, it would keep the
    /// driver from releasing the run.
    async fn race<T>(
        &self,
        id: &EffectId,
        work: Pin<Box<impl Future<Output = Result<T, Failure>>>>,
        timeout: impl Future<Output = ()>,
        message: impl FnOnce() -> String,
    ) -> Result<T, Failure> {
        let timer = async {
            timeout.await;
            pending::<()>().await;
        };
        match select(pin!(self.until_stopped(work)), pin!(timer)).await {
            Either::Left((Some(result), _)) => return result,
            Either::Left((None, _)) | Either::Right(_) => {}
        }
        if self.effect_state(id).await.progress == Progress::Requested {
            // Something further out has stopped.
            self.park(pending::<()>()).await;
        }
        Err(Failure::new(FailureKind::Timeout, message()).caused_by(&id.key))
    }

    async fn fire_working_timeout(&self, id: &EffectId, limit: Duration, awake: Timestamp) {
        if self.shared.is_rehearsal {
            return;
        }
        if self.shared.is_replay {
            return self.take_from_past(id).await;
        }
        let time_worked = |live: &Live| {
            let (used, is_counting) = live.run.worked(id, awake, self.now());
            is_counting.then_some(used)
        };
        while self.effect_state(id).await.progress == Progress::Requested {
            let used = self.shared.until(time_worked).await;
            match limit.checked_sub(used).filter(|left| !left.is_zero()) {
                Some(left) => {
                    self.shared.engine.clock.sleep_until(self.now().plus(left.max(Duration::from_millis(1)))).await
                }
                None => self.end(id, Ok(Data::default()), None),
            }
        }
    }

    async fn fire_timeout(&self, id: &EffectId) {
        if self.shared.is_rehearsal {
            return;
        }
        if self.shared.is_replay {
            return self.take_from_past(id).await;
        }
        let timer = self.effect_state(id).await;
        let (Progress::Requested, Some(due)) = (&timer.progress, timer.due()) else { return };
        self.await_deadline(due).await;
        // Each gate settles its own deadline in the store first, so no timely decision is lost.
        let overdue = |gate: &Gate| {
            gate.question.deadline.is_some_and(|deadline| deadline <= due)
                && gate.effect.as_ref().is_some_and(|at| at.visit == id.visit && at.key.starts_with(id.part()))
        };
        self.shared.until(|live| (!live.run.gates().any(overdue)).then_some(())).await;
        self.await_arrival(due).await;
        self.end(id, Ok(Data::default()), None);
    }
}
