//! The fold: a [`Run`] is all that its journal's records add up to.
//!
//! It keeps only what the future depends on. A finished visit and its effects are forgotten, so a
//! run's memory follows its state and its open work, not its length.

mod approvals;
mod effects;
mod gates;
mod joins;
mod lines;
mod replay;
mod scope;
mod steering;
mod stops;
mod undos;
mod upgrades;
mod visits;
mod working;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rpds::RedBlackTreeSetSync;
use serde::{Deserialize, Serialize};

pub use self::approvals::Counted;
use self::approvals::Inheritance;
pub use self::effects::{Account, EffectState, InDoubt, Progress, timer_due, verify_part};
use self::lines::Lines;
pub use self::scope::{Conclusion, Lineage, Scope, View};
use self::undos::Undos;
pub use self::undos::undo_part;
pub use self::upgrades::Obstacle;
pub use self::visits::{MAX_CHILD_DEPTH, Visit};
pub use self::working::WORKING_TIMEOUT;
use crate::recording::Unmatched;
use crate::{
    AccountId, Data, Decided, EffectId, EffectKind, Ending, Entry, Gate, GateId, JOURNAL_VERSION, Place, Record,
    RecordedEffect, Renames, ScopeId, Start, Steering, Timestamp, Usage, VisitId, Vote,
};

/// The records are not a journal that this version can follow.
#[derive(Debug, thiserror::Error)]
pub enum Corrupt {
    #[error("the journal does not begin with the start of a run")]
    NoStart,
    #[error("the run has journal format {0}, and this version reads up to {JOURNAL_VERSION}; upgrade Stepkeep")]
    Newer(u32),
    #[error("journal entry {seq} does not follow from those before it: {reason}")]
    Entry { seq: u64, reason: String },
}

/// What is wrong with an entry, before its position is added.
struct InvalidEntry(String);

fn unknown(what: impl std::fmt::Debug) -> InvalidEntry {
    InvalidEntry(format!("it names {what:?}, which is not open"))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    start: Arc<Start>,
    seq: u64,
    updated: Timestamp,
    ended: Option<Ending>,
    /// These and the visits are boxed, since a `BTreeMap` allocates room for eleven values at a time.
    scopes: BTreeMap<ScopeId, Box<Scope>>,
    /// The scopes that have a visit due.
    ready: BTreeSet<ScopeId>,
    visits: BTreeMap<VisitId, Box<Visit>>,
    gates: BTreeMap<GateId, Gate>,
    gates_opened: BTreeMap<GateId, Timestamp>,
    /// All that have been cast at each open gate.
    votes: BTreeMap<GateId, Vec<Vote>>,
    decisions: Vec<Decided>,
    /// What a fork has done about each gate that it has inherited, by position in [`Past::gates`](crate::Past::gates).
    inheritances: BTreeMap<usize, Inheritance>,
    /// Calls that can be in doubt, were started and have no answer.
    unanswered: BTreeMap<VisitId, BTreeMap<String, InDoubt>>,
    /// By event, the signals that no wait has taken yet, oldest first.
    signals: BTreeMap<String, VecDeque<(Timestamp, Data)>>,
    /// The ids of the signals and steering messages that it has received, by which a repeat is known.
    deliveries: RedBlackTreeSetSync<String>,
    unread_steering: Vec<Steering>,
    accounts: BTreeMap<AccountId, Account>,
    tool_calls: u64,
    usage: Option<Usage>,
    warnings: Vec<String>,
    lines: Lines,
    /// Owners that have died since the run last made progress.
    crashes: u32,
    revivals: u32,
    /// It has had a timeout, and so may have one that counts working time.
    counts_work: bool,
    last_visit: u64,
    last_scope: u64,
    last_gate: u32,
    unmatched: Unmatched,
    /// How many writes it has taken from its original, by each of their two [digests](crate::Write).
    reused_writes: BTreeMap<String, u64>,
    undos: Undos,
    /// The position of its last upgrade, or 0.
    upgraded: u64,
    child_renames: Renames,
}

impl Run {
    pub fn begin(first: &Record) -> Result<Self, Corrupt> {
        let Entry::RunStarted(start) = &first.entry else { return Err(Corrupt::NoStart) };
        if start.version > JOURNAL_VERSION {
            return Err(Corrupt::Newer(start.version));
        }
        if first.seq != 1 {
            return Err(Corrupt::NoStart);
        }
        let root = Scope::new(start.graph.clone(), start.input.clone(), &start.state, Lineage::default());
        Ok(Self {
            start: start.clone(),
            seq: first.seq,
            updated: first.time,
            ended: None,
            visits: [(VisitId::RUN, Visit::blank(root.view.clone(), first.time).into())].into(),
            scopes: [(ScopeId::ROOT, root.into())].into(),
            ready: [ScopeId::ROOT].into(),
            gates: BTreeMap::new(),
            gates_opened: BTreeMap::new(),
            votes: BTreeMap::new(),
            decisions: Vec::new(),
            inheritances: BTreeMap::new(),
            unanswered: BTreeMap::new(),
            signals: BTreeMap::new(),
            deliveries: RedBlackTreeSetSync::default(),
            unread_steering: Vec::new(),
            accounts: BTreeMap::new(),
            tool_calls: 0,
            usage: None,
            warnings: Vec::new(),
            lines: Lines::default(),
            crashes: 0,
            revivals: 0,
            counts_work: false,
            last_visit: 0,
            last_scope: 0,
            last_gate: 0,
            unmatched: start.past.as_ref().map(|past| Unmatched::new(&past.recording)).unwrap_or_default(),
            reused_writes: BTreeMap::new(),
            undos: Undos::default(),
            upgraded: 0,
            child_renames: Renames::new(),
        })
    }

    pub fn of(records: &[Record]) -> Result<Self, Corrupt> {
        let (first, rest) = records.split_first().ok_or(Corrupt::NoStart)?;
        let mut run = Self::begin(first)?;
        rest.iter().try_for_each(|record| run.apply(record))?;
        Ok(run)
    }

    pub fn apply(&mut self, record: &Record) -> Result<(), Corrupt> {
        let corrupt = |InvalidEntry(reason)| Corrupt::Entry { seq: record.seq, reason };
        if record.seq.checked_sub(1) != Some(self.seq) {
            return Err(corrupt(InvalidEntry(format!("the one before it is {}", self.seq))));
        }
        self.seq = record.seq;
        self.updated = record.time;
        self.apply_entry(&record.entry, record.time).map_err(corrupt)
    }

    fn apply_entry(&mut self, entry: &Entry, time: Timestamp) -> Result<(), InvalidEntry> {
        match entry {
            Entry::RunStarted(_) => return Err(InvalidEntry("the run has already started".into())),
            Entry::RunRecovered => self.crashes += 1,
            Entry::RunStopping { scope, ending } => self.stop_scope(*scope, ending.clone()),
            Entry::RunCompleted { output } => self.end_for_good(Ending::Halted(output.clone())),
            Entry::RunFailed { error } => self.ended = Some(Ending::Failed(error.clone())),
            Entry::RunCancelled { by } => self.end_for_good(Ending::Cancelled { by: by.clone() }),
            Entry::RunResumed => self.revive(),
            Entry::RunUpgraded(upgrade) => self.upgrade(upgrade)?,
            Entry::ChildStarted(child) => self.start_child(child)?,
            Entry::ChildUpgraded { scope, shape } => self.reshape(*scope, shape)?,
            Entry::VisitStarted { visit, scope, step } => self.start_visit(*visit, *scope, step, time)?,
            Entry::VisitFinished { visit, outcome } => self.finish_visit(*visit, outcome)?,
            Entry::VisitStopping { visit, error } => {
                self.stop_visit(*visit, error)?;
            }
            Entry::VisitFailed { visit, error } => self.fail_visit(*visit, error)?,
            Entry::VisitWithdrawn { visit } => self.withdraw_visit(*visit)?,
            Entry::VisitRetried { visit, part, error } => self.retry_visit(*visit, part, error)?,
            Entry::EffectRequested { id, purpose, request } => self.request_effect(id, purpose, request, time)?,
            Entry::EffectRewritten { id, request } => self.effect_mut(id)?.rewrite(request.clone()),
            Entry::EffectDelayed { id, delay } => self.effect_mut(id)?.delay(delay, time),
            Entry::EffectKept { id, purpose } => self.keep_effect(id, purpose)?,
            Entry::EffectDropped { id } => self.forget_effect(id.visit, &id.key),
            Entry::EffectStarted { id, reserved, accounts } => self.start_effect(id, *reserved, accounts, time)?,
            Entry::EffectRetried { id, at, unanswered, error } => {
                self.count_work(id, time);
                self.charge_failed_try(id, error);
                self.retry_effect(id, *at, *unanswered)?;
            }
            Entry::EffectFinished { id, output, usage, reused, cached } => {
                self.count_work(id, time);
                let effect = self.effect_mut(id)?;
                effect.is_taken = *reused || *cached;
                if effect.purpose.kind == EffectKind::Steering && !reused {
                    self.note_steering_read(output);
                }
                self.end_effect(id, Ok(output.clone()), *usage, *reused)?;
            }
            Entry::EffectFailed { id, error, reused, happened } => {
                self.count_work(id, time);
                self.charge_failed_try(id, error);
                self.end_effect(id, Err(error.clone()), None, *reused)?;
                if *happened {
                    self.effect_mut(id)?.is_taken = *reused;
                    self.note_write(id)?;
                }
            }
            Entry::UndoRegistered(call) => self.register_undo(call),
            Entry::UndoEnded { call, undone } => self.end_undo(*call, *undone)?,
            Entry::UndoWaived { .. } => self.undos.are_waived = true,
            Entry::GateOpened { gate } => self.open_gate(gate, time)?,
            Entry::GateVoted { gate, vote } => self.add_vote(*gate, vote),
            Entry::GateDecided { gate, decision, by, verified, at } => {
                let vote = Vote { decision: decision.clone(), by: by.clone(), verified: *verified, at: *at };
                self.note_deciding_vote(*gate, &vote);
                self.decide_gate(*gate, decision, by, *at);
            }
            Entry::GateWithdrawn { gate } => {
                self.close_gate(*gate);
            }
            Entry::SignalReceived { event, value, at, delivery, .. } => {
                if let Some(delivery) = delivery {
                    self.deliveries.insert_mut(delivery.clone());
                }
                self.receive_signal(event, value, *at);
            }
            Entry::SteeringReceived { message, .. } => {
                self.deliveries.insert_mut(message.delivery.clone());
                self.unread_steering.push(message.clone());
            }
            Entry::LineAdded(addition) => self.lines.add(addition),
            Entry::Warning { message } => self.warnings.push(message.clone()),
        }
        Ok(())
    }

    /// Unlike a failed run, this one cannot be resumed, and so needs its lines no longer.
    fn end_for_good(&mut self, ending: Ending) {
        self.ended = Some(ending);
        self.lines = Lines::default();
    }

    pub fn start(&self) -> &Arc<Start> {
        &self.start
    }

    /// The position of the last record applied.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// The time of that record.
    pub fn updated(&self) -> Timestamp {
        self.updated
    }

    pub fn ended(&self) -> Option<&Ending> {
        self.ended.as_ref()
    }

    pub fn scope(&self, id: ScopeId) -> Option<&Scope> {
        self.scopes.get(&id).map(Box::as_ref)
    }

    pub fn scopes(&self) -> impl Iterator<Item = (ScopeId, &Scope)> {
        self.scopes.iter().map(|(id, scope)| (*id, &**scope))
    }

    pub fn root(&self) -> &Scope {
        &self.scopes[&ScopeId::ROOT]
    }

    pub fn visit(&self, id: VisitId) -> Option<&Visit> {
        self.visits.get(&id).map(Box::as_ref)
    }

    pub fn effect(&self, id: &EffectId) -> Option<&EffectState> {
        self.visits.get(&id.visit)?.effects.get(&id.key).map(Box::as_ref)
    }

    pub fn place(&self, visit: VisitId) -> Place {
        let visit = self.visits.get(&visit);
        let path = visit.and_then(|visit| self.scopes.get(&visit.scope)).map(|scope| scope.path.clone());
        Place { path: path.unwrap_or_default(), step: visit.map(|visit| visit.step.clone()).unwrap_or_default() }
    }

    /// The next step to visit in each scope that has one and is not stopped.
    pub fn ready(&self) -> impl Iterator<Item = (ScopeId, &str)> {
        self.ready.iter().filter(|id| !self.scope_is_stopped(**id)).filter_map(|id| {
            let scope = self.scopes.get(id)?;
            Some((*id, scope.graph.steps()[scope.due.front()?.step].name.as_str()))
        })
    }

    pub fn next_visit(&self) -> VisitId {
        VisitId(self.last_visit.saturating_add(1))
    }

    pub fn next_scope(&self) -> ScopeId {
        ScopeId(self.last_scope.saturating_add(1))
    }

    pub fn next_gate(&self) -> GateId {
        GateId(self.last_gate.saturating_add(1))
    }

    pub fn account(&self, id: &AccountId) -> Account {
        self.accounts.get(id).cloned().unwrap_or_default()
    }

    pub fn tool_calls(&self) -> u64 {
        self.tool_calls
    }

    /// The total that models have reported.
    pub fn usage(&self) -> Usage {
        self.usage.unwrap_or_default()
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How often a failure has been taken back.
    pub fn revivals(&self) -> u32 {
        self.revivals
    }

    pub fn crashes(&self) -> u32 {
        self.crashes
    }

    /// What the past run did for the effect that this one matched.
    pub fn recorded(&self, id: &EffectId) -> Option<&RecordedEffect> {
        self.start.past.as_ref()?.recording.effects.get(self.effect(id)?.recorded?)
    }

    /// The past run's effects that this one has not asked for.
    pub fn unmatched(&self) -> Vec<&RecordedEffect> {
        let effects = self.start.past.as_ref().map_or(&[][..], |past| &past.recording.effects);
        self.unmatched.effects().into_iter().filter_map(|at| effects.get(at)).collect()
    }

    fn visit_mut(&mut self, id: VisitId) -> Result<&mut Visit, InvalidEntry> {
        self.visits.get_mut(&id).map(Box::as_mut).ok_or_else(|| unknown(id))
    }

    fn scope_mut(&mut self, id: ScopeId) -> Result<&mut Scope, InvalidEntry> {
        self.scopes.get_mut(&id).map(Box::as_mut).ok_or_else(|| unknown(id))
    }

    fn effect_mut(&mut self, id: &EffectId) -> Result<&mut EffectState, InvalidEntry> {
        self.visit_mut(id.visit)?.effects.get_mut(&id.key).map(Box::as_mut).ok_or_else(|| unknown(id))
    }
}
