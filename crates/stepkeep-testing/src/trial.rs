//! One playing of a case: its runs are driven, their gates decided and their timers skipped.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::{Approvers, Decision, EffectId, GateId, GateKind, Record, Settings, Status, Timestamp};
use stepkeep_engine::{GateDecision, GateReport, ManualClock, Report, Signal};
use stepkeep_manifest::test::{Case, GateFilter, Located, Move, Reply, ToolScript, Turn};
use stepkeep_runtime::{Actor, DrivenBy, Error, Foreground, Intent, Kind, Options, RunRequest, Runtime, Service, Who};
use stepkeep_store::MemoryStore;
use tokio_util::sync::CancellationToken;

use crate::history::History;
use crate::matching::names_place;
use crate::report::Problem;
use crate::runner::Runner;
use crate::suite::Subject;
use crate::world::{World, Write};

/// A run that sets more timers than this, one after another, is taken to be endless.
const MAX_TIMERS: u32 = 10_000;

/// All that the trials of one case on one model have in common.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub(crate) runner: &'a Runner,
    pub(crate) subject: &'a Subject,
    pub(crate) case: &'a Case,
    pub(crate) model: Option<&'a str>,
    pub(crate) start: Timestamp,
}

pub(crate) struct Trial<'a> {
    plan: Plan<'a>,
    world: Arc<World>,
    clock: ManualClock,
    store: Arc<MemoryStore>,
    runtime: Runtime,
    turns: usize,
    pub(crate) has_crashed: bool,
    has_lost_a_reply: bool,
    /// The writes that the crash has cut off.
    doubts: HashMap<EffectId, Doubt>,
    /// The crash has given the run a good reason to end otherwise than it does without one.
    pub(crate) has_diverged: bool,
}

struct Doubt {
    /// What a person who could look at the other system would decide. With none, the engine sends it again by itself.
    decision: Option<Decision>,
    gate: Option<GateId>,
}

/// One turn's run, as far as it has come.
pub(crate) struct Played {
    pub(crate) report: Report,
    pub(crate) records: Vec<Record>,
    pub(crate) history: History,
    pub(crate) writes: Vec<Write>,
    /// Why it was stopped: its script did not fit it.
    pub(crate) fault: Option<Problem>,
    /// The parts of its script that it had no use for.
    pub(crate) leftovers: Vec<Problem>,
}

/// Where a turn is in its `gates`.
struct Moves<'a> {
    left: &'a [Located<Move>],
    /// When the `wait` that is under way ends.
    waits_until: Option<Timestamp>,
    timers: u32,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(plan: Plan<'a>, tools: ToolScript, store: MemoryStore) -> Self {
        let (clock, store) = (ManualClock::starting_at(plan.start), Arc::new(store));
        Self {
            runtime: runtime(plan.runner, &store, &clock),
            plan,
            world: Arc::new(World::new(tools)),
            clock,
            store,
            turns: 0,
            has_crashed: false,
            has_lost_a_reply: false,
            doubts: HashMap::new(),
            has_diverged: false,
        }
    }

    pub(crate) async fn play(&mut self, turn: &Turn, replies: Option<&[Reply]>) -> Result<Played, Error> {
        let id = self.start(turn).await?;
        let nonce = self.runtime.engine().start_of(&id).await?.nonce.clone();
        self.world.begin_turn(replies);
        self.plan.runner.worlds.add(&nonce, &self.world);
        let mut moves = Moves { left: &turn.moves, waits_until: None, timers: 0 };
        let fault = self.run_to_end(&id, turn, &mut moves).await;
        self.plan.runner.worlds.remove(&nonce);
        // Some calls in doubt open no gate. For a shell's command, the model is told to find out for itself.
        self.has_diverged |= self.doubts.drain().any(|(_, doubt)| doubt.decision.is_some() && doubt.gate.is_none());

        let engine = self.runtime.engine();
        let (fault, records) = (fault?, engine.records(&id).await?);
        Ok(Played {
            report: engine.report(&id).await?,
            history: History::of(&records),
            records,
            writes: self.world.take_writes(),
            fault,
            leftovers: self.leftovers(turn, moves.left),
        })
    }

    async fn start(&mut self, turn: &Turn) -> Result<String, Error> {
        let Plan { runner, subject, case, model, .. } = self.plan;
        self.turns += 1;
        let id = if self.turns == 1 { case.id.clone() } else { format!("{}-{}", case.id, self.turns) };
        let is_conversation = case.turns.len() > 1 && subject.program.info().kind != Kind::Flow;
        let settings = Settings {
            model: model.map(String::from),
            default_model: runner.options.default_model.clone(),
            topic: is_conversation.then(|| "test".into()),
            ..case.settings.clone()
        };
        let request = RunRequest::new(subject.program.clone(), Some(id.clone()), subject.input(turn)?, settings)?;
        // A run's starter may not approve its gates, so this one has no name.
        let starter = Actor { who: Who::Shared("test".into()), ..Actor::trusted("") };
        self.runtime.service(starter).start(request, DrivenBy::AnyWorker).await?;
        Ok(id)
    }

    /// Returns a problem if the script does not fit the run.
    async fn run_to_end(&mut self, id: &str, turn: &Turn, moves: &mut Moves<'_>) -> Result<Option<Problem>, Error> {
        loop {
            self.drive(id).await?;
            if let Some(fault) = self.world.fault() {
                return Ok(Some(Problem::new(&turn.at, fault)));
            }
            let report = self.runtime.engine().report(id).await?;
            if self.settle_doubt(&report).await? {
                continue;
            }
            if report.status.has_ended() || self.has_diverged {
                return Ok(None);
            }
            let next = moves.left.first();
            match self.make_move(&report, moves).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) if error.refusal().is_some() => {
                    return Ok(next.map(|next| Problem::new(&next.at, format!("this is refused: {error}"))));
                }
                Err(error) => return Err(error),
            }
            if next.is_none() && turn.expect.status.value == Status::Waiting && !report.gates.is_empty() {
                return Ok(None);
            }
            let Some(timer) = self.next_timer(id).await? else {
                let message = format!("this fits no open gate; the run waits for {}", describe_waits(&report));
                return Ok(next.map(|next| Problem::new(&next.at, message)));
            };
            moves.timers += 1;
            if moves.timers > MAX_TIMERS {
                return Ok(Some(Problem::new(&turn.at, format!("the run has not ended after {MAX_TIMERS} timers"))));
            }
            self.skip_to(timer);
        }
    }

    /// Until the run ends or can only wait, through a crash if one comes.
    async fn drive(&mut self, id: &str) -> Result<(), Error> {
        loop {
            let foreground = Foreground {
                intent: Intent::Continue,
                waits: false,
                interrupt: CancellationToken::new(),
                observer: None,
            };
            tokio::select! {
                biased;
                () = self.world.await_fault() => return Ok(()),
                () = self.store.crashed() => {}
                driven = self.runtime.drive_here(id, &self.plan.subject.program, None, foreground) => return driven.map(drop),
            }
            self.restart(id).await?;
        }
    }

    /// Takes over from the crashed process, and works out what to decide about each call that the crash has cut off.
    async fn restart(&mut self, id: &str) -> Result<(), Error> {
        self.store.expire_leases();
        self.store = Arc::new(self.store.connect());
        self.runtime = runtime(self.plan.runner, &self.store, &self.clock);
        self.has_crashed = true;
        self.world.note_crash();
        for (call, (effect, seq)) in History::of(&self.runtime.engine().records(id).await?).unanswered {
            self.has_lost_a_reply |= effect.is_model();
            let decision = if effect.purpose.once {
                Some(match self.world.lost_answer(&call, seq) {
                    None => Decision::Approve { args: None },
                    Some(Ok(value)) => Decision::Answer { value: Arc::new(value) },
                    Some(Err(_)) => Decision::Reject { reason: None },
                })
            } else {
                self.world.give_again(&call, seq);
                None
            };
            if effect.purpose.can_be_in_doubt() && (effect.visit.is_some() || effect.role() == Some("undo")) {
                // The step will see a rejection, and not the error that was lost.
                self.has_diverged |= matches!(decision, Some(Decision::Reject { .. }));
                self.doubts.insert(call, Doubt { decision, gate: None });
            }
        }
        self.world.set_in_doubt(!self.doubts.is_empty());
        Ok(())
    }

    /// Returns whether it has decided a gate that the crash has opened.
    async fn settle_doubt(&mut self, report: &Report) -> Result<bool, Error> {
        if !self.has_crashed || self.has_diverged {
            return Ok(false);
        }
        self.world.set_in_doubt(false);
        let run = self.runtime.engine().load(&report.id).await?;
        for gate in &report.gates {
            // A model call that was cut off is charged again.
            self.has_diverged |= gate.kind == GateKind::Budget && self.has_lost_a_reply;
            if gate.kind != GateKind::InDoubt {
                continue;
            }
            let call = run.gate(gate.id).and_then(|gate| gate.effect.as_ref());
            let Some(doubt) = call.and_then(|call| self.doubts.get_mut(call)) else { continue };
            match doubt.decision.clone() {
                Some(decision) if *doubt.gate.get_or_insert(gate.id) == gate.id => {
                    self.decide(report, gate, decision, None).await?;
                    return Ok(true);
                }
                // It was sent again and has failed, which does not say that the first try did.
                _ => self.has_diverged = true,
            }
        }
        Ok(false)
    }

    /// Makes the next move of `gates`. Returns `false` if none is left, or if it cannot be made yet.
    async fn make_move(&self, report: &Report, moves: &mut Moves<'_>) -> Result<bool, Error> {
        let Some((next, rest)) = moves.left.split_first() else { return Ok(false) };
        let id = &report.id;
        match &next.value {
            Move::Decide { decision, by, gate } => {
                let Some(gate) = report.gates.iter().find(|open| matches_gate(gate, open)) else { return Ok(false) };
                self.decide(report, gate, decision.clone(), by.as_deref()).await?;
            }
            Move::Signal { event, value } => {
                // While the run waits for a person, the signal comes early and is kept.
                if !report.gates.iter().any(|gate| gate.kind != GateKind::Event || gate.event.as_ref() == Some(event)) {
                    return Ok(false);
                }
                let signal = Signal { event: event.clone(), value: Arc::new(Value::clone(value)), delivery: None };
                self.service("test").signal(id, signal).await?;
            }
            Move::Cancel => self.service("test").request_cancel(id, false).await?,
            Move::Wait(duration) => {
                let end = *moves.waits_until.get_or_insert(self.runtime.now().plus(*duration));
                match self.next_timer(id).await? {
                    Some(timer) if timer < end => return Ok(false),
                    _ => self.skip_to(end),
                }
                moves.waits_until = None;
            }
        }
        moves.left = rest;
        Ok(true)
    }

    async fn decide(
        &self,
        report: &Report,
        gate: &GateReport,
        decision: Decision,
        by: Option<&str>,
    ) -> Result<(), Error> {
        let by = match (by, &gate.approvers) {
            (Some(by), _) => by.into(),
            (None, Some(Approvers::User)) => report.user.clone(),
            (None, _) => format!("approver-{}", gate.votes.len() + 1),
        };
        self.service(&by).decide(&report.id, GateDecision::new(Some(gate.id), decision)).await
    }

    fn service(&self, name: &str) -> Service {
        self.runtime.service(Actor::trusted(name))
    }

    async fn next_timer(&self, id: &str) -> Result<Option<Timestamp>, Error> {
        Ok(self.runtime.engine().store().summary(id).await?.wake_at)
    }

    fn skip_to(&self, time: Timestamp) {
        self.clock.advance(time.since(self.runtime.now()));
    }

    fn leftovers(&self, turn: &Turn, moves: &[Located<Move>]) -> Vec<Problem> {
        let mut problems = Vec::new();
        // A run may end in the middle of a wait.
        if let Some(unused) = moves.iter().find(|left| !matches!(left.value, Move::Wait(_))) {
            problems.push(Problem::new(&unused.at, "the run ended without waiting for this"));
        }
        if let (Some(replies), Some(first)) = (&turn.replies, self.world.unused_replies().first()) {
            problems.push(Problem::new(&replies.at, format!("the model was never asked for reply {}", first + 1)));
        }
        problems
    }
}

fn runtime(runner: &Runner, store: &Arc<MemoryStore>, clock: &ManualClock) -> Runtime {
    Runtime::new(
        store.clone(),
        runner.host.clone(),
        Options { clock: Some(Arc::new(clock.clone())), ..Options::default() },
    )
}

fn matches_gate(filter: &GateFilter, gate: &GateReport) -> bool {
    let has_text = |text: &String| {
        gate.prompt.contains(text) || gate.arguments.as_ref().is_some_and(|args| args.to_string().contains(text))
    };
    gate.kind != GateKind::Event
        && filter.step.as_ref().is_none_or(|step| names_place(step, &format!("{}{}", gate.path, gate.step)))
        && (filter.tool.is_none() || filter.tool == gate.tool)
        && filter.when.as_ref().is_none_or(has_text)
}

pub(crate) fn describe_waits(report: &Report) -> String {
    report.waiting_for.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}
