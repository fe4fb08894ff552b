//! A tool's `once`: of all calls with one business key, only the first is sent.

use std::sync::Arc;

use stepkeep_core::{Data, Delay, EffectId, EffectState, Entry, Failure, FailureKind, Progress, json};

use super::Context;
use crate::Call;
use crate::fate::Fate;
use crate::items::Seen;
use crate::keys::{Holder, Key, KeyState, stored_name};
use crate::wait_queue::WaitQueue;

/// What a look at a call's key has led to.
pub(super) enum KeyCheck {
    /// Nothing keeps the call from being sent.
    Free,
    /// The call has ended, or has waited. Its state must be read again.
    Again,
    /// The key was left in doubt, and that is now this call's to settle.
    Adopted,
}

pub(super) const ADOPTED: &str = "an earlier call with its `once` key got no answer, and that call's run has ended";

/// How far a look at a key goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// Only to learn whether the call need be sent at all.
    Look,
    Claim,
    /// A person or a `verify` has said that a call in doubt may be sent again.
    Resend,
}

impl Context {
    /// The key's name in the store, by the arguments that are sent.
    pub(super) fn key_name(&self, call: &Call, effect: &EffectState) -> Result<Option<String>, Failure> {
        let Some(rule) = &call.business_key else { return Ok(None) };
        let key = rule(&effect.request)?;
        if key.trim().is_empty() {
            let message = format!("the `once` key of `{}` is empty, so the call was not sent", call.name);
            return Err(Failure::new(FailureKind::Expression, message));
        }
        Ok(Some(stored_name(&call.name, &key)))
    }

    pub(super) async fn check_key(&self, id: &EffectId, call: &Call, intent: Intent) -> KeyCheck {
        let wakes = self.wakes();
        let effect = self.effect_state(id).await;
        let name = match self.key_name(call, &effect) {
            Ok(Some(name)) => name,
            Err(failure) if !effect.may_have_written() => {
                self.end(id, Err(failure), None);
                return KeyCheck::Again;
            }
            Ok(None) | Err(_) => return KeyCheck::Free,
        };
        // Whoever finds the claim must find its call in the journal.
        if intent != Intent::Look {
            self.shared.durable().await;
        }
        let engine = &self.shared.engine;
        let seen = self.ask_store(engine.read_key(&name)).await;
        let own = self.new_key(id, &effect);
        let Some(key) = &seen.value else { return self.claim(&seen, own, intent).await };
        if key.is_done() && self.take_result(id, &own, key).await {
            return KeyCheck::Again;
        }
        if key.call == own.call {
            return match (&key.state, intent) {
                (KeyState::Adopted, Intent::Claim) => KeyCheck::Adopted,
                (KeyState::Claimed, _) => self.claim(&seen, own, intent).await,
                _ => self.claim(&seen, Key { state: KeyState::Sent, ..own }, intent).await,
            };
        }
        let holder = if key.run_mark == own.run_mark {
            self.with_run(|run| key.holder(Some(run), false, true))
        } else {
            self.ask_store(engine.holder_of(key)).await
        };
        match holder {
            Holder::Gone => self.claim(&seen, own, intent).await,
            Holder::Kept => {
                self.ask_store(engine.set_fate(&key.call, None)).await;
                KeyCheck::Again
            }
            Holder::LeftInDoubt if intent == Intent::Look => KeyCheck::Free,
            Holder::LeftInDoubt => {
                let adopted =
                    Key { state: KeyState::Adopted, arguments: key.arguments.clone(), user: key.user.clone(), ..own };
                self.claim(&seen, adopted, Intent::Claim).await;
                KeyCheck::Again
            }
            Holder::AtWork { is_live } => {
                let waiter = self.note_delay(id, Delay::BusinessKey { holder: key.run.clone() }).await;
                // The key may have been settled just before it joined, so it then looks once more.
                if !self.ask_store(WaitQueue::new(engine, &name).join(&waiter)).await {
                    self.await_wake(wakes, waiter.since, is_live).await;
                }
                KeyCheck::Again
            }
        }
    }

    async fn claim(&self, seen: &Seen<Key>, mut key: Key, intent: Intent) -> KeyCheck {
        key.claims = seen.value.as_ref().map_or(0, |old| old.claims.wrapping_add(1));
        let is_claimed = intent == Intent::Look
            || self.ask_store(self.shared.engine.replace_item(seen, Some(&key), Some(&key.user))).await;
        if is_claimed { KeyCheck::Free } else { KeyCheck::Again }
    }

    /// For a call in doubt, whose answer may have reached its key and not the journal. Returns whether it has ended.
    pub(super) async fn take_settled_key(&self, id: &EffectId, effect: &EffectState, call: &Call) -> bool {
        let Ok(Some(name)) = self.key_name(call, effect) else { return false };
        let seen = self.ask_store(self.shared.engine.read_key(&name)).await;
        let own = self.new_key(id, effect);
        match seen.value.filter(Key::is_done) {
            Some(key) => self.take_result(id, &own, &key).await,
            None => false,
        }
    }

    /// Ends the call as the first one with its key has ended. Returns `false` if that is being undone.
    async fn take_result(&self, id: &EffectId, own: &Key, first: &Key) -> bool {
        let engine = &self.shared.engine;
        let result = result_for(own, first);
        let taken = if first.run_mark != own.run_mark {
            Some(Fate::Taken { by: own.run.clone() })
        } else {
            (first.scope != own.scope).then_some(Fate::Shared)
        };
        let fate = match taken {
            Some(taken) if result.is_ok() => Some(self.ask_store(engine.propose_fate(&first.call, taken)).await),
            _ => self.ask_store(engine.fate_of(&first.call)).await,
        };
        if fate == Some(Fate::Undone) {
            return false;
        }
        let tool = self.effect_state(id).await.purpose.name;
        if self.is_in_undo() && result.is_ok() && first.call != own.call {
            self.warn(format!(
                "the undo `{tool}` was not sent for `{}`, since run `{}` has made a call with its `once` key; check that \
                 this has undone it",
                self.step(),
                first.run
            ));
        }
        self.shared.record(match result {
            Ok(output) => {
                let cached = first.call != own.call;
                Entry::EffectFinished { id: id.clone(), output, usage: None, reused: false, cached }
            }
            Err(why) => {
                let message = format!("`{tool}` was not sent again: a call with its `once` key has been made {why}");
                let error = Failure::new(FailureKind::Tool, message);
                Entry::EffectFailed { id: id.clone(), error, reused: false, happened: first.call == own.call }
            }
        });
        true
    }

    /// Tells the key that its call has happened. `output` is `None` if a hook has refused it. Returns whether it was
    /// this run that sent it; if not, the call takes its result as any later one does.
    pub(super) async fn settle_key(&self, id: &EffectId, call: &Call, output: Option<&Data>) -> bool {
        let Some(effect) = self.with_run(|run| run.effect(id).cloned()) else { return true };
        let Ok(Some(name)) = self.key_name(call, &effect) else { return true };
        let state = match output.cloned() {
            Some(output) if !(call.is_result)(&output) => KeyState::Sent,
            Some(mut output) => {
                self.secrets().redact(&mut output);
                KeyState::Done { output }
            }
            None => KeyState::Withheld,
        };
        let (engine, own) = (&self.shared.engine, self.new_key(id, &effect));
        loop {
            let seen = self.ask_store(engine.read_key(&name)).await;
            let adopted = seen.value.as_ref().filter(|key| key.call == own.call && key.state == KeyState::Adopted);
            let key = match (&seen.value, adopted) {
                (Some(key), _) if key.is_done() => return true,
                // It stands for the call that was left in doubt, which no run can undo.
                (_, Some(key)) => Key { state: state.clone(), call: format!("before {}", key.call), ..key.clone() },
                _ => Key { state: state.clone(), ..own.clone() },
            };
            if self.ask_store(engine.replace_item(&seen, Some(&key), Some(&key.user))).await {
                let engine = engine.clone();
                self.shared.lock().clean_up(async move { WaitQueue::new(&engine, &name).wake_all().await });
                return adopted.is_none();
            }
        }
    }

    /// For a call that has definitely failed. If this goes wrong, the next caller learns as much from the journal.
    pub(super) async fn release_key(&self, effect: &EffectState, call: &Call) {
        if effect.tries == 0 || (effect.wrote && matches!(effect.progress, Progress::Done(_))) {
            return;
        }
        let Ok(Some(name)) = self.key_name(call, effect) else { return };
        self.shared.durable().await;
        let (engine, own) = (self.shared.engine.clone(), self.run().call_id(effect.seq));
        self.shared.lock().clean_up(async move { engine.free_key(&name, &own).await });
    }

    fn new_key(&self, id: &EffectId, effect: &EffectState) -> Key {
        let run = self.run();
        let mut arguments = Arc::unwrap_or_clone(effect.request.clone());
        arguments.sort_all_objects();
        Key {
            run: run.id.clone(),
            run_mark: run.turn_prefix(),
            user: run.settings.user().into(),
            call: run.call_id(effect.seq),
            effect: id.clone(),
            scope: self.visit.scope,
            arguments: json::digest(&arguments),
            claims: 0,
            state: KeyState::Claimed,
        }
    }
}

/// The error completes the sentence "a call with its `once` key has been made …".
fn result_for(own: &Key, first: &Key) -> Result<Data, String> {
    match &first.state {
        _ if first.user != own.user => Err("for another user".into()),
        _ if first.arguments != own.arguments => Err(format!("with other arguments, in run `{}`", first.run)),
        KeyState::Done { output } => Ok(output.clone()),
        _ => Err(format!("in run `{}`, and its result was not kept", first.run)),
    }
}
