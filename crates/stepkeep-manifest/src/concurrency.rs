//! A flow's `concurrency`.

use std::num::NonZeroU32;
use std::sync::Arc;

use serde_json::json;
use stepkeep_agent::Rule;
use stepkeep_core as core;
use stepkeep_engine::{NewRun, Refusal};
use stepkeep_expr::Names;

#[derive(Clone)]
pub struct Concurrency {
    /// It sees `input`, `run` and `context`. With none, all runs of the flow have one key.
    pub key: Option<Rule<String>>,
    pub limit: NonZeroU32,
}

impl Concurrency {
    pub fn of_run(&self, flow: &str, run: &NewRun) -> Result<core::Concurrency, Refusal> {
        let about = json!({"id": run.id, "user": run.settings.user(), "topic": run.settings.topic});
        let names = Names::default().with("input", &run.input).with("run", &Arc::new(about));
        let names = names.with("context", &run.settings.context());
        let fault = match self.key.as_ref().map_or(Ok(flow.into()), |rule| rule(&names)) {
            Ok(key) if key.trim().is_empty() => "is empty".into(),
            Ok(key) => return Ok(core::Concurrency { key, limit: self.limit.get() }),
            Err(failure) => format!("cannot be worked out ({failure})"),
        };
        Err(Refusal::BadKey { flow: flow.into(), fault })
    }
}
