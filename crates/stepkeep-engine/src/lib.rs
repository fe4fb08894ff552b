//! Drives runs.
//!
//! An [`Engine`] takes a run's lease, folds its journal and runs the visits that are open. A front
//! end supplies a [`Flow`], whose steps reach the outside only through their [`Context`]. That is
//! what lets a visit run again from its top after a crash, with its effects answered from the
//! journal.

mod call;
mod clock;
mod context;
mod decide;
mod drive;
mod engine;
mod error;
mod fate;
mod flow;
mod folds;
mod gate_details;
mod gate_outcome;
mod hook;
mod identity;
mod index;
mod items;
mod keyring;
mod keys;
mod link;
mod live;
mod mail;
mod past;
mod recent;
mod report;
mod secrets;
mod set_aside;
mod steering;
mod tool_limits;
mod undo;
mod upgrade;
mod wait_queue;
mod waits;

pub use call::{Approval, Cache, Call, Finding, Fits, KeyRule, Reply, Retry, Room, Try, Verify};
pub use clock::{Clock, ManualClock, SystemClock};
pub use context::{Access, AccessGuard, Arrival, Branch, Context, Hold, OwnLine, Reminder, TextStream, Wait};
pub use decide::GateDecision;
pub use drive::{Claimed, DriveOptions, Event, GRACE, Leased, Observer, Stay};
pub use engine::{Engine, NewRun, Started, check_context, check_name, random_hex};
pub use error::{EngineError, Refusal};
pub use flow::{Flow, Limits};
pub use gate_details::GateDetails;
pub use gate_outcome::GateOutcome;
pub use hook::{Budget, Hook, Verdict};
pub use identity::{Identity, Proof};
pub use index::{Inbox, InboxQuery, Search, SummaryReport, UsageQuery, UsageRow, UsageSummary};
pub use keyring::{KeyError, Keyring};
pub use link::GateLink;
pub use live::BranchId;
pub use past::Difference;
pub use recent::Recent;
pub use report::{GateReport, Report, UsageReport};
pub use secrets::RunSecrets;
pub use stepkeep_store::Signal;
pub use tool_limits::{BadRate, CallLimits, Rate};
pub use undo::Undoer;
pub use upgrade::{NewDefinition, Plan};
pub use waits::WaitingFor;
