//! Totals by day, flow, model and user. The JSON form is a promise: add to it, and change nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use stepkeep_core::{Timestamp, Usage};
use stepkeep_store::{DailyUsage, Summary, Totals, UsageBy, UsageFilter};

use crate::{Engine, EngineError};

const DEFAULT_DAYS: i64 = 30;
/// How many flows, models and users are listed.
const MAX_ROWS: usize = 100;
/// The most that one call adds, so that no provider's nonsense can overflow a total.
const MAX_AMOUNT: u64 = 1 << 44;

/// Whole days in UTC count.
#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    /// By default, the period has 30 days.
    pub since: Option<Timestamp>,
    /// The period ends before this. By default it ends with today.
    pub until: Option<Timestamp>,
    pub flow: Option<String>,
    pub user: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct UsageSummary {
    /// Dates, as in 2030-01-31.
    pub first_day: String,
    pub last_day: String,
    pub total: UsageRow,
    /// In order, without those on which nothing happened.
    pub days: Vec<UsageRow>,
    /// Each list has the hundred that cost most.
    pub flows: Vec<UsageRow>,
    pub models: Vec<UsageRow>,
    /// Those who have been forgotten share one row with no name.
    pub users: Vec<UsageRow>,
}

#[derive(Serialize, JsonSchema)]
pub struct UsageRow {
    pub name: String,
    pub runs: i64,
    /// Those that have not been resumed since.
    pub failures: i64,
    pub model_calls: i64,
    /// Those that `cost_usd` leaves out.
    pub unpriced_calls: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cost_usd: f64,
    /// How many gates have stopped waiting for a person, and how long they waited in all.
    pub gates: i64,
    pub gate_seconds: f64,
}

impl UsageRow {
    fn new((name, totals): (String, Totals)) -> Self {
        let Totals {
            runs,
            failures,
            model_calls,
            unpriced_calls,
            input_tokens,
            output_tokens,
            nano_usd,
            gates,
            gate_ms,
        } = totals;
        let (cost_usd, gate_seconds) = (nano_usd as f64 / 1e9, gate_ms as f64 / 1e3);
        Self {
            name,
            runs,
            failures,
            model_calls,
            unpriced_calls,
            input_tokens,
            output_tokens,
            cost_usd,
            gates,
            gate_seconds,
        }
    }
}

impl Engine {
    /// As of the last [refresh](Engine::refresh_index).
    pub async fn usage(&self, query: UsageQuery) -> Result<UsageSummary, EngineError> {
        let last_day = query.until.map_or(self.now(), |until| Timestamp::from_millis(until.millis() - 1)).day();
        let first_day = query.since.map_or(last_day + 1 - DEFAULT_DAYS, Timestamp::day);
        let filter = UsageFilter { first_day, last_day, flow: query.flow, user: query.user };
        let by = |by| self.store.index().usage(filter.clone(), by);
        let (days, flows, mut models, users) =
            futures::try_join!(by(UsageBy::Day), by(UsageBy::Flow), by(UsageBy::Model), by(UsageBy::User))?;
        models.retain(|(name, _)| !name.is_empty());
        let mut total = Totals::default();
        for (_, totals) in &days {
            total += *totals;
        }
        let days: BTreeMap<_, _> =
            days.into_iter().map(|(day, totals)| (date(day.parse().unwrap_or(0)), totals)).collect();
        Ok(UsageSummary {
            first_day: date(first_day),
            last_day: date(last_day),
            total: UsageRow::new(("total".into(), total)),
            days: days.into_iter().map(UsageRow::new).collect(),
            flows: largest(flows),
            models: largest(models),
            users: largest(users),
        })
    }
}

fn date(day: i64) -> String {
    format!("{:.10}", Timestamp::of_day(day).to_string())
}

fn largest(mut rows: Vec<(String, Totals)>) -> Vec<UsageRow> {
    rows.sort_by_cached_key(|(name, totals)| {
        (Reverse((totals.nano_usd, totals.input_tokens, totals.runs)), name.clone())
    });
    rows.into_iter().take(MAX_ROWS).map(UsageRow::new).collect()
}

/// What a run's new records add, by day and model.
#[derive(Default)]
pub(super) struct UsageDelta(BTreeMap<(i64, String), Totals>);

impl UsageDelta {
    pub(super) fn add(&mut self, time: Timestamp, model: &str, totals: Totals) {
        *self.0.entry((time.day(), model.into())).or_default() += totals;
    }

    pub(super) fn rows(self, run: &Summary) -> Vec<DailyUsage> {
        let row =
            |((day, model), totals)| DailyUsage { day, flow: run.flow.clone(), model, user: run.user.clone(), totals };
        self.0.into_iter().map(row).collect()
    }
}

pub(super) fn totals_of(usage: &Usage) -> Totals {
    let amount = |amount: u64| amount.min(MAX_AMOUNT).cast_signed();
    Totals {
        model_calls: 1,
        unpriced_calls: usage.cost_nano_usd.is_none().into(),
        input_tokens: amount(usage.input_tokens),
        output_tokens: amount(usage.output_tokens),
        nano_usd: amount(usage.cost_nano_usd.unwrap_or(0)),
        ..Totals::default()
    }
}
