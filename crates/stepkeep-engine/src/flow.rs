//! What a front end gives the engine to run.

use std::sync::Arc;

use async_trait::async_trait;
use stepkeep_core::{Data, Failure, Graph, Outcome, View};

use crate::{Context, GateReport};

#[async_trait]
pub trait Flow: Send + Sync {
    fn name(&self) -> &str;

    fn graph(&self) -> Arc<Graph>;

    fn initial_state(&self) -> Data {
        Data::default()
    }

    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Does the action of the context's step. After a crash or a wait it is called again, and must
    /// then ask for the same effects under the same keys.
    async fn act(&self, cx: &Context) -> Result<Data, Failure>;

    /// Works out the patch and the route. `now` is the run as the visit ends; nothing else happens
    /// in the run between this call and its record.
    fn follow(&self, cx: &Context, now: &View, output: Data) -> Result<Outcome, Failure>;

    /// The result of a run that has nothing left to do. `last` is the output of its last visit.
    fn output(&self, _cx: &Context, _now: &View, last: Data) -> Result<Data, Failure> {
        Ok(last)
    }

    /// Tells someone of a gate in the context's step, or in a child run of it. It too may be called again.
    async fn notice(&self, _cx: &Context, _now: &View, _gate: &GateReport) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub visits: Option<u64>,
    pub model_calls: Option<u64>,
    pub tokens: Option<u64>,
    pub nano_usd: Option<u64>,
    /// Fail at a limit, and open no gate.
    pub fail: bool,
}

impl Limits {
    pub(crate) const DEFAULT_VISITS: u64 = 100_000;
    pub(crate) const DEFAULT_MODEL_CALLS: u64 = 200;

    /// A whole run always has these two, so that no loop goes on for ever.
    pub(crate) fn with_defaults(self) -> Self {
        Self {
            visits: self.visits.or(Some(Self::DEFAULT_VISITS)),
            model_calls: self.model_calls.or(Some(Self::DEFAULT_MODEL_CALLS)),
            ..self
        }
    }
}
