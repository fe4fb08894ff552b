//! Logs, metrics and traces of runs. All are read off the records, once those are durable.

mod metrics;
mod traces;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::json;
use stepkeep_agent::Host;
use stepkeep_core::{
    Data, EffectId, EffectKind, Entry, Failure, Progress, Purpose, Record, Run, ScopeId, Start, Status, Timestamp,
    Usage, VisitId,
};

use self::metrics::Metrics;
use self::traces::Traces;
use crate::Log;

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    traces: Option<Traces>,
    log: Log,
}

/// A run, a visit or a call that has ended.
struct Span<'a> {
    run: &'a Start,
    subject: Subject<'a>,
    /// Positions in the journal, which name it and what it lies in.
    seq: u64,
    parent: Option<u64>,
    /// A run and its open visits end again after each of these.
    revivals: u32,
    began: Timestamp,
    ended: Timestamp,
    error: Option<&'a Failure>,
}

enum Subject<'a> {
    Run(Status),
    Visit(&'a str),
    Call { purpose: &'a Purpose, request: &'a Data, output: Option<&'a Data>, usage: Option<Usage> },
}

/// Pairs one run's beginnings with their ends, while this process drives it.
pub(crate) struct Watch {
    telemetry: Arc<Telemetry>,
    run: Arc<Start>,
    revivals: u32,
    began: Timestamp,
    visits: HashMap<VisitId, OpenVisit>,
    calls: BTreeMap<EffectId, OpenCall>,
    /// For each child run, the visit that started it.
    scopes: HashMap<ScopeId, VisitId>,
}

struct OpenVisit {
    step: String,
    scope: ScopeId,
    seq: u64,
    began: Timestamp,
}

struct OpenCall {
    purpose: Purpose,
    request: Data,
    sent: Option<Timestamp>,
}

/// The position of a run's first entry.
const ROOT: u64 = 1;

impl Telemetry {
    pub(crate) fn new(host: &Host, log: Log) -> Self {
        Self { metrics: Metrics::new(), traces: Traces::new(host, &log), log }
    }

    /// Returns after [`Telemetry::close`], once all is sent.
    pub(crate) async fn export(&self) {
        if let Some(traces) = &self.traces {
            traces.export(&self.log).await;
        }
    }

    pub(crate) fn close(&self) {
        self.traces.iter().for_each(Traces::close);
    }

    pub(crate) fn watch(self: &Arc<Self>, run: &Run) -> Watch {
        let began = run.visit(VisitId::RUN).map(|visit| visit.began).unwrap_or_default();
        let (visits, calls, scopes) = Default::default();
        let mut watch = Watch {
            telemetry: self.clone(),
            run: run.start().clone(),
            revivals: run.revivals(),
            began,
            visits,
            calls,
            scopes,
        };
        for (id, scope) in run.scopes() {
            watch.scopes.extend(scope.parent.as_ref().map(|parent| (id, parent.visit)));
            for (visit, open) in scope.visits().filter_map(|visit| Some((visit, run.visit(visit)?))) {
                watch
                    .visits
                    .insert(visit, OpenVisit { step: open.step.clone(), scope: id, seq: open.seq, began: open.began });
                for (key, effect) in
                    open.effects.iter().filter(|(_, effect)| !matches!(effect.progress, Progress::Done(_)))
                {
                    watch.request(&EffectId::new(visit, key), &effect.purpose, &effect.request);
                }
            }
        }
        watch
    }

    fn note(&self, span: &Span<'_>) {
        self.metrics.note(span);
        self.traces.iter().for_each(|traces| traces.note(span));
    }
}

impl Watch {
    pub(crate) fn record(&mut self, record: &Record) {
        let Record { seq, time, entry } = record;
        match entry {
            Entry::VisitStarted { visit, scope, step } => {
                self.visits.insert(*visit, OpenVisit { step: step.clone(), scope: *scope, seq: *seq, began: *time });
            }
            Entry::ChildStarted(child) => drop(self.scopes.insert(child.scope, child.parent.visit)),
            Entry::VisitFinished { visit, .. } | Entry::VisitWithdrawn { visit } => self.end_visit(*visit, *time, None),
            Entry::VisitFailed { visit, error } => self.end_visit(*visit, *time, Some(error)),
            Entry::EffectRequested { id, purpose, request } => self.request(id, purpose, request),
            Entry::EffectRewritten { id, request } => {
                self.calls.get_mut(id).into_iter().for_each(|call| call.request = request.clone())
            }
            Entry::EffectStarted { id, .. } => {
                self.calls.get_mut(id).into_iter().for_each(|call| call.sent = Some(*time))
            }
            Entry::EffectRetried { id, error, .. } => self.end_try(id, record, Err(error), None),
            Entry::EffectFinished { id, output, usage, .. } => self.end_try(id, record, Ok(output), *usage),
            Entry::EffectFailed { id, error, .. } => self.end_try(id, record, Err(error), None),
            Entry::GateOpened { gate } => {
                let kind = gate.question.kind.name();
                gate.effect.iter().for_each(|id| self.calls.get_mut(id).into_iter().for_each(|call| call.sent = None));
                self.telemetry.metrics.gate(kind);
                self.telemetry
                    .log
                    .info("gate opened", json!({"run": self.run.id, "gate": gate.id, "kind": kind, "step": gate.step}));
            }
            Entry::RunRecovered => {
                self.telemetry.log.warn("took a run over from a process that died", json!({"run": self.run.id}))
            }
            Entry::RunCompleted { .. } => self.end_run(Status::Completed, *time, None),
            Entry::RunFailed { error } => self.end_run(Status::Failed, *time, Some(error)),
            Entry::RunCancelled { .. } => self.end_run(Status::Cancelled, *time, None),
            _ => {}
        }
    }

    fn request(&mut self, id: &EffectId, purpose: &Purpose, request: &Data) {
        if matches!(purpose.kind, EffectKind::Model | EffectKind::Tool) {
            self.calls.insert(id.clone(), OpenCall { purpose: purpose.clone(), request: request.clone(), sent: None });
        }
    }

    fn end_try(&mut self, id: &EffectId, record: &Record, result: Result<&Data, &Failure>, usage: Option<Usage>) {
        if let Some(OpenCall { purpose, request, sent: Some(began) }) = self.calls.get(id) {
            let subject = Subject::Call { purpose, request, output: result.ok(), usage };
            let (seq, parent) = (record.seq, Some(self.seq_of(Some(&id.visit))));
            self.telemetry.note(&Span {
                run: &self.run,
                revivals: self.revivals,
                subject,
                seq,
                parent,
                began: *began,
                ended: record.time,
                error: result.err(),
            });
        }
        if !matches!(record.entry, Entry::EffectRetried { .. }) {
            self.calls.remove(id);
        }
    }

    fn end_visit(&mut self, id: VisitId, ended: Timestamp, error: Option<&Failure>) {
        let Some(OpenVisit { step, scope, seq, began }) = self.visits.remove(&id) else { return };
        let parent = Some(self.seq_of(self.scopes.get(&scope)));
        self.telemetry.note(&Span {
            run: &self.run,
            revivals: self.revivals,
            subject: Subject::Visit(&step),
            seq,
            parent,
            began,
            ended,
            error,
        });
    }

    fn end_run(&mut self, status: Status, ended: Timestamp, error: Option<&Failure>) {
        // Their calls' spans need a parent.
        self.visits
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|visit| self.end_visit(visit, ended, None));
        let span = Span {
            run: &self.run,
            revivals: self.revivals,
            subject: Subject::Run(status),
            seq: ROOT,
            parent: None,
            began: self.began,
            ended,
            error,
        };
        self.telemetry.note(&span);
        let mut about = json!({"run": self.run.id, "flow": self.run.flow, "status": status});
        match error {
            Some(error) => {
                // A message can quote a prompt or an argument, so only `show` has it.
                (about["step"], about["kind"]) = (json!(error.step), json!(error.kind));
                self.telemetry.log.warn("run ended", about);
            }
            None => self.telemetry.log.info("run ended", about),
        }
    }

    fn seq_of(&self, visit: Option<&VisitId>) -> u64 {
        visit.and_then(|visit| self.visits.get(visit)).map_or(ROOT, |visit| visit.seq)
    }
}
