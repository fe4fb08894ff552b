//! `remind`: calls that are made while a gate stays open.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use stepkeep_core::{Failure, GateId};

use super::Context;
use crate::GateReport;
use crate::drive::panicked;

type Remind = dyn Fn(Context, GateReport) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync;

#[derive(Clone)]
pub struct Reminder {
    /// From when the gate opened.
    pub after: Duration,
    /// Like a notice, it may be called again.
    pub send: Arc<Remind>,
}

impl Context {
    /// A context whose gates have these reminders too. So do those of its child runs.
    pub fn with_reminders(&self, reminders: Vec<Reminder>) -> Self {
        let mut cx = self.clone();
        cx.reminders.extend(reminders);
        cx.reminders.sort_by_key(|reminder| reminder.after);
        cx
    }

    /// Hands each reminder to the driver when it is due, so that one under way outlasts the gate.
    pub(super) async fn remind(&self, gate: GateId) {
        let Some(opened) = self.with_run(|run| run.opened_at(gate)) else { return };
        for (at, Reminder { after, send }) in self.reminders.iter().enumerate() {
            self.await_deadline(opened.plus(*after)).await;
            // Named by its time, since an upgrade may add others before it.
            let equals = self.reminders[..at].iter().filter(|earlier| earlier.after == *after).count();
            let name = format!("remind.{gate}.{}.{equals}", after.as_millis());
            let live = &mut *self.shared.lock();
            let report = live.run.gate(gate).map(|open| GateReport::new(&live.run, open));
            let cx = Self::of_scope(&self.shared, live, self.visit.scope, self.step());
            let Some((cx, report)) = cx.zip(report) else { return };
            if live.reminded.insert(name.clone()) {
                let send = send.clone();
                live.due_reminders.push(Box::pin(async move {
                    let (cx, _branch) = cx.part(&name).branch();
                    let sent =
                        std::panic::AssertUnwindSafe(async { send(cx.clone(), report).await }).catch_unwind().await;
                    if let Err(failure) = sent.unwrap_or_else(panicked) {
                        cx.warn(format!("a reminder of gate {gate} failed: {failure}"));
                    }
                }));
                live.changed = true;
            }
        }
    }
}
