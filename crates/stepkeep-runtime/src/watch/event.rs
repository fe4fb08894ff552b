//! The events of a run.

use std::sync::Arc;

use stepkeep_agent::is_attach_call;
use stepkeep_core::{
    Change, Data, Decision, Delay, EffectId, EffectInfo, EffectKind, Ending, Failure, Gate, GateId, Steering,
    Timestamp, Usage, VisitId, Vote,
};

#[derive(Clone, Debug)]
pub struct Event {
    /// The position and the time of its record. A provisional event has those of the record before it.
    pub seq: u64,
    pub time: Timestamp,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    /// A drive begins, with these visits open. Only an [`Observer`](super::Observer) gets it.
    Loaded {
        open_visits: Vec<Arc<Visit>>,
    },
    VisitStarted(Arc<Visit>),
    /// An attempt has failed, and another follows.
    VisitRetried {
        visit: Arc<Visit>,
        error: Failure,
    },
    /// Provisional: how far a visit is with its items.
    Items {
        visit: VisitId,
        done: usize,
        total: usize,
    },
    /// A visit has changed the state. Its end follows.
    Patch {
        visit: Arc<Visit>,
        changes: Vec<Change>,
    },
    VisitEnded {
        visit: Arc<Visit>,
        end: VisitEnd,
    },
    EffectRequested(Arc<Effect>),
    /// A timer has been set.
    Wait {
        effect: Arc<Effect>,
        until: Timestamp,
    },
    /// A call waits for a limit or a business key.
    Delayed {
        effect: Arc<Effect>,
        delay: Delay,
    },
    /// Nothing had come of it, and its step no longer asks for it.
    EffectDropped(Arc<Effect>),
    /// A call has been sent. Any text of an earlier try is void.
    TryStarted(Arc<Effect>),
    /// Provisional: a model is writing this.
    Text {
        effect: Arc<Effect>,
        text: String,
    },
    TryFailed {
        effect: Arc<Effect>,
        started: Option<Timestamp>,
        error: Failure,
        retry_at: Timestamp,
    },
    /// All that a model said in one call. The call's end follows.
    Message {
        effect: Arc<Effect>,
        text: String,
    },
    EffectEnded {
        effect: Arc<Effect>,
        source: Source,
        result: Result<Data, Failure>,
        usage: Option<Usage>,
    },
    GateOpened {
        gate: Box<Gate>,
        effect: Option<Arc<Effect>>,
    },
    /// It stays open, since it needs more people.
    GateVoted {
        gate: GateId,
        vote: Vote,
    },
    GateDecided {
        gate: GateId,
        decision: Decision,
        by: String,
        verified: bool,
        at: Timestamp,
    },
    GateWithdrawn {
        gate: GateId,
    },
    Signal {
        event: String,
        by: String,
    },
    /// A message has been added to the turn.
    Steering {
        message: Steering,
        by: String,
    },
    Warning(String),
    /// A process has taken the run over from one that died.
    Recovered,
    /// Its failure has been taken back.
    Resumed,
    Upgraded {
        by: String,
    },
    Ended {
        ending: Ending,
        open_visits: Vec<Arc<Visit>>,
    },
}

#[derive(Clone, Debug)]
pub enum VisitEnd {
    Finished(Data),
    Failed(Failure),
    /// It lost a race.
    Withdrawn,
}

/// Where an effect's result came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A try that was sent at this time.
    Try(Timestamp),
    /// The run that this one is a fork of.
    Original,
    Cache,
    /// A person, a timer, a child run or a hook.
    Other,
}

#[derive(Debug)]
pub struct Visit {
    pub id: VisitId,
    pub step: String,
    /// The steps that lead to the child run that it is in. Empty in the run itself.
    pub path: String,
    /// The effect that started that child run.
    pub parent: Option<Arc<Effect>>,
    /// The position of its start in the journal.
    pub seq: u64,
    pub began: Timestamp,
}

impl Visit {
    /// Its step, after the path to it.
    pub fn place(&self) -> String {
        format!("{}{}", self.path, self.step)
    }
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub id: EffectId,
    pub purpose: EffectInfo,
    /// As hooks and approvers have left it so far.
    pub request: Data,
    /// `None` for a notice, a reminder, a `verify` or an undo, which belong to the run itself.
    pub visit: Option<Arc<Visit>>,
    /// The position of its request in the journal.
    pub seq: u64,
}

impl Effect {
    /// That of its visit, or empty for an effect of the run itself.
    pub fn place(&self) -> String {
        self.visit.as_ref().map(|visit| visit.place()).unwrap_or_default()
    }

    pub fn is_model(&self) -> bool {
        self.purpose.kind == EffectKind::Model
    }

    /// For an effect of the run itself, which of these it is: `undo`, `verify` or `remind`. `None` for a notice too.
    pub fn role(&self) -> Option<&'static str> {
        let (part, _) = self.id.key.split_once('.').filter(|_| self.visit.is_none())?;
        ["undo", "verify", "remind"].into_iter().find(|role| *role == part)
    }

    /// `false` for the calls that the runtime makes to prepare or to follow one, such as `tools of git`.
    pub fn calls_a_tool(&self) -> bool {
        let is_the_runtimes =
            ["tools of ", "task of ", "list of skills"].iter().any(|own| self.purpose.name.starts_with(own));
        self.purpose.kind == EffectKind::Tool && !is_the_runtimes && !is_attach_call(&self.id.key)
    }

    /// Whether it is a call to a model or a tool.
    pub fn is_call(&self) -> bool {
        matches!(self.purpose.kind, EffectKind::Model | EffectKind::Tool)
    }
}
