//! The tasks that a driver runs: a visit from its hooks to its record, the notice of a gate, and an undo.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{Either, select};
use stepkeep_core::{Conclusion, Data, Ending, Entry, Failure, FailureKind, Gate, ScopeId, Undoable, undo_part};

use crate::live::{Live, Shared};
use crate::{Context, GateReport};

pub(super) async fn visit(cx: Context, awaits_commit: bool) {
    if awaits_commit {
        cx.shared().durable().await;
    }
    let watch = async {
        cx.repeat_stop().await;
        cx.orphaned().await;
    };
    let result = match select(pin!(cx.until_stopped(pin!(act(&cx)))), pin!(watch)).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => return,
    };
    if cx.shared().is_rehearsal {
        return cx.end_rehearsal(result).await;
    }
    if result.is_none() {
        cx.await_recorded_end(true).await;
    }
    end(&cx, result);
    cx.shared().lock().open_due();
}

/// `result` is `None` if the visit was stopped first.
fn end(cx: &Context, result: Option<Result<Data, Failure>>) {
    let shared = cx.shared();
    let visit = cx.visit_id();
    let live = shared.lock();
    let Some(open) = live.run.visit(visit) else { return };
    let withdrawn = open.withdrawn;
    let failing = open.failure.clone();
    let stopped = live.run.scope_is_stopped(open.scope);
    let Some(now) = live.run.scope(open.scope).map(|scope| scope.view.clone()) else { return };
    drop(live);
    if withdrawn {
        shared.record(Entry::VisitWithdrawn { visit });
        return;
    }
    let outcome = match (result, failing) {
        (_, Some(failure)) => Err(failure),
        (Some(Err(failure)), _) => Err(failure),
        (Some(Ok(output)), _) if !stopped => {
            catch_unwind(AssertUnwindSafe(|| cx.flow().follow(cx, &now, output))).unwrap_or_else(panicked)
        }
        // It stays open, and goes on if the run is revived.
        _ => return,
    };
    let live = &mut *shared.lock();
    match outcome.and_then(|outcome| live.run.check_outcome(visit, &outcome).map(|()| outcome)) {
        Ok(outcome) => live.record(Entry::VisitFinished { visit, outcome }),
        Err(failure) => live.record(Entry::VisitFailed { visit, error: failure.at_step(cx.step()) }),
    }
}

async fn act(cx: &Context) -> Result<Data, Failure> {
    let with_hooks = async {
        cx.authorize_step().await?;
        cx.after_step(cx.flow().act(cx).await).await
    };
    let result = AssertUnwindSafe(with_hooks).catch_unwind().await.unwrap_or_else(panicked);
    cx.await_recorded_end(false).await;
    result
}

pub(crate) fn panicked<T>(panic: Box<dyn Any + Send>) -> Result<T, Failure> {
    let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    Err(Failure::new(FailureKind::Crash, format!("the step panicked: {}", text.unwrap_or("no message"))))
}

/// Tells the gate's own flow and each one above it.
pub(super) fn notice(shared: &Arc<Shared>, live: &Live, gate: &Gate) -> impl Future<Output = ()> + use<> {
    let report = GateReport::new(&live.run, gate);
    let parent = |(scope, _): &(ScopeId, &str)| {
        let visit = live.run.visit(live.run.scope(*scope)?.parent.as_ref()?.visit)?;
        Some((visit.scope, visit.step.as_str()))
    };
    let listeners: Vec<_> = std::iter::successors(Some((gate.scope, gate.step.as_str())), parent)
        .filter_map(|(scope, step)| {
            let cx = Context::of_scope(shared, live, scope, step)?.part(&format!("notice.{}.{}", gate.id, scope.0));
            Some((cx, live.run.scope(scope)?.view.clone()))
        })
        .collect();
    async move {
        for (cx, now) in listeners {
            let (cx, _branch) = cx.branch();
            let told = AssertUnwindSafe(cx.flow().notice(&cx, &now, &report)).catch_unwind().await;
            if let Err(failure) = told.unwrap_or_else(panicked) {
                cx.warn(format!("`on_gate` failed for gate {}: {failure}", report.id));
            }
        }
    }
}

/// It ends early if the run stops undoing.
pub(super) async fn undo(cx: Context, call: Undoable) {
    let (cx, _branch) = cx.part(&undo_part(call.requested)).branch();
    cx.until_stopped(pin!(crate::undo::undo(cx.clone(), call))).await;
}

pub(super) fn ending(shared: &Arc<Shared>, conclusion: Conclusion) -> Option<Ending> {
    let root = Context::of_scope(shared, &shared.lock(), ScopeId::ROOT, "");
    match conclusion {
        Conclusion::Stopped(ending) => Some(ending),
        Conclusion::Finished(last) => Some(root?.output_of_scope(last).map_or_else(Ending::Failed, Ending::Halted)),
    }
}

pub(super) fn end_run(shared: &Arc<Shared>, ending: Ending) {
    let live = &mut *shared.lock();
    if let Ending::Halted(_) = ending {
        for event in live.run.unheard_signals().map(String::from).collect::<Vec<_>>() {
            live.record(Entry::Warning { message: format!("no step waited for the signal `{event}`") });
        }
        if !live.run.unread_steering().is_empty() {
            live.record(Entry::Warning { message: "a message came too late for any agent to read it".into() });
        }
    }
    live.record(match ending {
        Ending::Halted(output) => Entry::RunCompleted { output },
        Ending::Failed(error) => Entry::RunFailed { error },
        Ending::Cancelled { by } => Entry::RunCancelled { by },
    });
}
