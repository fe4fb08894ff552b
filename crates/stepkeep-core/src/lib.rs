//! The journal's entries, and the fold that reads them.
//!
//! Nothing here does I/O, reads a clock or draws a random number, so resume, `show`, replay and
//! the tests all get the same [`Run`] from the same records.

mod approvers;
mod attachment;
mod conversation;
mod entry;
mod env;
mod failure;
mod fold;
mod gate;
mod graph;
mod ids;
pub mod json;
mod place;
mod queue;
mod recording;
mod redaction;
mod secrets;
mod settings;
mod spend;
mod state;
mod status;
mod steering;
mod suggest;
pub mod text;
mod time;
mod undo;
mod upgrade;
mod write;

pub use approvers::{Approvers, Decided, Decider, InheritedGate, Vote};
pub use attachment::{AttachedFile, Attachment};
pub use conversation::{Addition, Parties, Topic};
pub use entry::{
    BadExport, Child, EffectInfo, EffectKind, Ending, Entry, Impact, JOURNAL_VERSION, Next, Outcome, Past, Record,
    SealedSecrets, Start,
};
pub use env::Env;
pub use failure::{Failure, FailureKind, ModelFault, TryError};
pub use fold::{
    Account, Conclusion, Corrupt, Counted, EffectState, InDoubt, Lineage, MAX_CHILD_DEPTH, Obstacle, Progress, Run,
    Scope, View, Visit, WORKING_TIMEOUT, timer_due, undo_part, verify_part,
};
pub use gate::{Decision, Gate, GateKind, Question, ReachedLimit, ToolCall};
pub use graph::{Graph, Listen, Route, Step, Target};
pub use ids::{AccountId, EffectId, GateId, ScopeId, VisitId};
pub use json::Data;
pub use place::Place;
pub use queue::{Concurrency, Delay, Queue};
pub use recording::{CANCEL, RecordedEffect, RecordedEnd, RecordedVisit, Recording};
pub use secrets::{Secrets, percent_encoded};
pub use settings::{Edition, Labels, Mode, Settings, parse_label};
pub use spend::{Spend, Usage, to_nano_usd, to_usd};
pub use state::{Change, Op, Slot, State};
pub use status::Status;
pub use steering::Steering;
pub use suggest::{closest, did_you_mean};
pub use time::{BadDuration, Timestamp, format_duration, parse_duration};
pub use undo::{Undoable, Undone};
pub use upgrade::{Renames, Shape, Upgrade};
pub use write::{Reused, Write};
