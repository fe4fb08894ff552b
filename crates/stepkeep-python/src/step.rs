//! One attempt at a Python step.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::Value;
use stepkeep_core::{Change, Data, Failure, Next, View};
use stepkeep_runtime::code::external::{self, Answer, End, Update};
use stepkeep_runtime::code::{StepContext, StepOutput};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::bridge::Target;
use crate::callback::next_id;
use crate::effects::Effect;
use crate::json;

const EARLY_REQUESTS: usize = 128;

/// It gathers an update, and sends that on `settle`, `finish` or `fail`.
#[pyclass(frozen)]
pub(crate) struct Attempt {
    #[pyo3(get)]
    id: u64,
    #[pyo3(get)]
    run_id: String,
    #[pyo3(get)]
    user: String,
    #[pyo3(get)]
    is_resumed: bool,
    context: Data,
    view: View,
    update: Mutex<Update>,
    updates: UnboundedSender<Update>,
}

#[pymethods]
impl Attempt {
    /// The flow's input.
    fn input(&self) -> String {
        self.view.input.to_string()
    }

    fn context(&self) -> String {
        self.context.to_string()
    }

    fn state(&self) -> String {
        self.view.state.to_value().to_string()
    }

    fn request(&self, key: String, effect: &Effect) -> PyResult<()> {
        let update = &mut *self.update.lock();
        update.requests.push((key, effect.take()?));
        // The runtime can begin on a large fan-out while the code asks for the rest.
        if update.requests.len() >= EARLY_REQUESTS && !self.is_resumed {
            self.send(Update { requests: std::mem::take(&mut update.requests), is_partial: true, ..Update::default() });
        }
        Ok(())
    }

    fn cancel(&self, key: String) {
        self.update.lock().cancels.push(key);
    }

    /// The effect's result does not fit the type that the step wants.
    fn note_unfit(&self, key: String) {
        self.update.lock().unfit.push(key);
    }

    /// Whether a branch is at work, or waits for a lock. It matters only if the attempt `is_resumed`.
    fn note_branch(&self, path: String, is_active: bool) {
        self.update.lock().active_branches.push((path, is_active));
    }

    fn settle(&self, answers_taken: u64, is_working: bool) {
        self.send(Update { answers_taken, is_working, ..self.take_update() });
    }

    /// `changed` holds the fields of the state that differ, as they are now. With no `labels`, the step emits its name.
    fn finish(&self, output: &str, changed: Option<&str>, labels: Option<Vec<String>>) -> PyResult<()> {
        let output = StepOutput { output: json::data(output)?, next: labels.map(Next::Emit) };
        let changed = changed.map(json::data).transpose()?.unwrap_or_default();
        let changes = changed.as_object().into_iter().flatten().map(|(key, new)| {
            // A list that is new counts as grown, so that parallel steps can each begin it.
            let old = self.view.state.get(key).map_or(Value::Array(Vec::new()), |old| old.to_value());
            Change::between(key, &old, new)
        });
        self.send(Update { end: Some(End::Returned(output, changes.collect())), ..self.take_update() });
        Ok(())
    }

    /// `raised` has the keys of the effects whose errors the step has let through.
    fn fail(&self, failure: &str, raised: Vec<String>) -> PyResult<()> {
        self.send(Update { end: Some(End::Raised(json::options(failure)?, raised)), ..self.take_update() });
        Ok(())
    }
}

impl Attempt {
    fn take_update(&self) -> Update {
        std::mem::take(&mut self.update.lock())
    }

    /// An attempt that has been put away takes no more.
    fn send(&self, update: Update) {
        let _ = self.updates.send(update);
    }
}

/// Tells the step that its attempt has been stopped, or put away to wait.
struct CloseGuard {
    step: Target,
    id: u64,
    has_result: bool,
}

impl Drop for CloseGuard {
    fn drop(&mut self) {
        if !self.has_result {
            self.step.post("close", (self.id,));
        }
    }
}

/// Calls `step.start(attempt, heard)`, then `step.answer(id, answers)` as effects end, and perhaps `step.close(id)`.
pub(crate) fn attempt(step: Target, cx: StepContext, heard: Value) -> BoxFuture<'static, Result<StepOutput, Failure>> {
    Box::pin(async move {
        let ((sender, updates), id) = (unbounded_channel(), next_id());
        let attempt = Attempt {
            id,
            run_id: cx.run_id().into(),
            user: cx.user().into(),
            is_resumed: cx.is_resumed(),
            context: cx.context(),
            view: cx.view().clone(),
            update: Mutex::default(),
            updates: sender,
        };
        step.post("start", (attempt, heard.to_string()));
        let mut guard = CloseGuard { step: step.clone(), id, has_result: false };
        let send_answers = move |answers: Vec<Answer>| {
            step.post("answer", (id, answers.into_iter().map(for_python).collect::<Vec<_>>()));
        };
        let result = external::run(cx, updates, send_answers).await;
        guard.has_result = true;
        result
    })
}

/// Its key, whether it succeeded, and its output or its error.
fn for_python(Answer { key, result }: Answer) -> (String, bool, String) {
    let (is_ok, value) = match result {
        Ok(output) => (true, output),
        Err(failure) => (false, Arc::new(failure.to_value())),
    };
    (key, is_ok, value.to_string())
}
