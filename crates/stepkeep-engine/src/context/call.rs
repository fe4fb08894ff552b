//! Calls to models and tools: intent, send, answer, and what happens when no answer comes.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Either, select};
use serde_json::json;
use stepkeep_core::{
    Data, Decision, EffectId, EffectKind, EffectState, Entry, Failure, FailureKind, GateKind, Progress, Question,
    Timestamp, TryError, Usage, json,
};
use tokio::sync::SemaphorePermit;

use super::Context;
use super::doubt::awaits_resend;
use super::effect::outcome;
use super::limits::Permit;
use super::once::{ADOPTED, Intent, KeyCheck};
use crate::drive::panicked;
use crate::live::Activity;
use crate::{Approval, Call, GRACE, Reply, Try};

type Sender<'a> = dyn Fn(Try) -> BoxFuture<'a, Result<Reply, TryError>> + Sync + 'a;

impl Context {
    /// Makes a call, unless the journal has its result. `send` makes one try.
    pub async fn call<F>(&self, key: &str, call: Call, send: impl Fn(Try) -> F + Sync) -> Result<Data, Failure>
    where
        F: Future<Output = Result<Reply, TryError>> + Send,
    {
        self.call_boxed(key, call, &|attempt| send(attempt).boxed()).await
    }

    /// Erases the type of `send`, so that the call's future is compiled only once.
    fn call_boxed<'a>(
        &'a self,
        key: &'a str,
        call: Call,
        send: &'a Sender<'a>,
    ) -> BoxFuture<'a, Result<Data, Failure>> {
        Box::pin(self.call_generic(key, call, send))
    }

    /// The same, for a `send` that is not known to be `Send`. It is compiled again for each.
    pub async fn call_generic<F>(&self, key: &str, call: Call, send: impl Fn(Try) -> F) -> Result<Data, Failure>
    where
        F: Future<Output = Result<Reply, TryError>>,
    {
        // Only a run can tell what a tool of an MCP server does.
        if !call.effect.is_read() && self.is_in_verify() {
            return Err(Failure::new(FailureKind::Denied, format!("`{}` is not a read", call.name)));
        }
        let id = self.request(key, &call).await?;
        if call.kind == EffectKind::Tool
            && let Some(name) = self.secrets().name_in(&call.request)
        {
            self.warn(format!(
                "`{}` is given the text {name}: a credential's value does not pass through a run's data",
                call.name
            ));
        }
        let mut cached = self.cache_get(&id, &call).await;
        // Why the last try has left the call to a person.
        let mut doubt = call.doubt.clone();
        loop {
            let effect = self.effect_state(&id).await;
            if doubt.is_some() && matches!(effect.progress, Progress::Requested | Progress::Retrying(_)) {
                self.shared.record(Entry::EffectStarted { id: id.clone(), reserved: call.estimate, accounts: vec![] });
                continue;
            }
            self.after_call_ends(&id, &effect, &call).await;
            let in_doubt = self.is_in_doubt(&id, &effect, doubt.is_some());
            let is_at_gate = effect.gate.is_some() || effect.decision.is_some();
            let may_send = match effect.progress {
                Progress::Done(result) => return outcome(&id, result),
                _ if in_doubt => Box::pin(self.settle_doubt(&id, &effect, &call, doubt.as_deref())).await,
                // A model call that was cut off is a new charge on the budget.
                Progress::Started if call.kind != EffectKind::Model => true,
                Progress::Retrying(at) if !is_at_gate => {
                    self.pause_between_tries(&id, &effect, at).await;
                    true
                }
                _ => self.authorize_call(&id, &effect, &call).await,
            };
            if !may_send || self.answer_from_cache(&id, cached.take()) {
                continue;
            }
            let had_family = self.has_family();
            if had_family && !Box::pin(self.claim_write(&id, &effect, &call)).await {
                continue;
            }
            if !self.may_start_try(&id, in_doubt) {
                self.await_doubt(&id, &effect).await;
                continue;
            }
            let _permit = match self.await_limits_and_key(&id, &call, in_doubt).await {
                Ok(permit) => permit,
                Err(KeyCheck::Adopted) => {
                    doubt = Some(ADOPTED.into());
                    continue;
                }
                Err(_) => continue,
            };
            let _room = self.await_room(&call).await;
            if self.may_start_try(&id, in_doubt) {
                doubt = self.try_once(&id, &call, &send, in_doubt, had_family).await;
            }
        }
    }

    /// Once a write has ended, in whatever way: registers its undo, or gives up what it had claimed if it has failed.
    async fn after_call_ends(&self, id: &EffectId, effect: &EffectState, call: &Call) {
        if call.effect.is_read() || !matches!(effect.progress, Progress::Done(_)) {
            return;
        }
        self.register_undo(id, call, None);
        if !self.shared.is_dry() {
            self.withdraw_failed_write(id, effect).await;
            if call.business_key.is_some() {
                Box::pin(self.release_key(effect, call)).await;
            }
        }
    }

    /// Waits for the tool's limits and claims its business key. The key comes last, so that it is held by no call that
    /// only waits.
    async fn await_limits_and_key(
        &self,
        id: &EffectId,
        call: &Call,
        in_doubt: bool,
    ) -> Result<Option<Permit>, KeyCheck> {
        let check = async |intent| match call.business_key {
            None => Ok(()),
            Some(_) => match Box::pin(self.check_key(id, call, intent)).await {
                KeyCheck::Free => Ok(()),
                other => Err(other),
            },
        };
        let mut permit = None;
        if let Some(limits) = call.limits {
            check(Intent::Look).await?;
            permit = Some(Box::pin(self.await_permit(id, &call.name, limits, in_doubt)).await.ok_or(KeyCheck::Again)?);
        }
        check(if in_doubt { Intent::Resend } else { Intent::Claim }).await?;
        Ok(permit)
    }

    async fn await_room(&self, call: &Call) -> Option<SemaphorePermit<'static>> {
        let room = call.room?;
        // Nothing in the store would wake the run for this.
        let _busy = self.shared.begin(Activity::Busy);
        room.of.acquire_many(room.amount).await.ok()
    }

    async fn pause_between_tries(&self, id: &EffectId, effect: &EffectState, until: Timestamp) {
        if awaits_resend(effect) {
            select(pin!(self.sleep_until(until)), pin!(self.await_stop(id))).await;
        } else {
            self.sleep_until(until).await;
        }
    }

    /// A person's permission to repeat a call holds even where its visit has been stopped.
    pub(super) fn may_start_try(&self, id: &EffectId, in_doubt: bool) -> bool {
        let is_leaving = self.shared.lock().is_leaving();
        !is_leaving && (in_doubt || !self.is_stopped(id))
    }

    /// Returns why, if the call is left to a person.
    async fn try_once<F>(
        &self,
        id: &EffectId,
        call: &Call,
        send: impl Fn(Try) -> F,
        in_doubt: bool,
        had_family: bool,
    ) -> Option<String>
    where
        F: Future<Output = Result<Reply, TryError>>,
    {
        let effect = self.effect_state(id).await;
        let _in_call = self.shared.begin(Activity::InCall);
        let _spending = (call.kind == EffectKind::Model).then(|| self.shared.begin(Activity::Spending));
        let accounts = if call.kind == EffectKind::Model { Self::accounts(&self.budgets) } else { Vec::new() };
        self.shared.record(Entry::EffectStarted { id: id.clone(), reserved: call.estimate, accounts });
        self.shared.durable().await;
        // That commit may have told of a fork. The write must then be claimed in the family first.
        if !had_family && !effect.may_have_written() && self.family_write(id).is_some() {
            let error = Failure::new(FailureKind::Tool, "it was not sent yet, since the run had just been forked");
            self.shared.record(Entry::EffectRetried { id: id.clone(), error, at: self.now(), unanswered: false });
            return None;
        }

        let idempotency_key = self.idempotency_key(id, &effect);
        // The journal's copy has its credentials replaced, so the caller's own is sent if it stands.
        let request = if effect.rewritten { effect.request.clone() } else { call.request.clone() };
        let rewritten = effect.rewritten.then(|| Box::new(Call { request: request.clone(), ..call.clone() }));
        let call = rewritten.as_deref().unwrap_or(call);
        let given_up = async {
            if in_doubt {
                self.shared.until(|live| live.is_leaving().then_some(())).await;
            } else {
                self.shared.until_call_is_stopped(id).await;
            }
            if self.gets_grace(&effect) {
                self.shared.engine.clock.sleep_until(self.now().plus(GRACE)).await;
            }
        };
        let sent = async {
            send(Try { request: self.with_link_filled_in(request), idempotency_key: idempotency_key.clone() }).await
        };
        // A write that panics may have been made.
        let sent = AssertUnwindSafe(sent).catch_unwind().map(|sent| match sent {
            Ok(answer) => answer,
            Err(panic) if effect.purpose.can_be_in_doubt() => panicked(panic).map_err(TryError::Unanswered),
            Err(panic) => resume_unwind(panic),
        });
        let error = match select(pin!(given_up), pin!(sent)).await {
            Either::Left(_) => return effect.purpose.once.then(|| "it was stopped, and gave no answer in time".into()),
            Either::Right((Ok(Reply { output, usage }), _)) => {
                self.succeed(id, call, self.after_call(call, Ok(Arc::new(output))).await, usage).await;
                self.cache_put(id, call).await;
                return None;
            }
            Either::Right((Err(error), _)) => error,
        };
        self.after_failed_try(id, &effect, call, error, &idempotency_key).await
    }

    pub(super) fn idempotency_key(&self, id: &EffectId, effect: &EffectState) -> String {
        let address = json!(self.with_run(|run| run.address(id)));
        json::digest_list(&[&json!(self.run().nonce), &address, &effect.request])
    }

    /// Ends a call that has happened. `result` is an error if a hook has refused it.
    pub(super) async fn succeed(
        &self,
        id: &EffectId,
        call: &Call,
        result: Result<Data, Failure>,
        usage: Option<Usage>,
    ) {
        if call.business_key.is_some() && !Box::pin(self.settle_key(id, call, result.as_ref().ok())).await {
            return;
        }
        match result {
            // Whatever a hook thinks of its result, the write has been made.
            Err(error) if !call.effect.is_read() && self.with_run(|run| run.effect(id).is_some()) => {
                let error = Failure { causes: Vec::new(), ..error };
                self.shared.record(Entry::EffectFailed { id: id.clone(), error, reused: false, happened: true });
            }
            result => self.end(id, result, usage),
        }
    }

    /// `effect` is as it was before the try. Returns why, if the call is left to a person.
    async fn after_failed_try(
        &self,
        id: &EffectId,
        effect: &EffectState,
        call: &Call,
        error: TryError,
        idempotency_key: &str,
    ) -> Option<String> {
        let error = match error {
            // A server that breaks down may have done the work first, and a free key would let that be repeated.
            TryError::Final(failure) | TryError::Transient { failure, .. }
                if call.business_key.is_some() && matches!(failure.status, Some(500..600)) =>
            {
                TryError::Unanswered(failure)
            }
            error => error,
        };
        let unanswered = effect.purpose.idempotent_write && matches!(error, TryError::Unanswered(_));
        let (failure, after) = match error {
            TryError::Unanswered(failure) if effect.purpose.once => return Some(failure.message),
            TryError::Unanswered(failure) => (failure, Some(Duration::ZERO)),
            TryError::Transient { failure, after } => (failure, Some(after.unwrap_or_default())),
            TryError::Final(failure) => (failure, None),
        };
        let failures = effect.failures + 1;
        let was_in_doubt = effect.purpose.once && effect.progress == Progress::Started;
        let was_unanswered = was_in_doubt || awaits_resend(effect);
        let may_retry =
            !was_in_doubt && failures < call.retry.attempts && self.with_run(|run| run.effect(id).is_some());
        match after {
            Some(after) if may_retry => {
                let at =
                    self.now().plus(jitter(call.retry.pause_after(failures), idempotency_key, failures).max(after));
                self.shared.record(Entry::EffectRetried { id: id.clone(), error: failure, at, unanswered });
            }
            _ if unanswered => return Some(failure.message),
            _ if was_unanswered => return Some(format!("one try got no answer, and the last one failed: {failure}")),
            _ => self.end(id, self.after_call(call, Err(failure)).await, None),
        }
        None
    }

    /// Asks whoever runs the flow for the result of a tool that has no implementation here.
    pub async fn await_external_result(&self, key: &str, call: Call) -> Result<Data, Failure> {
        if call.business_key.is_some() {
            let message = format!("`{}` has `once`, and so needs an implementation; bind it with --tools", call.name);
            return Err(Failure::new(FailureKind::Tool, message));
        }
        // Whoever gives the result has made the call, and needs no approval unless it must be someone else's.
        let call = if call.approvers.is_some() { call } else { Call { approval: Approval::Never, ..call } };
        let id = self.request(key, &call).await?;
        let question = Question::new(GateKind::Tool, format!("Give the result of `{}`", call.name));
        loop {
            let effect = self.effect_state(&id).await;
            self.after_call_ends(&id, &effect, &call).await;
            let at_own_gate =
                self.with_run(|run| effect.gate.and_then(|id| run.gate(id)).map(|gate| gate.question.kind));
            match (&effect.progress, &effect.decision) {
                (Progress::Done(result), _) => return outcome(&id, result.clone()),
                (_, Some(Decision::Answer { value })) => {
                    self.add_write(&id).await;
                    self.await_arrival(effect.decided_at).await;
                    self.end(&id, Ok(value.clone()), None);
                }
                _ if !self.can_ask() => {
                    let message = format!("`{}` has no implementation; bind it with --tools", call.name);
                    self.end(&id, Err(Failure::new(FailureKind::Tool, message)), None);
                }
                _ => {
                    let is_allowed = at_own_gate == Some(GateKind::Tool)
                        || (self.authorize_call(&id, &effect, &call).await
                            && self.claim_write(&id, &effect, &call).await);
                    if is_allowed {
                        self.await_gate(&id, question.clone()).await;
                    }
                }
            }
        }
    }
}

/// Adds up to half again. It is drawn from the call's key, which is random, so the engine needs no
/// other source of chance.
fn jitter(pause: Duration, key: &str, failures: u32) -> Duration {
    let at = 2 * (failures as usize % 16);
    let share = key.get(at..at + 2).and_then(|byte| u32::from_str_radix(byte, 16).ok()).unwrap_or(0);
    pause.saturating_add(pause / 512 * share)
}
