//! One attempt at a step: its changes to the state, its failures and its keys.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_agent::Host;
use stepkeep_core::{Change, Data, Failure, FailureKind, Outcome, View};
use stepkeep_engine::{Access, AccessGuard, Context, RunSecrets};

use super::StepOutput;

/// A step's way to its state and to the outside. It may be used from any task, until its attempt ends or is suspended.
#[derive(Clone)]
pub struct StepContext {
    pub(super) engine: Context,
    pub(super) attempt: Arc<Attempt>,
}

/// What all branches of one attempt share.
pub(super) struct Attempt {
    pub(super) host: Arc<Host>,
    pub(super) access: Access,
    patch: Mutex<Vec<Change>>,
    /// Every failure that the step has been given.
    failures: Mutex<Vec<Failure>>,
    keys: Mutex<HashSet<String>>,
}

impl StepContext {
    /// The context refuses effects once the guard is dropped.
    pub(super) fn open(engine: Context, host: Arc<Host>) -> (Self, AccessGuard) {
        let (access, guard) = engine.open_access();
        let attempt =
            Attempt { host, access, patch: Mutex::default(), failures: Mutex::default(), keys: Mutex::default() };
        (Self { engine, attempt: Arc::new(attempt) }, guard)
    }

    pub fn run_id(&self) -> &str {
        &self.engine.run().id
    }

    pub fn user(&self) -> &str {
        self.engine.run().settings.user()
    }

    pub fn context(&self) -> Data {
        self.engine.run().settings.context()
    }

    /// For the code of an effect, which is its tool.
    pub fn secrets(&self) -> &RunSecrets {
        self.engine.run_secrets()
    }

    /// The run's input, and its state as it was when this visit began. A clone shares them.
    pub fn view(&self) -> &View {
        self.engine.view()
    }

    /// Whether the journal has effects from an earlier run of this step.
    pub fn is_resumed(&self) -> bool {
        self.engine.has_effects()
    }

    /// The state as it was when this visit began, with this attempt's own changes.
    pub fn state(&self) -> Result<Value, Failure> {
        let mut state = self.engine.view().state.clone();
        for change in self.attempt.patch.lock().iter() {
            state.apply(change)?;
        }
        Ok(state.to_value())
    }

    /// They take effect when the step succeeds.
    pub fn change_state(&self, changes: Vec<Change>) {
        self.attempt.patch.lock().extend(changes);
    }

    /// A context whose keys cannot clash with this one's.
    pub fn part(&self, name: &str) -> Self {
        Self { engine: self.engine.part(name), attempt: self.attempt.clone() }
    }

    /// The part for one item of a list.
    pub fn item(&self, index: usize) -> Self {
        Self { engine: self.engine.item(index), attempt: self.attempt.clone() }
    }

    /// Notes a failure that the step's code is about to be given. Effects note their own. With `key`, the cause is the
    /// result of that effect, so a new attempt makes the effect again.
    pub fn note_failure(&self, failure: Failure, key: Option<&str>) {
        let failure = match key {
            Some(key) => failure.caused_by(self.engine.key(key)),
            None => failure,
        };
        self.attempt.failures.lock().push(failure);
    }

    /// If the attempt fails, the next one makes this effect again, though the effect itself did not fail.
    pub(super) fn make_again_on_retry(&self, key: &str) {
        self.note_failure(Failure::new(FailureKind::Fail, ""), Some(key));
    }

    /// Narrows the effects of this part that the next attempt makes again, to those whose key `keep` accepts.
    pub(super) fn retain_causes(&self, keep: impl Fn(&str) -> bool) {
        let part = self.engine.key("");
        for failure in self.attempt.failures.lock().iter_mut() {
            failure.causes.retain(|key| key.strip_prefix(&part).is_none_or(&keep));
        }
    }

    /// Refuses a key that would let the journal give an effect another's result.
    pub(super) fn take_key(&self, key: &str) -> Result<(), Failure> {
        let fault = if key.is_empty() || key.contains('/') {
            "is empty, or holds `/`"
        } else if !self.attempt.keys.lock().insert(self.engine.key(key)) {
            "is used for two effects of this step"
        } else {
            return Ok(());
        };
        Err(Failure::new(FailureKind::Fail, format!("the key {key:?} {fault}; give each effect a key of its own")))
    }

    /// The attempt's outcome, given what its code returned.
    pub(super) fn outcome(&self, result: Result<StepOutput, Failure>) -> Result<Outcome, Failure> {
        let failures = std::mem::take(&mut *self.attempt.failures.lock());
        // Code that differs from its journal fails the step, even if the step has caught that error.
        if let Some(changed) = failures.iter().find(|failure| failure.kind == FailureKind::Changed) {
            return Err(changed.clone());
        }
        match result {
            Ok(StepOutput { output, next }) => {
                Ok(Outcome { output, next, patch: std::mem::take(&mut self.attempt.patch.lock()), wakes: Vec::new() })
            }
            // Which failed effect led to its error is not known, so a new attempt makes them all again.
            Err(failure) => {
                Err(Failure { causes: failures.into_iter().flat_map(|failure| failure.causes).collect(), ..failure })
            }
        }
    }
}
