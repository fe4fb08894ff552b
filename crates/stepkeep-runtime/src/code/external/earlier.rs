//! The effects that the journal holds from earlier runs of a step, and which of them each request is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use stepkeep_core::{EffectKind, EffectState};
use stepkeep_engine::Context;

use super::Effect;
use super::effect::{DEADLINE, TASK, describe_recorded, recorded_identity};
use super::running::CANCELLED;

#[derive(Default)]
pub(super) struct Earlier {
    /// By their parts.
    unclaimed: HashMap<String, Recorded>,
    claimed: HashSet<String>,
    /// The unclaimed ones that the code should ask for again, by the position of their requests.
    expected: BTreeMap<u64, String>,
    /// The writes among those.
    expected_writes: BTreeSet<String>,
    /// The parts of the writes that followed a failure which has been taken back, by their identity. The code now takes
    /// another path, so these are known by what they are and not by their keys.
    writes_after_failure: HashMap<String, Vec<String>>,
    /// The inner keys of all tasks.
    tasks: HashSet<String>,
    /// The inner keys of the recorded tasks that the code has since asked for with another prompt.
    reworded: HashSet<String>,
}

#[derive(Default)]
struct Recorded {
    /// `None` if it was cancelled before anything else was recorded.
    inner_key: Option<String>,
    identity: Option<String>,
    description: String,
    /// The position of its first request.
    requested: u64,
    follows_failure: bool,
    is_cancelled: bool,
    has_ended: bool,
    /// Its first write, in words.
    write: Option<String>,
}

/// Where an effect's records lie, or will.
pub(super) struct Slot {
    pub(super) part: String,
    pub(super) inner_key: String,
    pub(super) is_new: bool,
    pub(super) is_cancelled: bool,
}

impl Earlier {
    pub(super) fn read(cx: &Context) -> Self {
        let mut earlier = Self::default();
        cx.read_effects(|key, effect| {
            if let Some((part, rest)) = split(key) {
                earlier.unclaimed.entry(part.into()).or_default().add(rest, effect);
            }
        });
        for (part, recorded) in &earlier.unclaimed {
            let Some(inner_key) = &recorded.inner_key else { continue };
            if inner_key.starts_with(TASK) {
                earlier.tasks.insert(inner_key.clone());
            }
            if recorded.follows_failure {
                if let (Some(identity), Some(_)) = (&recorded.identity, &recorded.write) {
                    earlier.writes_after_failure.entry(identity.clone()).or_default().push(part.clone());
                }
            // Whether a timeout is recorded at all can depend on timing.
            } else if inner_key != DEADLINE || recorded.has_ended {
                earlier.expected.insert(recorded.requested, part.clone());
                if recorded.write.is_some() {
                    earlier.expected_writes.insert(part.clone());
                }
            }
        }
        earlier
    }

    /// Finds the records of an effect that the code asks for, or a place for new ones. If the journal has another effect
    /// there, the error describes that one.
    pub(super) fn claim(&mut self, cx: &Context, key: &str, effect: &Effect) -> Result<Slot, String> {
        let inner_key = effect.inner_key();
        let identity = if self.unclaimed.is_empty() { None } else { effect.identity(cx) };
        let mut part = key.to_owned();
        for generation in 1.. {
            match self.unclaimed.get(&part) {
                Some(recorded) if !recorded.follows_failure || recorded.is(effect, &inner_key, &identity) => {
                    return self.claim_part(cx, part, inner_key, &identity);
                }
                None if !self.claimed.contains(&part) => break,
                _ => part = format!("{key}~{generation}"),
            }
        }
        let same_writes = identity.as_ref().and_then(|identity| self.writes_after_failure.get(identity));
        if let Some(same) = same_writes.into_iter().flatten().find(|part| self.unclaimed.contains_key(*part)) {
            return self.claim_part(cx, same.clone(), inner_key, &identity);
        }
        if self.reworded.contains(&inner_key) {
            return Err(effect.describe());
        }
        Ok(Slot { part, inner_key, is_new: true, is_cancelled: false })
    }

    fn claim_part(
        &mut self,
        cx: &Context,
        part: String,
        mut inner_key: String,
        identity: &Option<String>,
    ) -> Result<Slot, String> {
        let recorded = self.unclaimed.remove(&part).unwrap_or_default();
        self.expected.remove(&recorded.requested);
        self.expected_writes.remove(&part);
        self.claimed.insert(part.clone());
        // An upgrade lets a request differ. The engine then keeps what has been acted on, and drops the rest.
        let may_differ = cx.predates_upgrade(recorded.requested);
        match recorded.inner_key {
            Some(old)
                if old == inner_key
                    && !may_differ
                    && identity.is_some()
                    && recorded.identity.is_some()
                    && *identity != recorded.identity =>
            {
                return Err(recorded.description);
            }
            Some(old) if old != inner_key => {
                // A task whose prompt was reworded keeps its recorded answer, so that the edit fails no run. That does
                // not hold if the journal has the new prompt elsewhere, or in a side branch, which may have been given
                // another branch's work, as when a set is iterated in another order.
                let are_tasks = old.starts_with(TASK) && inner_key.starts_with(TASK);
                if !are_tasks || part.contains('/') || self.tasks.contains(&inner_key) {
                    if may_differ && cx.part(&part).drop_outdated() {
                        return Ok(Slot { part, inner_key, is_new: true, is_cancelled: false });
                    }
                    return Err(recorded.description);
                }
                self.reworded.insert(old.clone());
                inner_key = old;
            }
            _ => {}
        }
        Ok(Slot { part, inner_key, is_new: false, is_cancelled: recorded.is_cancelled })
    }

    /// Whether the code has yet to make a request that came before this position.
    pub(super) fn expects_request_before(&self, position: u64) -> bool {
        self.expected.first_key_value().is_some_and(|(requested, _)| *requested < position)
    }

    /// From now on only writes are waited for.
    pub(super) fn stop_expecting(&mut self) {
        self.expected.clear();
    }

    pub(super) fn expects_writes(&self) -> bool {
        !self.expected_writes.is_empty()
    }

    /// Describes an unclaimed write that a new one with this identity would repeat or replace. A branch that `is_active`
    /// may yet ask for its write: it may just be slower this time, as when another branch has got a lock first.
    pub(super) fn conflict(&self, identity: &Option<String>, is_active: impl Fn(&str) -> bool) -> Option<&str> {
        self.expected_writes.iter().find_map(|part| {
            let recorded = self.unclaimed.get(part)?;
            let mut branches = part.match_indices('/').map(|(at, _)| &part[..=at]);
            let may_come = if part.contains('/') { branches.any(&is_active) } else { is_active("") };
            let is_repeat = identity.is_some() && *identity == recorded.identity;
            if is_repeat || !may_come { recorded.write.as_deref() } else { None }
        })
    }
}

impl Recorded {
    fn add(&mut self, key: &str, effect: &EffectState) {
        if key == CANCELLED {
            self.is_cancelled = true;
            return;
        }
        if self.inner_key.is_none() || effect.seq < self.requested {
            self.inner_key = key.split('/').next().map(String::from);
            self.identity = recorded_identity(key, effect);
            self.description = describe_recorded(effect);
            (self.requested, self.follows_failure) = (effect.seq, effect.follows_failure);
        }
        self.has_ended |= effect.ended.is_some();
        if self.write.is_none() && (!effect.purpose.effect.is_read() || effect.purpose.kind == EffectKind::Child) {
            self.write = Some(describe_recorded(effect));
        }
    }

    fn is(&self, effect: &Effect, inner_key: &str, identity: &Option<String>) -> bool {
        let is_gate = matches!(effect, Effect::Approve { .. } | Effect::Ask { .. } | Effect::Event { .. });
        self.inner_key.as_deref() == Some(inner_key)
            && self.identity == *identity
            && (!is_gate || self.description == effect.describe())
    }
}

/// A record's key as its effect's part, and the rest. `None` for the step's own timeout.
fn split(key: &str) -> Option<(&str, &str)> {
    let mut start = 0;
    for (end, _) in key.match_indices('/') {
        if !key[start..end].contains('.') {
            return Some((&key[..end], &key[end + 1..]));
        }
        start = end + 1;
    }
    None
}
