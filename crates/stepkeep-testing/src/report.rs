//! What comes of a case.

use serde::Serialize;
use serde_json::Value;
use stepkeep_core::Record;
use stepkeep_manifest::Location;

/// One case on one model. The JSON form is a promise: add to it, and change nothing.
#[derive(Serialize)]
pub struct CaseReport {
    pub file: String,
    pub name: String,
    /// With none, a script or the agents' own models have answered.
    pub model: Option<String>,
    pub status: Verdict,
    /// Of its trials.
    pub passed: u32,
    pub failed: u32,
    pub unjudged: u32,
    pub pass_rate: f64,
    /// These four are means over its trials.
    pub score: Option<f64>,
    pub cost_usd: Option<f64>,
    pub judge_cost_usd: Option<f64>,
    pub seconds: f64,
    /// How often it has been crashed and resumed.
    pub crashes: Option<u32>,
    /// Its first trial that failed, or else its first that could not be judged.
    pub failure: Option<FailedTrial>,
    /// It has called a real model.
    #[serde(skip)]
    pub is_eval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    /// All else held, and the judge gave no score.
    Unjudged,
}

#[derive(Serialize)]
pub struct FailedTrial {
    pub problems: Vec<Problem>,
    /// The journal of the run that they were found in.
    #[serde(skip)]
    pub records: Vec<Record>,
}

#[derive(Serialize)]
pub struct Problem {
    pub message: String,
    #[serde(rename = "line", serialize_with = "line")]
    pub at: Location,
    #[serde(flatten)]
    pub difference: Option<Difference>,
}

#[derive(Serialize)]
pub struct Difference {
    pub expected: Value,
    pub actual: Value,
}

impl Problem {
    pub(crate) fn new(at: &Location, message: impl Into<String>) -> Self {
        Self { message: message.into(), at: at.clone(), difference: None }
    }

    pub(crate) fn showing(self, expected: Value, actual: Value) -> Self {
        Self { difference: Some(Difference { expected, actual }), ..self }
    }
}

fn line<S: serde::Serializer>(at: &Location, serializer: S) -> Result<S::Ok, S::Error> {
    at.error("").position().map(|(_, line, _)| line).serialize(serializer)
}
