//! A run, a visit or a try that has ended, as metrics and traces count it.

use std::sync::Arc;

use stepkeep_core::{Data, EffectInfo, Ending, Failure, Run, Start, Status, Timestamp, Usage, VisitId};

use crate::watch::{Effect, Event, EventKind, Source, Visit, VisitEnd};

/// The position of a run's first entry.
const ROOT: u64 = 1;

/// A run, as it was when a drive began.
pub(crate) struct RunInfo {
    pub(super) start: Arc<Start>,
    /// How often it has been resumed after a failure. It and its open visits end again each time, as new spans.
    revivals: u32,
    began: Timestamp,
}

impl RunInfo {
    pub(crate) fn of(run: &Run) -> Self {
        let began = run.visit(VisitId::RUN).map(|visit| visit.began).unwrap_or_default();
        Self { start: run.start().clone(), revivals: run.revivals(), began }
    }
}

pub(super) struct Span<'a> {
    pub(super) run: &'a Start,
    pub(super) subject: Subject<'a>,
    /// The positions in the journal that identify this span and its parent.
    pub(super) seq: u64,
    pub(super) parent: Option<u64>,
    pub(super) revivals: u32,
    pub(super) began: Timestamp,
    pub(super) ended: Timestamp,
    pub(super) error: Option<&'a Failure>,
}

pub(super) enum Subject<'a> {
    Run(Status),
    Visit(&'a str),
    Call { purpose: &'a EffectInfo, request: &'a Data, output: Option<&'a Data>, usage: Option<Usage> },
}

pub(super) fn ended_by<'a>(run: &'a RunInfo, event: &'a Event) -> Vec<Span<'a>> {
    let span = |subject, seq, parent, began, error| Span {
        run: &run.start,
        subject,
        seq,
        parent,
        revivals: run.revivals,
        began,
        ended: event.time,
        error,
    };
    let seq_of_visit = |effect: &Effect| effect.visit.as_ref().map_or(ROOT, |visit| visit.seq);
    let of_visit = |visit: &'a Visit, error| {
        let parent = visit.parent.as_deref().map_or(ROOT, seq_of_visit);
        span(Subject::Visit(&visit.step), visit.seq, Some(parent), visit.began, error)
    };
    let of_try = |effect: &'a Effect, sent, result: Result<&'a Data, &'a Failure>, usage| {
        let subject = Subject::Call { purpose: &effect.purpose, request: &effect.request, output: result.ok(), usage };
        span(subject, event.seq, Some(seq_of_visit(effect)), sent, result.err())
    };
    match &event.kind {
        EventKind::VisitEnded { visit, end: VisitEnd::Failed(error) } => vec![of_visit(visit, Some(error))],
        EventKind::VisitEnded { visit, .. } => vec![of_visit(visit, None)],
        EventKind::TryFailed { effect, started: Some(sent), error, .. } => {
            vec![of_try(effect, *sent, Err(error), None)]
        }
        EventKind::EffectEnded { effect, source: Source::Try(sent), result, usage } => {
            vec![of_try(effect, *sent, result.as_ref(), *usage)]
        }
        EventKind::Ended { ending, open_visits } => {
            let error = if let Ending::Failed(error) = ending { Some(error) } else { None };
            // The spans of their calls need a parent.
            let mut spans: Vec<_> = open_visits.iter().map(|visit| of_visit(visit, None)).collect();
            spans.push(span(Subject::Run(ending.status()), ROOT, None, run.began, error));
            spans
        }
        _ => Vec::new(),
    }
}
