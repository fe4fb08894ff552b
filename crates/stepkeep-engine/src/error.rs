use stepkeep_core::{Corrupt, GateId, Status, Timestamp};
use stepkeep_schema::SchemaError;
use stepkeep_store::StoreError;

use crate::KeyError;
use crate::secrets::MAX_SIZE;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
}

impl EngineError {
    /// Whether a journal cannot be read, by this version or any other.
    pub fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Store(StoreError::Damaged { .. } | StoreError::DamagedMail { .. })
                | Self::Corrupt(Corrupt::NoStart | Corrupt::Entry { .. })
        )
    }
}

/// A request that cannot be granted. Nothing has changed.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no step of run `{0}` has `stream`, so none of its agents reads messages; send it a signal instead")]
    NoAgentToSteer(String),
    #[error("`{0}` cannot be a run's id; use up to 128 letters, digits and `-_.:@`, and begin with a letter or digit")]
    BadId(String),
    #[error("run `{run}` exists with another {what}; choose another id")]
    OtherRun { run: String, what: &'static str },
    #[error("run `{0}` is being driven by a process that is still alive")]
    Held(String),
    #[error(
        "run `{run}` must wait for run `{holder}`, which holds its topic or its `concurrency` key; let that one end, or cancel it"
    )]
    Behind { run: String, holder: String },
    #[error("`{0}` has `concurrency`, so its runs cannot also take turns on a topic; leave the topic out")]
    TwoQueues(String),
    #[error("the `concurrency` key of `{flow}` {fault}, so the run was not started")]
    BadKey { flow: String, fault: String },
    #[error("{0}")]
    NotUpgradable(String),
    #[error("`{name}` cannot be a {what}; use 1 to 200 characters, and no control character")]
    BadName { what: &'static str, name: String },
    #[error("run `{run}` has already ended: it is {}", status.name())]
    Ended { run: String, status: Status },
    #[error("run `{0}` has no open gate")]
    NoGate(String),
    #[error("run `{0}` has no failure that another try could mend; to run it again, fork it")]
    NotRevivable(String),
    #[error("run `{run}` has several open gates; name one of {open}")]
    SeveralGates { run: String, open: String },
    #[error("run `{run}` has no gate {gate}")]
    UnknownGate { run: String, gate: GateId },
    #[error("gate {gate} is closed: {how}")]
    GateClosed { gate: GateId, how: String },
    #[error("gate {gate} passed its deadline at {deadline}; resume the run to let it go on")]
    TooLate { gate: GateId, deadline: Timestamp },
    #[error("gate {gate} {why}")]
    NotAnApprover { gate: GateId, why: String },
    #[error("{by} has been counted at gate {gate} already, and it waits for someone else")]
    Voted { gate: GateId, by: String },
    #[error("gate {0} is no longer as you saw it, since someone has edited its arguments; look at it again")]
    Edited(GateId),
    #[error("secrets cannot be kept: {0}")]
    NoKey(#[from] KeyError),
    #[error("`{0}` cannot be a secret's name; use letters, digits and `_`, and do not begin with a digit")]
    BadSecretName(String),
    #[error("a run can have {} labels, and a label's name can have no `=`", crate::engine::MAX_LABELS)]
    BadLabels,
    #[error("a context must be a JSON object, and this one is {0}")]
    BadContext(&'static str),
    #[error("the limit of {} KiB for a run's {} is passed; keep large data in its input", MAX_SIZE >> 10, .0)]
    TooLarge(&'static str),
    #[error("gate {gate} {rule}")]
    WrongDecision { gate: GateId, rule: String },
    #[error("that does not fit the schema of gate {gate}: {fault}")]
    OffSchema { gate: GateId, fault: SchemaError },
    #[error("the flow has no step `{step}`; {hint}")]
    UnknownStep { step: String, hint: String },
}
