//! Runs test files.
//!
//! A *trial* is one playing of a case, on a store in memory and a clock of its own. Its *world* answers the calls of
//! models and tools from the case's script. The *history* that is read from a journal gives a trial's calls to its
//! expectations, a real run's to a new case, and a first trial's to the ones that are crashed.

mod case_of_run;
mod crashes;
mod expect;
mod history;
mod judge;
mod matching;
mod report;
mod runner;
mod suite;
mod trial;
mod world;

pub use case_of_run::{CaseOfRun, NotACase, case_of_run};
pub use report::{CaseReport, Difference, FailedTrial, Problem, Verdict};
pub use runner::{Options, Progress, Runner};
pub use suite::{Subject, Suite};
pub use world::Worlds;
