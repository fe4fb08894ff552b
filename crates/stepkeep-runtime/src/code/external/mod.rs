//! Steps whose code runs on other threads, as Python's does, and talks to its run by messages.
//!
//! The code sends a [`Turn`] whenever it has come as far as it can, and gets an [`Answer`] for each effect. When the
//! step runs again, three rules keep concurrent code on the path that it took before:
//!
//! - Results come in the order in which they were recorded, so a race has the same winner.
//! - An effect that the code cancelled is never answered, though it may have finished since.
//! - No new write is sent while the journal holds one that the code has not asked for again.

mod effect;
mod session;

use stepkeep_core::{Change, Data, Failure};

pub use self::effect::Effect;
pub use self::session::run;
use super::StepOutput;

/// What the code has done since its last turn.
#[derive(Default)]
pub struct Turn {
    /// Each with its key, which may hold `/`. No key may begin another.
    pub requests: Vec<(String, Effect)>,
    /// The keys of the effects that it no longer waits for.
    pub cancels: Vec<String>,
    /// The keys of those whose results it has refused. If the step fails, its next attempt asks for them again.
    pub unfit: Vec<String>,
    /// How many answers it has acted on, in all.
    pub answers_taken: u64,
    pub activity: Activity,
    /// With this the step has ended, and all that it still waits for is cancelled.
    pub result: Option<Result<(StepOutput, Vec<Change>), Failure>>,
}

/// What the code's branches are doing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    /// One is at work on something that is no effect, so the run must stay in memory.
    #[default]
    Working,
    /// Each waits for an effect, or for another branch to end.
    Waiting,
    /// The same, but one waits for a lock or a queue. Which branch gets that first can differ each time.
    Queuing,
}

pub struct Answer {
    pub key: String,
    pub result: Result<Data, Failure>,
}
