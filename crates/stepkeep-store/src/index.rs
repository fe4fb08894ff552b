//! What lists, searches and totals read in place of journals.
//!
//! The index is made from the journals afterwards, so a run's commits do no work for it. Whoever is about to read it
//! first brings the [unindexed](crate::Filter::unindexed) runs up to date.

use std::ops::AddAssign;

use async_trait::async_trait;
use serde::Serialize;
use stepkeep_core::GateId;

use crate::Result;

/// A term is rare if it has no more runs than this. A search with a rare term looks only at that term's runs. Any other
/// search walks back from the newest run, and soon finds enough that match.
pub(crate) const MAX_RARE_RUNS: usize = 1000;

/// What is kept of one run, as of the entry at `seq`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Indexed {
    /// Its [number](crate::Summary::number).
    pub run: u64,
    pub seq: u64,
    pub json: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct IndexUpdate {
    pub run: u64,
    /// The `seq` that this update goes on from, or 0. If the index has moved on since, the update is dropped, so that no
    /// usage is added twice.
    pub from: u64,
    pub seq: u64,
    /// The journal's end as it was seen. It is past `seq` if the journal is damaged.
    pub last_seq: u64,
    pub json: String,
    /// They are taken only when `from` is 0. None has a character that JSON would escape.
    pub terms: Vec<String>,
    /// All that are open.
    pub gates: Vec<IndexedGate>,
    /// It is added to the totals.
    pub usage: Vec<DailyUsage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IndexedGate {
    pub gate: GateId,
    /// Gates are listed in the order of this, which no two share.
    pub rank: String,
    pub terms: Vec<String>,
    pub json: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DailyUsage {
    /// Counted from 1970, in UTC.
    pub day: i64,
    pub flow: String,
    /// Empty for totals that belong to no model, such as those of runs and gates.
    pub model: String,
    /// Empty once the user has been forgotten.
    pub user: String,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub runs: i64,
    pub failures: i64,
    pub model_calls: i64,
    pub unpriced_calls: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub nano_usd: i64,
    pub gates: i64,
    pub gate_ms: i64,
}

impl Totals {
    /// In the order of the tables.
    pub(crate) const COLUMNS: [&str; 9] = [
        "runs",
        "failures",
        "model_calls",
        "unpriced_calls",
        "input_tokens",
        "output_tokens",
        "nano_usd",
        "gates",
        "gate_ms",
    ];

    pub(crate) fn values(self) -> [i64; 9] {
        let Self { runs, failures, model_calls, unpriced_calls, input_tokens, output_tokens, nano_usd, gates, gate_ms } =
            self;
        [runs, failures, model_calls, unpriced_calls, input_tokens, output_tokens, nano_usd, gates, gate_ms]
    }

    pub(crate) fn of_values(values: [i64; 9]) -> Self {
        let [runs, failures, model_calls, unpriced_calls, input_tokens, output_tokens, nano_usd, gates, gate_ms] =
            values;
        Self { runs, failures, model_calls, unpriced_calls, input_tokens, output_tokens, nano_usd, gates, gate_ms }
    }

    /// A piece of SQL for each column, with commas between.
    pub(crate) fn each_column(sql: impl Fn(&str) -> String) -> String {
        Self::COLUMNS.map(sql).join(", ")
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.values(), other.values());
        *self = Self::of_values(std::array::from_fn(|at| own[at].saturating_add(other[at])));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageBy {
    Day,
    Flow,
    Model,
    User,
}

impl UsageBy {
    pub(crate) fn column(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Flow => "flow",
            Self::Model => "model",
            Self::User => "\"user\"",
        }
    }
}

#[derive(Clone, Debug)]
pub struct UsageFilter {
    pub first_day: i64,
    pub last_day: i64,
    pub flow: Option<String>,
    pub user: Option<String>,
}

#[async_trait]
pub trait Index: Send + Sync {
    /// A run that is not in the index is left out.
    async fn get(&self, runs: Vec<u64>) -> Result<Vec<Indexed>>;

    /// It passes over a run that has been removed.
    async fn update(&self, updates: Vec<IndexUpdate>) -> Result<()>;

    /// The rank and the JSON of the gates past the rank `after` that are still open, and have a term that begins with each
    /// of `terms`.
    async fn gates(&self, terms: Vec<String>, after: String, limit: usize) -> Result<Vec<(String, String)>>;

    /// In no order. Totals outlast the runs that they count.
    async fn usage(&self, filter: UsageFilter, by: UsageBy) -> Result<Vec<(String, Totals)>>;

    /// Takes this user's name off the totals.
    async fn forget(&self, user: &str) -> Result<()>;
}

/// An upper bound for the terms that begin with `prefix`.
pub(crate) fn end_of_prefix(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}
