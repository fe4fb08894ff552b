//! Logs, metrics and traces of runs. All are read off events, and so off records that are durable.

mod exporter;
mod log;
mod metrics;
mod span;
mod traces;

use stepkeep_agent::Host;

pub(crate) use self::log::log_event;
use self::metrics::Metrics;
pub(crate) use self::span::RunInfo;
use self::traces::Traces;
use crate::watch::{Event, EventKind};

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    traces: Option<Traces>,
}

impl Telemetry {
    pub(crate) fn new(host: &Host) -> Self {
        Self { metrics: Metrics::new(), traces: Traces::new(host) }
    }

    /// Sends traces for as long as `work` lasts, and then those that are left.
    pub(crate) async fn export_during(&self, work: impl Future<Output = ()>) {
        let Some(traces) = &self.traces else { return work.await };
        tokio::join!(traces.exporter.export(), async {
            work.await;
            traces.exporter.close();
        });
    }

    pub(crate) fn observe(&self, run: &RunInfo, event: &Event) {
        if let EventKind::GateOpened { gate, .. } = &event.kind {
            self.metrics.count_gate(gate.question.kind.name());
        }
        for span in span::ended_by(run, event) {
            self.metrics.observe_span(&span);
            if let Some(traces) = &self.traces {
                traces.observe_span(&span);
            }
        }
    }
}
