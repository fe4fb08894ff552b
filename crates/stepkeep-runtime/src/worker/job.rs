//! What this process knows of one run, for as long as it drives it, watches it or has a handle on it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use stepkeep_core::{Data, EffectId, Ending, Run};
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::watch::Text;

/// A watcher that falls further behind than this loses provisional text. A run never waits for one.
const WATCHER_CAPACITY: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Jobs(Arc<Mutex<HashMap<String, Weak<Job>>>>);

pub(crate) struct Job {
    pub(crate) id: String,
    /// Notified when a drive ends, and also when another run has woken this one,
    /// or another process has changed one that is followed.
    pub(crate) drive_ended: Notify,
    /// This process has cancelled the run, which then starts nothing and so needs no slot.
    pub(super) cancelled: CancellationToken,
    state: Mutex<JobState>,
    watchers: OnceLock<broadcast::Sender<Notification>>,
    jobs: Jobs,
}

#[derive(Default)]
struct JobState {
    /// Those that have been asked for and have not ended. The lease lets only one of them run.
    drives: usize,
    drives_ended: u64,
    /// A task is waiting for the run's next timer, or for its topic.
    is_scheduled: bool,
    /// Why the last drive broke off, until a handle has been told.
    error: Option<Error>,
    /// Of a run that completed here, which spares its handles reading the journal.
    output: Option<Data>,
    /// Stops the drives that have been asked for so far.
    stop: Option<CancellationToken>,
    /// What each model call under way has written so far, with the position of the record that it came after.
    texts: HashMap<EffectId, (u64, String)>,
}

/// What a job tells those who watch its run.
#[derive(Clone)]
pub(crate) enum Notification {
    /// It came after the record at this position.
    Text { text: Text, after: u64 },
    /// The store may have more.
    Changed,
}

impl Jobs {
    pub(super) fn get(&self, id: &str) -> Arc<Job> {
        let mut jobs = self.0.lock();
        if let Some(job) = jobs.get(id).and_then(Weak::upgrade) {
            return job;
        }
        let job = Arc::new(Job {
            id: id.into(),
            drive_ended: Notify::new(),
            cancelled: CancellationToken::new(),
            state: Mutex::default(),
            watchers: OnceLock::new(),
            jobs: self.clone(),
        });
        jobs.insert(id.into(), Arc::downgrade(&job));
        job
    }

    /// How many runs are being driven.
    pub(super) fn count_driven(&self) -> usize {
        // Collected first, since dropping a job takes the lock.
        let jobs: Vec<_> = self.0.lock().values().filter_map(Weak::upgrade).collect();
        jobs.iter().filter(|job| job.is_driving()).count()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut jobs = self.jobs.0.lock();
        if jobs.get(&self.id).is_some_and(|job| job.strong_count() == 0) {
            jobs.remove(&self.id);
        }
    }
}

impl Job {
    /// The run counts as being driven here until the guard is dropped.
    pub(super) fn begin_drive(self: &Arc<Self>) -> DriveGuard {
        let mut state = self.state.lock();
        state.drives += 1;
        state.error = None;
        state.output = None;
        DriveGuard(self.clone())
    }

    /// What stops a drive that begins now: the worker's own stop, or [`Job::interrupt`].
    pub(super) fn stop(&self, worker_stop: &CancellationToken) -> CancellationToken {
        self.state.lock().stop.get_or_insert_with(|| worker_stop.child_token()).clone()
    }

    pub(super) fn interrupt(&self) {
        if let Some(stop) = self.state.lock().stop.take() {
            stop.cancel();
        }
    }

    pub(crate) fn is_driving(&self) -> bool {
        self.drives() > 0
    }

    pub(super) fn drives(&self) -> usize {
        self.state.lock().drives
    }

    /// Resolves once this process is not driving it, with the error if the last drive broke off.
    pub(super) async fn not_driving(&self) -> Result<(), Error> {
        loop {
            let drive_ended = self.drive_ended.notified();
            {
                let mut state = self.state.lock();
                if state.drives == 0 {
                    return state.error.take().map_or(Ok(()), Err);
                }
            }
            drive_ended.await;
        }
    }

    pub(super) fn output(&self) -> Option<Data> {
        self.state.lock().output.clone()
    }

    pub(super) fn drives_ended(&self) -> u64 {
        self.state.lock().drives_ended
    }

    /// Returns `false` if another task is scheduling the run already.
    pub(super) fn begin_scheduling(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().is_scheduled, true)
    }

    pub(super) fn end_scheduling(&self) {
        self.state.lock().is_scheduled = false;
    }

    /// Refuses, and returns `false`, if a drive has ended since the caller read `drives_ended`: it may have set a timer.
    pub(super) fn try_end_scheduling(&self, drives_ended: u64) -> bool {
        let mut state = self.state.lock();
        if state.drives_ended != drives_ended {
            return false;
        }
        state.is_scheduled = false;
        true
    }

    /// Also returns the text that has been written before, in order, so that one who comes late misses none.
    pub(crate) fn subscribe(&self) -> (broadcast::Receiver<Notification>, Vec<(u64, Text)>) {
        let state = self.state.lock();
        let mut texts = Vec::new();
        for (effect, (after, text)) in &state.texts {
            texts.push((*after, Text { effect: effect.clone(), offset: 0, text: text.clone() }));
        }
        texts.sort_by_key(|(after, _)| *after);
        (self.watchers.get_or_init(|| broadcast::Sender::new(WATCHER_CAPACITY)).subscribe(), texts)
    }

    pub(super) fn add_text(&self, effect: &EffectId, offset: usize, text: &str, after: u64) {
        // It is held until the watchers have been told, so that a new one gets this piece exactly once.
        let mut state = self.state.lock();
        state.texts.entry(effect.clone()).or_insert((after, String::new())).1.push_str(text);
        self.notify_watchers(|| Notification::Text {
            text: Text { effect: effect.clone(), offset, text: text.into() },
            after,
        });
    }

    pub(super) fn drop_text(&self, effect: &EffectId) {
        self.state.lock().texts.remove(effect);
    }

    pub(super) fn notify_watchers(&self, notification: impl FnOnce() -> Notification) {
        if let Some(watchers) = self.watchers.get() {
            let _ = watchers.send(notification());
        }
    }
}

pub(super) struct DriveGuard(pub(super) Arc<Job>);

impl DriveGuard {
    /// Keeps the result for the run's handles.
    pub(super) fn end(self, result: Result<Run, Error>) {
        match result {
            Ok(run) => {
                if let Some(Ending::Halted(output)) = run.ended() {
                    self.0.state.lock().output = Some(output.clone());
                }
            }
            Err(error) => self.0.state.lock().error = Some(error),
        }
    }
}

impl Drop for DriveGuard {
    fn drop(&mut self) {
        let job = &self.0;
        {
            let mut state = job.state.lock();
            state.drives -= 1;
            state.drives_ended += 1;
            state.texts = HashMap::new();
        }
        job.drive_ended.notify_waiters();
        job.notify_watchers(|| Notification::Changed);
    }
}
