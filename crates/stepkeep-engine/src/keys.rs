//! What the store knows of a business key.
//!
//! A key is claimed before its call's intent is recorded, and gets its result before the journal does. So a claim with
//! no result says nothing by itself: its holder's journal tells whether the call was sent.
//!
//! Stores hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};
use stepkeep_core::{Data, EffectId, Progress, Run, ScopeId, json};
use stepkeep_store::StoreError;

use crate::items::Seen;
use crate::wait_queue::WaitQueue;
use crate::{Engine, EngineError};

const KEYS: &str = "key";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) run: String,
    /// Tells the run from a later one with its id.
    pub(crate) run_mark: String,
    pub(crate) user: String,
    /// The [id](stepkeep_core::Start::call_id) of the call that holds it.
    pub(crate) call: String,
    pub(crate) effect: EffectId,
    pub(crate) scope: ScopeId,
    /// A hash of that call's arguments.
    pub(crate) arguments: String,
    /// Grows with each claim, so that nobody takes the key on the strength of an earlier look at its holder.
    pub(crate) claims: u64,
    pub(crate) state: KeyState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyState {
    Claimed,
    /// The call may have happened, whatever its holder's journal says.
    Sent,
    /// The same, and it was another run that sent it.
    Adopted,
    Done {
        output: Data,
    },
    /// It happened, and its result is not to be had.
    Withheld,
}

/// A business key's name in the store. The key itself is not stored.
pub(crate) fn stored_name(tool: &str, key: &str) -> String {
    json::digest(&serde_json::json!([tool, key]))
}

impl Key {
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.state, KeyState::Done { .. } | KeyState::Withheld)
    }

    /// How its call stands. `run` is the holder's run, if that is still stored.
    pub(crate) fn holder(&self, run: Option<&Run>, has_ended: bool, is_driven: bool) -> Holder {
        let Some(run) = run else { return Holder::LeftInDoubt };
        let call = run.effect(&self.effect).filter(|effect| run.start().call_id(effect.seq) == self.call);
        let is_unanswered = run.unanswered().any(|(id, _)| id == self.effect);
        match call {
            // Its result is about to be undone.
            _ if self.is_done() && !has_ended => Holder::AtWork { is_live: is_driven && run.gates().next().is_none() },
            _ if self.is_done() && !run.calls_of_undo().any(|undo| undo.wrote || undo.may_have_written()) => {
                Holder::Kept
            }
            Some(call) if matches!(call.progress, Progress::Done(Err(_))) && !call.wrote => Holder::Gone,
            Some(call) if !has_ended && (is_unanswered || !run.is_stopped(&self.effect)) => {
                Holder::AtWork { is_live: is_driven && call.gate.is_none() }
            }
            _ if is_unanswered || self.state != KeyState::Claimed => Holder::LeftInDoubt,
            _ => Holder::Gone,
        }
    }
}

pub(crate) enum Holder {
    /// Its call has not happened, and will not without a new claim.
    Gone,
    AtWork {
        /// A process is making the call, and no person is needed.
        is_live: bool,
    },
    LeftInDoubt,
    /// Its call was about to be undone, and has been left to stand.
    Kept,
}

impl Engine {
    pub(crate) async fn read_key(&self, name: &str) -> Result<Seen<Key>, StoreError> {
        self.read_item(KEYS, name).await
    }

    pub(crate) async fn holder_of(&self, key: &Key) -> Result<Holder, StoreError> {
        let read = async { Ok((self.store.summary(&key.run).await?, self.fold(&key.run).await?.0)) };
        match read.await {
            Ok((summary, run)) => {
                let is_same = key.run_mark == run.start().turn_prefix();
                let has_ended = summary.status.has_ended() && summary.last_seq == run.seq();
                Ok(key.holder(is_same.then_some(&run), has_ended, summary.owner_alive))
            }
            Err(EngineError::Store(error))
                if !matches!(error, StoreError::NoSuchRun(_) | StoreError::Damaged { .. }) =>
            {
                Err(error)
            }
            Err(_) => Ok(Holder::LeftInDoubt),
        }
    }

    /// Frees the key if this call holds it.
    pub(crate) async fn free_key(&self, name: &str, call: &str) -> Result<(), StoreError> {
        loop {
            let seen = self.read_key(name).await?;
            if seen.value.as_ref().is_none_or(|key| key.call != call) {
                return Ok(());
            }
            if self.replace_item(&seen, None, None).await? {
                return WaitQueue::new(self, name).wake_all().await;
            }
        }
    }

    /// Takes a user's name and results out of the business keys that their runs have used. The keys stay used.
    pub async fn forget_results_of(&self, user: &str) -> Result<(), StoreError> {
        for item in self.store.items().of_user(user).await?.iter().filter(|item| item.namespace == KEYS) {
            loop {
                let seen = self.read_key(&item.key).await?;
                let Some(key) = seen.value.clone().filter(|key| key.user == user) else { break };
                let state = if key.is_done() { KeyState::Withheld } else { key.state.clone() };
                let forgotten = Key { run: String::new(), user: String::new(), state, ..key };
                if self.replace_item(&seen, Some(&forgotten), None).await? {
                    break;
                }
            }
        }
        Ok(())
    }
}
