//! The life of an effect, and what it is charged.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{InvalidEntry, Run};
use crate::{
    AccountId, Approvers, Data, Decider, Decision, Delay, EffectId, EffectInfo, EffectKind, Failure, GateId, GateKind,
    Reused, ScopeId, Spend, Timestamp, Usage, VisitId, Write,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Requested,
    /// Sent, or about to be, with no answer recorded.
    Started,
    /// The last try failed, and the next is due at this time.
    Retrying(Timestamp),
    Done(Result<Data, Failure>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EffectState {
    pub purpose: EffectInfo,
    /// As it will be sent, after any rewrite.
    pub request: Data,
    pub rewritten: bool,
    pub requested: Timestamp,
    /// The position of its request in the journal.
    pub seq: u64,
    pub progress: Progress,
    /// The position of its result in the journal.
    pub ended: Option<u64>,
    /// It came after a failure that has been taken back, so the step may not ask for it again.
    pub follows_failure: bool,
    /// Tries that failed, and were followed by another.
    pub failures: u32,
    /// How often it has been sent.
    pub tries: u32,
    /// Why its next try has to wait, and since when.
    pub delayed: Option<(Delay, Timestamp)>,
    /// An earlier try of this idempotent write got no answer, so only a success or a person can settle it.
    pub lost_answer: bool,
    /// A person has allowed it, though another run of the family has made it.
    pub may_repeat: bool,
    /// Its open gate.
    pub gate: Option<GateId>,
    /// The decision at its last gate, until a try uses it up.
    pub decision: Option<Decision>,
    /// When that decision was made, or that signal sent.
    pub decided_at: Timestamp,
    /// Who has decided its gates, in order.
    pub decided_by: Vec<Decider>,
    /// The approvers that its own step or tool has asked for, as opposed to those of an inherited gate.
    pub approvers: Option<Box<Approvers>>,
    /// Those who have approved its request as that now is.
    pub(super) approved_by: Vec<Approvers>,
    pub child: Option<ScopeId>,
    /// See [`RecordedEffect::decided`](crate::RecordedEffect::decided).
    pub decided: bool,
    /// A write has succeeded here, or in this child run.
    pub wrote: bool,
    /// How many of those writes this run has sent, and how many of them have an undo.
    pub(super) writes: u32,
    pub undos: u32,
    /// It was not sent: its result is from the cache, a business key or a fork's original.
    pub is_taken: bool,
    /// A signal has been used up here, or in this child run.
    pub took_signal: bool,
    /// When its latest try began.
    pub sent: Timestamp,
    /// For a working timeout, the spans that it has counted.
    pub(super) worked: Vec<(Timestamp, Timestamp)>,
    /// The position, in the past run's recording, of the effect that it matched.
    pub(super) recorded: Option<usize>,
    /// For a model call that is under way: what is held for it, and on which accounts.
    pub(super) reserved: Option<(Spend, Vec<AccountId>)>,
}

/// When a timer with this request is due.
pub fn timer_due(request: &Data, requested: Timestamp) -> Option<Timestamp> {
    match request.get("millis") {
        Some(millis) => Some(requested.plus(Duration::from_millis(millis.as_u64()?))),
        None => request.get("until")?.as_str()?.parse().ok(),
    }
}

/// The part of [`VisitId::RUN`] for the reads that verify the call which was requested at this position.
pub fn verify_part(requested: u64) -> String {
    format!("verify.{requested}")
}

impl EffectState {
    /// When a timer or a timeout fires.
    pub fn due(&self) -> Option<Timestamp> {
        timer_due(&self.request, self.requested)
    }

    /// Whether this call has changed the world, or may have.
    pub fn may_have_written(&self) -> bool {
        if self.purpose.effect.is_read() {
            return false;
        }
        match self.progress {
            Progress::Requested => false,
            Progress::Started => true,
            Progress::Retrying(_) => self.lost_answer,
            Progress::Done(_) => self.wrote,
        }
    }

    pub(super) fn rewrite(&mut self, request: Data) {
        self.request = request;
        self.rewritten = true;
    }

    pub(super) fn delay(&mut self, delay: &Delay, now: Timestamp) {
        let since = self.delayed.as_ref().map_or(now, |(_, since)| *since);
        self.delayed = Some((delay.clone(), since));
    }

    pub(super) fn decide(&mut self, gate: GateKind, decision: &Decision, at: Timestamp) {
        self.decision = Some(decision.clone());
        self.decided_at = at;
        self.decided = match decision {
            Decision::Approve { .. } => self.purpose.kind == EffectKind::Question,
            // What a person says of a call that was made is that call's result.
            Decision::Answer { .. } => !matches!(gate, GateKind::InDoubt | GateKind::Tool),
            Decision::Reject { .. } | Decision::Expire => true,
        };
        if let Decision::Approve { args: Some(args) } = decision {
            self.rewrite(args.clone());
        }
    }
}

/// A call that may or may not have happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct InDoubt {
    pub step: String,
    pub tool: String,
    pub arguments: Data,
}

/// What has been counted against one budget.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub visits: u64,
    pub model_calls: u64,
    pub spent: Spend,
    /// Held for calls that have not answered.
    pub reserved: Spend,
    /// For each limit, how often a person has granted as much again.
    pub grants: BTreeMap<String, u64>,
    pub gate: Option<GateId>,
}

impl Account {
    pub(super) fn count_visit(&mut self) -> u64 {
        self.visits += 1;
        self.visits
    }
}

impl Run {
    /// The calls that can be in doubt and have no answer, those still in flight included.
    pub fn unanswered(&self) -> impl Iterator<Item = (EffectId, &InDoubt)> {
        self.unanswered.iter().flat_map(|(visit, calls)| calls.iter().map(|(key, c)| (EffectId::new(*visit, key), c)))
    }

    /// Names an effect in terms that are the same in each attempt and after an upgrade, also where a child run starts
    /// afresh. Only a child run that has been undone gets new ones.
    pub fn address(&self, id: &EffectId) -> Vec<(String, u64, String)> {
        let place = |id: &EffectId| {
            let visit = self.visit(id.visit)?;
            let key = match visit.restarts.get(&id.key) {
                Some(restarts) => format!("{}#{restarts}", id.key),
                None => id.key.clone(),
            };
            Some((visit.began_as.as_ref().unwrap_or(&visit.step).clone(), visit.number, key))
        };
        [id].into_iter().chain(self.parents(id.visit)).filter_map(place).collect()
    }

    /// `None` for a read, and for a notice or an undo, which each run makes for itself.
    pub fn write(&self, id: &EffectId) -> Option<Write> {
        let effect = self.effect(id).filter(|effect| !effect.purpose.effect.is_read() && id.visit != VisitId::RUN)?;
        Some(Write::new(&self.place(id.visit), &effect.purpose, effect.seq))
    }

    pub fn reused(&self, write: &Write) -> Reused {
        let count = |digest: &String| self.reused_writes.get(digest).copied().unwrap_or(0);
        Reused { same_place: count(&write.place), same_request: count(&write.request) }
    }

    pub(super) fn request_effect(
        &mut self,
        id: &EffectId,
        purpose: &EffectInfo,
        request: &Data,
        now: Timestamp,
    ) -> Result<(), InvalidEntry> {
        if self.effect(id).is_some() {
            return Err(InvalidEntry(format!("{id:?} was requested before")));
        }
        let mut effect = EffectState {
            purpose: purpose.clone(),
            request: request.clone(),
            rewritten: false,
            requested: now,
            seq: self.seq,
            progress: Progress::Requested,
            ended: None,
            follows_failure: false,
            failures: 0,
            tries: 0,
            delayed: None,
            lost_answer: false,
            may_repeat: false,
            gate: None,
            decision: None,
            decided_at: now,
            decided_by: Vec::new(),
            approvers: None,
            approved_by: Vec::new(),
            child: None,
            decided: false,
            wrote: false,
            writes: 0,
            undos: 0,
            is_taken: false,
            took_signal: false,
            sent: now,
            worked: Vec::new(),
            recorded: None,
            reserved: None,
        };
        if self.start.past.is_some() && purpose.is_recorded() {
            let place = self.place(id.visit);
            effect.recorded = self.unmatched.take_effect(&place, purpose);
        }
        if purpose.kind == EffectKind::Event
            && let Some((sent, value)) = self.signals.get_mut(&purpose.name).and_then(|early| early.pop_front())
        {
            effect.decide(GateKind::Event, &Decision::Answer { value }, sent);
        }
        self.counts_work |= purpose.kind == EffectKind::Timeout;
        self.visit_mut(id.visit)?.effects.insert(id.key.clone(), Box::new(effect));
        Ok(())
    }

    pub(super) fn start_effect(
        &mut self,
        id: &EffectId,
        reserve: Spend,
        accounts: &[AccountId],
        now: Timestamp,
    ) -> Result<(), InvalidEntry> {
        let effect = self.effect_mut(id)?;
        let call = effect.purpose.can_be_in_doubt().then(|| (effect.purpose.name.clone(), effect.request.clone()));
        if effect.progress == Progress::Started {
            effect.lost_answer |= effect.purpose.idempotent_write;
            // A try whose answer was lost is charged in full, and this one is a call of its own.
            self.charge(id, None);
        }
        let effect = self.effect_mut(id)?;
        let before = std::mem::replace(&mut effect.progress, Progress::Started);
        effect.decision = None;
        effect.delayed = None;
        effect.sent = now;
        effect.tries = effect.tries.saturating_add(1);
        if effect.purpose.kind == EffectKind::Model && effect.reserved.is_none() {
            let accounts: Vec<_> = accounts.iter().cloned().chain([AccountId::default()]).collect();
            effect.reserved = Some((reserve, accounts.clone()));
            for account in accounts {
                let account = self.accounts.entry(account).or_default();
                account.model_calls += 1;
                account.reserved += reserve;
            }
        } else if before == Progress::Requested {
            self.tool_calls += 1;
        }
        if let Some((tool, arguments)) = call {
            let step = if id.is_in_undo()
                && let Some(undone) = self.next_undo()
            {
                undone.step.clone()
            } else {
                self.place(id.visit).to_string()
            };
            let call = InDoubt { step, tool, arguments };
            self.unanswered.entry(id.visit).or_default().insert(id.key.clone(), call);
        }
        Ok(())
    }

    pub(super) fn retry_effect(&mut self, id: &EffectId, at: Timestamp, unanswered: bool) -> Result<(), InvalidEntry> {
        let effect = self.effect_mut(id)?;
        effect.progress = Progress::Retrying(at);
        effect.failures += 1;
        effect.lost_answer |= unanswered;
        if !effect.lost_answer {
            self.mark_answered(id);
        }
        Ok(())
    }

    pub(super) fn end_effect(
        &mut self,
        id: &EffectId,
        result: Result<Data, Failure>,
        usage: Option<Usage>,
        reused: bool,
    ) -> Result<(), InvalidEntry> {
        let original = if reused { self.recorded(id) } else { None };
        let was_decided = original.is_some_and(|original| original.decided);
        if original.is_some_and(|original| original.wrote)
            && let Some(Write { place, request, .. }) = self.write(id)
        {
            for digest in [place, request] {
                *self.reused_writes.entry(digest).or_default() += 1;
            }
        }
        if reused {
            self.note_reuse(id);
        }
        let position = self.seq;
        let effect = self.effect_mut(id)?;
        let (kind, succeeded) = (effect.purpose.kind, result.is_ok());
        let is_recorded = effect.purpose.is_recorded();
        let answered_by_caller = kind == EffectKind::Tool && effect.progress == Progress::Requested && !reused;
        let wrote = succeeded && !effect.purpose.effect.is_read();
        let finished_child = if succeeded { effect.child } else { None };
        effect.progress = Progress::Done(result);
        effect.ended = Some(position);
        effect.decided |= was_decided;
        if effect.tries > 0 && effect.purpose.can_be_in_doubt() {
            let part = verify_part(effect.seq);
            self.forget_part_of_run(&part);
        }
        self.crashes = 0;
        if answered_by_caller && succeeded {
            self.tool_calls += 1;
        }
        self.mark_answered(id);
        let used = match usage {
            Some(usage) => Some(Spend::from(usage)),
            // An answer that reports no usage is charged its estimate.
            None if succeeded => None,
            None => Some(Spend::default()),
        };
        self.charge(id, used);
        if let Some(usage) = usage {
            self.add_usage(usage);
        }
        if wrote {
            self.note_write(id)?;
        }
        if kind == EffectKind::Event {
            self.mark_upwards(id, |effect| effect.took_signal = true)?;
        }
        if !reused && is_recorded && self.start.past.is_some() {
            self.mark_diverged(id.visit);
        }
        if kind == EffectKind::Timeout {
            self.visit_mut(id.visit)?.stopped.insert(id.part().into());
        }
        if let Some(child) = finished_child {
            self.drop_scope(child);
        }
        Ok(())
    }

    pub(super) fn note_write(&mut self, id: &EffectId) -> Result<(), InvalidEntry> {
        if !self.effect_mut(id)?.is_taken {
            self.mark_upwards(id, |effect| effect.writes = effect.writes.saturating_add(1))?;
        }
        self.mark_upwards(id, |effect| effect.wrote = true)
    }

    /// Marks an effect, and each child run that it lies in.
    pub(super) fn mark_upwards(&mut self, id: &EffectId, mark: fn(&mut EffectState)) -> Result<(), InvalidEntry> {
        let parents: Vec<_> = self.parents(id.visit).cloned().collect();
        for id in parents.iter().chain([id]) {
            mark(self.effect_mut(id)?);
        }
        Ok(())
    }

    /// Turns an effect's reservation into spending: what it `used`, or else all of it.
    pub(super) fn charge(&mut self, id: &EffectId, used: Option<Spend>) {
        let Some((reserved, accounts)) = self.effect_mut(id).ok().and_then(|e| e.reserved.take()) else { return };
        for account in accounts {
            let account = self.accounts.entry(account).or_default();
            account.reserved.release(reserved);
            account.spent += used.unwrap_or(reserved);
        }
    }

    /// Only a model call that is under way holds a reservation, so a failure that is passed on is not charged again.
    pub(super) fn charge_failed_try(&mut self, id: &EffectId, failure: &Failure) {
        let accounts = self.effect(id).and_then(|effect| effect.reserved.as_ref()).map(|(_, accounts)| accounts);
        let (Some(usage), Some(accounts)) = (failure.usage.as_deref().copied(), accounts) else { return };
        for account in accounts.clone() {
            self.accounts.entry(account).or_default().spent += Spend::from(usage);
        }
        self.add_usage(usage);
    }

    /// The total starts as `None` and not as zero, since a default [`Usage`] has no cost, and would make the sum's unknown.
    fn add_usage(&mut self, usage: Usage) {
        self.usage = Some(self.usage.map_or(usage, |total| total + usage));
    }

    fn mark_answered(&mut self, id: &EffectId) {
        if let Some(calls) = self.unanswered.get_mut(&id.visit) {
            calls.remove(&id.key);
            if calls.is_empty() {
                self.unanswered.remove(&id.visit);
            }
        }
    }
}
