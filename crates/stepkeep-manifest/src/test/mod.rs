//! Test files, as values. Their data is taken as it is written: no variable in it is filled.

mod expect;
mod fields;
mod read;
mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stepkeep_core::{Decision, Settings, Status, Timestamp, TryError};
use stepkeep_llm::Completion;
use stepkeep_schema::Schema;

pub(crate) use self::fields::TEST_FILE;
pub use self::read::is_test;
use crate::{Diagnostics, Location};

/// As much of a test file as could be read. Its faults are in `diagnostics`.
pub struct TestFile {
    /// Its path, as the user would write it.
    pub name: String,
    pub file: Option<Located<PathBuf>>,
    pub tools_file: Option<PathBuf>,
    pub models: Vec<String>,
    pub judge: Option<String>,
    pub cases: Vec<Case>,
    /// These can be checked only against the file that it tests.
    pub mentions: Vec<Located<Mention>>,
    pub diagnostics: Diagnostics,
}

#[derive(Clone)]
pub struct Located<T> {
    pub value: T,
    pub at: Location,
}

#[derive(Clone)]
pub enum Mention {
    Tool(String),
    /// Under `live`, where a server stands for its tools.
    ToolOrServer(String),
    Server(String),
    /// A step's name, or its path as the timeline has it.
    Step(String),
}

pub struct Case {
    pub name: String,
    pub at: Location,
    pub id: String,
    pub now: Option<Timestamp>,
    pub settings: Settings,
    pub tools: ToolScript,
    pub turns: Vec<Turn>,
    pub repeat: u32,
    pub pass_rate: f64,
}

#[derive(Clone, Default)]
pub struct ToolScript {
    pub stand_ins: BTreeMap<String, Arc<[StandIn]>>,
    pub live: BTreeSet<String>,
    /// What each MCP server lists.
    pub servers: BTreeMap<String, Arc<Value>>,
}

#[derive(Clone)]
pub struct StandIn {
    pub args: Option<Value>,
    pub times: Option<u64>,
    pub answer: Result<Value, TryError>,
}

pub struct Turn {
    pub at: Location,
    pub input: Located<Value>,
    pub attach: Vec<Located<PathBuf>>,
    /// With none, the real model answers.
    pub replies: Option<Located<Vec<Reply>>>,
    pub moves: Vec<Located<Move>>,
    pub expect: Expect,
}

#[derive(Clone)]
pub struct Reply {
    pub step: Option<String>,
    /// Counted from 1, in the order in which the step's tasks begin.
    pub task: Option<usize>,
    pub when: Option<String>,
    pub answer: Result<Completion, TryError>,
}

/// What someone does while a run waits.
pub enum Move {
    Decide { decision: Decision, by: Option<String>, gate: GateFilter },
    Signal { event: String, value: Value },
    Wait(Duration),
    Cancel,
}

#[derive(Default)]
pub struct GateFilter {
    pub step: Option<String>,
    pub tool: Option<String>,
    pub when: Option<String>,
}

pub struct Expect {
    pub status: Located<Status>,
    pub checks: Vec<Located<Check>>,
    pub rubric: Option<Located<Rubric>>,
}

pub enum Check {
    Value(Subject, Matcher),
    Calls { calls: Vec<ExpectedCall>, any_order: bool },
    Called(ExpectedCall),
    NotCalled(ExpectedCall),
    Visited(String),
    NotVisited(String),
    MaxModelCalls(u64),
    MaxCostUsd(f64),
}

#[derive(Clone, Copy)]
pub enum Subject {
    Output,
    State,
    Error,
}

pub enum Matcher {
    Equals(Value),
    Contains(Value),
    Excludes(Value),
    Fits(Schema),
}

pub struct ExpectedCall {
    pub tool: String,
    pub args: Option<Value>,
}

pub struct Rubric {
    pub text: String,
    pub min_score: f64,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::Output => "output",
            Self::State => "state",
            Self::Error => "error",
        }
    }
}
