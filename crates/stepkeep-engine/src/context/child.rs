//! Child runs. They share their root's journal and lease, each in a scope of its own.

use std::sync::Arc;

use futures::future::{BoxFuture, pending};
use stepkeep_core::{
    AccountId, Child, Conclusion, Data, EffectId, EffectKind, Ending, Entry, Failure, FailureKind, MAX_CHILD_DEPTH,
    Progress, Run, ScopeId,
};

use super::effect::outcome;
use super::{Context, Inherited};
use crate::live::{Live, Shared};
use crate::{Budget, Call, Flow, Limits};

/// A child's visits run only while its parent waits for it. A new attempt brings a new deadline.
struct ScopeGuard<'a>(&'a Shared, ScopeId);

impl Drop for ScopeGuard<'_> {
    fn drop(&mut self) {
        let live = &mut *self.0.lock();
        live.inherited.remove(&self.1);
        live.changed = true;
    }
}

impl Context {
    /// Runs another flow with this one's mode and budgets, and returns its output.
    pub async fn child(&self, key: &str, flow: Arc<dyn Flow>, input: Data) -> Result<Data, Failure> {
        self.child_for(Vec::new(), key, flow, input).await
    }

    /// The same, where the input is a message: see [`Context::senders`].
    pub fn child_for<'a>(
        &'a self,
        senders: Vec<String>,
        key: &'a str,
        flow: Arc<dyn Flow>,
        input: Data,
    ) -> BoxFuture<'a, Result<Data, Failure>> {
        Box::pin(async move {
            if self.is_in_undo() || self.is_in_verify() {
                let message = format!("an `undo` or a `verify` cannot start the child run `{}`", flow.name());
                return Err(Failure::new(FailureKind::Denied, message));
            }
            let depth = self.visit.inherited.depth + 1;
            if depth > MAX_CHILD_DEPTH {
                let message = format!("`{}` would pass the limit of {MAX_CHILD_DEPTH} nested child runs", flow.name());
                return Err(Failure::new(FailureKind::Limit, message));
            }
            let id = self.request(key, &Call::new(EffectKind::Child, flow.name(), input)).await?;
            loop {
                let effect = self.effect_state(&id).await;
                if let Progress::Done(result) = effect.progress {
                    return outcome(&id, result);
                }
                let scope = effect.child.unwrap_or_else(|| self.with_run(|run| run.next_scope()));
                let mut budgets = self.budgets.clone();
                if flow.limits() != Limits::default() {
                    budgets.push(Budget { account: AccountId(scope.0.to_string()), limits: flow.limits(), scope });
                }
                if effect.child.is_none() {
                    let state = flow.initial_state();
                    let graph = flow.graph();
                    let accounts = Self::accounts(&budgets);
                    self.shared.record(Entry::ChildStarted(Child {
                        scope,
                        parent: id.clone(),
                        state,
                        graph,
                        accounts,
                    }));
                } else {
                    self.upgrade_child(scope, &*flow)?;
                }
                let deadline = self.deadline;
                let senders = senders.clone();
                let reminders = self.reminders.clone();
                let inherited = Inherited { flow: flow.clone(), budgets, deadline, depth, senders, reminders };
                self.shared.lock().attach_scope(scope, inherited);
                let _attached = ScopeGuard(&self.shared, scope);
                let conclusion = self.park(self.shared.until(|live| concluded(live, &id, scope))).await;
                match self.result_of(scope, conclusion) {
                    // It has failed after its last step, so nothing has stopped it yet.
                    Err(failure) if self.with_run(|run| run.undoes_at_end(scope)) => {
                        self.shared.record(Entry::RunStopping { scope, ending: Ending::Failed(failure) });
                    }
                    // Its step timed out first, and says so whichever task is polled next.
                    Err(_) if self.is_late() && self.with_run(|run| run.is_stopped(&id)) => self.park(pending()).await,
                    result => self.end(&id, result.map_err(|failure| failure_of_child(&*flow, failure)), None),
                }
            }
        })
    }

    fn result_of(&self, scope: ScopeId, conclusion: Conclusion) -> Result<Data, Failure> {
        let cx = Self::of_scope(&self.shared, &self.shared.lock(), scope, "");
        match conclusion {
            Conclusion::Finished(last) => cx.map_or(Ok(last.clone()), |cx| cx.output_of_scope(last)),
            Conclusion::Stopped(Ending::Halted(output)) => Ok(output),
            Conclusion::Stopped(Ending::Failed(failure)) => Err(failure),
            Conclusion::Stopped(Ending::Cancelled { by }) => {
                Err(Failure::new(FailureKind::Rejected, format!("{by} cancelled it")))
            }
        }
    }

    fn upgrade_child(&self, scope: ScopeId, flow: &dyn Flow) -> Result<(), Failure> {
        if !self.with_run(Run::is_upgraded) {
            return Ok(());
        }
        let (graph, state) = (flow.graph(), flow.initial_state());
        let live = &mut *self.shared.lock();
        let Some(shape) = live.run.new_shape(scope, graph, state) else { return Ok(()) };
        if let Some(Err(obstacle)) = live.run.scope(scope).map(|child| child.moved_to(&shape)) {
            return Err(Failure::new(FailureKind::Changed, obstacle.to_string()));
        }
        live.record(Entry::ChildUpgraded { scope, shape });
        Ok(())
    }
}

fn failure_of_child(flow: &dyn Flow, failure: Failure) -> Failure {
    let step = failure.step.as_ref().map(|step| format!(" at `{step}`")).unwrap_or_default();
    let message = format!("the child run `{}` failed{step}: {}", flow.name(), failure.message);
    Failure { message, step: None, ..failure }
}

/// A child that has been stopped is over only when its calls are settled, and undone.
fn concluded(live: &Live, parent: &EffectId, scope: ScopeId) -> Option<Conclusion> {
    let child = live.run.scope(scope)?;
    let conclusion = child.conclusion()?;
    let is_being_undone = child.is_undone && !live.run.undos_due().is_empty();
    (!is_being_undone && !live.run.has_unanswered(parent.visit, &parent.key)).then_some(conclusion)
}
