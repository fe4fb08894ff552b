//! Prometheus metrics. Their names are a promise. No label holds a run's id or a user's text.

use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use stepkeep_core::{EffectKind, Status};

use super::span::{Span, Subject};

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

pub(crate) struct Metrics {
    registry: Registry,
    runs: Labelled<Gauge>,
    driving: Gauge,
    ended: Labelled<Counter>,
    visits: Labelled<Counter>,
    gates: Labelled<Counter>,
    calls: Labelled<Histogram>,
    tokens: Labelled<Counter>,
    cost: Labelled<Counter<f64, AtomicU64>>,
    requests: Labelled<Histogram>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("stepkeep");
        macro_rules! add {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        let seconds = || Labelled::new_with_constructor(|| Histogram::new(exponential_buckets(0.004, 4.0, 9)));
        Self {
            runs: add!("runs", "Unfinished runs in the store", Labelled::<Gauge>::default()),
            driving: add!("runs_driven", "Runs that this process is driving", Gauge::default()),
            ended: add!("runs_ended", "Runs that this process drove to an end", Labelled::<Counter>::default()),
            visits: add!("visits", "Visits that have ended", Labelled::<Counter>::default()),
            gates: add!("gates_opened", "Gates that have opened", Labelled::<Counter>::default()),
            calls: add!("call_seconds", "Tries at model and tool calls", seconds()),
            tokens: add!("tokens", "Tokens that models reported", Labelled::<Counter>::default()),
            cost: add!(
                "cost_usd",
                "The cost of calls to priced models",
                Labelled::<Counter<f64, AtomicU64>>::default()
            ),
            requests: add!("request_seconds", "HTTP requests, up to the head of their answer", seconds()),
            registry,
        }
    }

    pub(super) fn observe_span(&self, span: &Span<'_>) {
        match &span.subject {
            Subject::Run(status) => {
                self.ended.get_or_create(&labels([("flow", &span.run.flow), ("status", status.name())])).inc();
            }
            Subject::Visit(_) => {
                self.visits.get_or_create(&labels([("flow", &span.run.flow)])).inc();
            }
            Subject::Call { purpose, usage, .. } => {
                let kind = if purpose.kind == EffectKind::Model { "model" } else { "tool" };
                let outcome = if span.error.is_some() { "error" } else { "ok" };
                let seconds = span.ended.since(span.began).as_secs_f64();
                self.calls
                    .get_or_create(&labels([("kind", kind), ("name", &purpose.name), ("outcome", outcome)]))
                    .observe(seconds);
                let Some(usage) = usage else { return };
                for (direction, count) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                    self.tokens
                        .get_or_create(&labels([("model", &purpose.name), ("direction", direction)]))
                        .inc_by(count);
                }
                if let Some(cost) = usage.cost_usd() {
                    self.cost.get_or_create(&labels([("model", &purpose.name)])).inc_by(cost);
                }
            }
        }
    }

    pub(super) fn count_gate(&self, kind: &str) {
        self.gates.get_or_create(&labels([("kind", kind)])).inc();
    }

    pub(crate) fn set_driven_runs(&self, runs: usize) {
        self.driving.set(runs.try_into().unwrap_or(i64::MAX));
    }

    pub(crate) fn set_stored_runs(&self, status: Status, runs: u64) {
        self.runs.get_or_create(&labels([("status", status.name())])).set(runs.cast_signed());
    }

    pub(crate) fn observe_request(&self, route: &str, status: &str, seconds: f64) {
        self.requests.get_or_create(&labels([("route", route), ("status", status)])).observe(seconds);
    }

    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string does not fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

/// The encoder does not escape values.
fn labels<const N: usize>(labels: [(&'static str, &str); N]) -> Vec<(&'static str, String)> {
    labels.map(|(name, value)| (name, value.replace(['"', '\\', '\n'], "_"))).into()
}
