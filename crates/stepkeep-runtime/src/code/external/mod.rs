//! Steps whose code runs on other threads, as Python's does, and talks to its run by messages.
//!
//! The code sends an [`Update`] whenever it has come as far as it can, and gets an [`Answer`] for each effect. When the
//! step runs again, three rules keep concurrent code on the path that it took before:
//!
//! - Results come in the order in which they were recorded, each after the requests that came before it.
//! - An effect that the code cancelled is never answered, though it may have finished since.
//! - No new write is sent while the journal holds one that the code has not asked for again.

mod earlier;
mod effect;
mod running;
mod session;

use stepkeep_core::{Change, Data, Failure};

pub use self::effect::Effect;
pub use self::session::run;
use super::StepOutput;

/// What the code has done since its last update.
#[derive(Default)]
pub struct Update {
    /// Each with its key. That is the path of its branch, whose segments hold a dot, and then a segment with none.
    pub requests: Vec<(String, Effect)>,
    /// The keys of the effects that it no longer waits for.
    pub cancels: Vec<String>,
    /// The keys of those whose results it has refused. If the step fails, its next attempt asks for them again.
    pub unfit: Vec<String>,
    /// The paths of the branches that have become, or have ceased to be, at work or waiting for a lock.
    pub active_branches: Vec<(String, bool)>,
    /// The code is still running, and this has nothing but requests.
    pub is_partial: bool,
    /// How many answers it has acted on, in all.
    pub answers_taken: u64,
    /// A branch is at work on something that is no effect, so the run must stay in memory.
    pub is_working: bool,
    /// With this the step has ended, and all that it still waits for is cancelled.
    pub end: Option<End>,
}

pub enum End {
    Returned(StepOutput, Vec<Change>),
    /// With the keys of the effects whose errors it has let through.
    Raised(Failure, Vec<String>),
}

pub struct Answer {
    pub key: String,
    pub result: Result<Data, Failure>,
}
