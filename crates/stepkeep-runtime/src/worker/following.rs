//! Learning what other processes do to the runs that someone here waits for, with one query for all of them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stepkeep_engine::Engine;
use stepkeep_store::{Filter, Summary};

use super::{Job, Notification, Worker};

const POLL: Duration = Duration::from_millis(250);

/// The pause is at least this many times as long as the query took, up to a bound.
const PAUSE_FACTOR: u32 = 200;
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// How long a follower waits for a notification before it reads the store anyway, while the poller is running.
const RECHECK_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct FollowedRuns {
    /// Each with how many follow it.
    jobs: HashMap<String, (Arc<Job>, usize)>,
    poller: Weak<Poller>,
}

/// While this lives, its job is told when the run's row changes.
pub(crate) struct Following {
    pub(crate) job: Arc<Job>,
    all: Arc<Mutex<FollowedRuns>>,
}

struct Poller(Arc<Mutex<FollowedRuns>>);

impl Worker {
    pub(crate) fn follow(&self, id: &str) -> Following {
        let (job, all) = (self.job(id), self.state.followed.clone());
        let mut runs = all.lock();
        runs.jobs.entry(id.into()).or_insert_with(|| (job.clone(), 0)).1 += 1;
        let needs_poller = runs.poller.strong_count() == 0 && tokio::runtime::Handle::try_current().is_ok();
        let poller = needs_poller.then(|| Arc::new(Poller(all.clone())));
        if let Some(poller) = &poller {
            runs.poller = Arc::downgrade(poller);
        }
        drop(runs);
        if let Some(poller) = poller {
            let (engine, stop) = (self.state.engine.clone(), self.state.stop.clone());
            self.spawn(Box::pin(async move { stop.run_until_cancelled(poller.poll(&engine)).await.unwrap_or(()) }));
        }
        Following { job, all }
    }
}

impl Following {
    /// How long to wait for a notification before reading the store. `run` is as it was last seen.
    pub(crate) fn recheck_after(&self, run: &Summary) -> Duration {
        // The poller does not watch the run that this one is queued behind, and what becomes of that may matter too.
        if self.all.lock().poller.strong_count() > 0 && run.behind.is_none() { RECHECK_AFTER } else { POLL }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut runs = self.all.lock();
        match runs.jobs.get_mut(&self.job.id) {
            Some((_, count @ 2..)) => *count -= 1,
            _ => {
                runs.jobs.remove(&self.job.id);
            }
        }
    }
}

impl Poller {
    /// Returns once no run is followed.
    async fn poll(&self, engine: &Engine) {
        let (mut seen, mut pause) = (HashMap::new(), POLL);
        loop {
            tokio::time::sleep(pause).await;
            let Some(jobs) = self.jobs_or_retire() else { return };
            let (began, ids) = (Instant::now(), jobs.iter().map(|job| job.id.clone()).collect());
            // After a fault all count as changed, so each follower meets it too.
            let found = engine.store().list(Filter { ids, ..Filter::default() }).await.unwrap_or_default();
            pause = (began.elapsed() * PAUSE_FACTOR).clamp(POLL, MAX_PAUSE);
            let found: HashMap<_, _> = found.into_iter().map(|run| (run.id.clone(), run)).collect();
            for job in jobs {
                if found.get(&job.id).is_none_or(|run| seen.get(&job.id) != Some(run)) {
                    notify_changed(&job);
                }
            }
            seen = found;
        }
    }

    fn jobs_or_retire(&self) -> Option<Vec<Arc<Job>>> {
        let mut runs = self.0.lock();
        if runs.jobs.is_empty() {
            runs.poller = Weak::new();
            return None;
        }
        Some(runs.jobs.values().map(|(job, _)| job.clone()).collect())
    }
}

impl Drop for Poller {
    /// Wakes the followers, which from now on poll the store themselves.
    fn drop(&mut self) {
        for (job, _) in self.0.lock().jobs.values() {
            notify_changed(job);
        }
    }
}

fn notify_changed(job: &Job) {
    job.notify_watchers(|| Notification::Changed);
    job.drive_ended.notify_waiters();
}
