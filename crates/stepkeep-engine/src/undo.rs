//! The task that undoes one call.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use stepkeep_core::{Decision, Entry, Failure, Start, Undoable, Write};

use crate::drive::panicked;
use crate::fate::Fate;
use crate::{Context, Reminder};

/// Finds the undo of a call again, long after its visit has ended.
#[async_trait]
pub trait Undoer: Send + Sync {
    fn is_empty(&self) -> bool;

    /// Where the tool of this name that has an undo was declared: at `hint`, or else the only place that has one.
    fn declared_in(&self, tool: &str, hint: Option<&str>) -> Option<String>;

    /// What its tool's `once` makes of this call.
    fn business_key(&self, run: &Arc<Start>, call: &Undoable) -> Option<String>;

    /// Makes the call that undoes this one. After a crash or a wait it is called again.
    async fn undo(&self, cx: &Context, call: &Undoable) -> Result<(), Failure>;

    /// For the gates of its undo.
    fn reminders(&self, cx: &Context, call: &Undoable) -> Vec<Reminder>;
}

pub(crate) async fn undo(cx: Context, call: Undoable) {
    let undone = cx.shared().is_replay || undo_live(&cx, &call).await;
    cx.shared().record(Entry::UndoEnded { call: call.requested, undone });
}

/// Returns `false` if a person leaves the call as it is.
async fn undo_live(cx: &Context, call: &Undoable) -> bool {
    let undoer = cx.shared().undoer.clone();
    let cx = &cx.with_reminders(undoer.iter().flat_map(|undoer| undoer.reminders(cx, call)).collect());
    let (engine, id) = (&cx.shared().engine, cx.run().call_id(call.requested));
    // After this, a fork either is known here or knows that the call is to be undone.
    cx.shared().durable().await;
    let can_be_taken = call.business_key.is_some() || cx.has_family();
    let mut decision = Decision::Approve { args: None };
    if can_be_taken && let Some(who) = who_relies_on(cx, call, &id).await {
        let prompt = format!("{who} the result of `{}`, and may rely on it. Undo it all the same?", call.tool);
        decision = cx.ask_about_undo("taken", prompt, call).await;
        if matches!(decision, Decision::Reject { .. }) {
            cx.warn(not_undone(call));
            return false;
        }
        cx.ask_store(engine.set_fate(&id, Some(Fate::Undone))).await;
    }
    for attempt in 1.. {
        if !matches!(decision, Decision::Approve { .. }) {
            break;
        }
        let key = format!("failed.{attempt}");
        let result = match &undoer {
            // This attempt has failed before. The question on record has the reason.
            _ if cx.has(&key) => Err(String::new()),
            Some(undoer) => {
                let made = AssertUnwindSafe(undoer.undo(&cx.part(&attempt.to_string()), call)).catch_unwind().await;
                made.unwrap_or_else(panicked).map_err(|failure| failure.message)
            }
            None => Err("this process has no undo for it".into()),
        };
        let Err(why) = result else { break };
        decision =
            cx.ask_about_undo(&key, format!("`{}` could not be undone: {why}. Try again?", call.tool), call).await;
    }
    cx.shared().durable().await;
    if matches!(decision, Decision::Reject { .. }) {
        if can_be_taken {
            cx.ask_store(engine.set_fate(&id, None)).await;
        }
        cx.warn(not_undone(call));
        return false;
    }
    if let Some(key) = &call.business_key {
        cx.ask_store(engine.free_key(key, &id)).await;
    }
    if cx.has_family() {
        let write = Write { seq: call.requested, place: String::new(), request: String::new() };
        cx.ask_store(engine.store.families().remove_write(&cx.run().id, &write)).await;
    }
    true
}

/// Who has taken the result, as the start of a sentence. If nobody has, then nobody can from now on.
async fn who_relies_on(cx: &Context, call: &Undoable, id: &str) -> Option<String> {
    let engine = &cx.shared().engine;
    // A question that is on record stands.
    let is_run_over = cx.shared().lock().run.only_undoes() && !cx.has("taken");
    let fate = match (&call.earlier_fork, is_run_over) {
        (Some(fork), _) => return Some(format!("Run `{fork}` is a fork that may have taken")),
        (None, true) => cx.ask_store(engine.undo_shared(id)).await,
        (None, false) => cx.ask_store(engine.propose_fate(id, Fate::Undone)).await,
    };
    match fate {
        Fate::Taken { by } => Some(format!("Run `{by}` has taken")),
        Fate::Shared => Some("Another step of this run has taken".into()),
        Fate::Undone => None,
    }
}

pub(crate) fn not_undone(call: &Undoable) -> String {
    format!("`{}` in `{}` was not undone, and stands with {}", call.tool, call.step, call.arguments)
}
