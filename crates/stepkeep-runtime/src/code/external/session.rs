//! One attempt at an external step: its effects, the order of their answers, and whether the run may be put away.

use std::collections::{BTreeMap, HashMap};

use futures::future::{BoxFuture, Either, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind};
use stepkeep_engine::Hold;
use tokio::sync::{mpsc, oneshot};

use super::effect::describe_recorded;
use super::{Activity, Answer, Effect, Turn};
use crate::code::{EffectFuture, StepContext, StepOutput};

/// The key, in an effect's part, of the record that the code has cancelled it.
const CANCELLED: &str = "cancelled";

/// Makes the effects that the turns ask for, until one has the step's result and every write has been settled.
pub async fn run(
    cx: StepContext,
    mut turns: mpsc::UnboundedReceiver<Turn>,
    send_answers: impl Fn(Vec<Answer>),
) -> Result<StepOutput, Failure> {
    let mut session = Session::new(cx);
    loop {
        session.tell_driver();
        tokio::select! {
            biased;
            turn = turns.recv() => match turn {
                Some(Turn { result: Some(result), requests, unfit, .. }) => {
                    session.note_unfit(unfit);
                    let (output, changes) = session.finish(requests).await.and(result)?;
                    session.cx.change_state(changes);
                    return Ok(output);
                }
                Some(turn) => session.take_turn(turn),
                None => return Err(Failure::new(FailureKind::Crash, "the step's code has gone without a result")),
            },
            Some(ended) = session.running.next() => session.take_end(ended),
        }
        session.take_ended_effects();
        let answers = session.due_answers();
        if !answers.is_empty() {
            send_answers(answers);
        }
    }
}

struct Session {
    cx: StepContext,
    /// A result up to this position was recorded before the attempt began.
    began_at: u64,
    running: FuturesUnordered<BoxFuture<'static, Ended>>,
    /// For each effect that is running, what cancels it: it is enough to drop this.
    cancels: HashMap<String, oneshot::Sender<()>>,
    /// By their position in the journal, and then their key.
    results: BTreeMap<(u64, String), Result<Data, Failure>>,
    /// The writes in the journal that the code has not asked for again, each in words.
    unclaimed_writes: BTreeMap<String, String>,
    /// New writes, which wait until there are no such writes.
    held_writes: Vec<(String, Effect)>,
    /// Effects that the code asks for, and cancelled when it last ran. Each is in words.
    cancelled_before: HashMap<String, String>,
    /// The last answer was from the journal, so the code may yet ask for more of those.
    awaits_recorded_results: bool,
    answers_sent: u64,
    answers_taken: u64,
    activity: Activity,
    has_had_turn: bool,
    /// The code has been found to differ from the journal, and gets nothing more.
    has_changed: bool,
    holds: (Option<Hold>, Option<Hold>),
}

struct Ended {
    key: String,
    /// `None` if it was cancelled.
    result: Option<Result<Data, Failure>>,
}

/// What the journal has in one effect's part.
#[derive(Default)]
struct Recorded {
    exists: bool,
    is_cancelled: bool,
    /// Something else than the code now asks for, in words.
    other: Option<String>,
}

impl Session {
    fn new(cx: StepContext) -> Self {
        let mut unclaimed_writes = BTreeMap::new();
        cx.engine.read_effects(|key, effect| {
            let is_write = !effect.purpose.effect.is_read() || effect.purpose.kind == EffectKind::Child;
            if is_write && !effect.follows_failure {
                unclaimed_writes.insert(key.to_owned(), describe_recorded(effect));
            }
        });
        Self {
            began_at: cx.engine.position(),
            cx,
            running: FuturesUnordered::new(),
            cancels: HashMap::new(),
            results: BTreeMap::new(),
            unclaimed_writes,
            held_writes: Vec::new(),
            cancelled_before: HashMap::new(),
            awaits_recorded_results: false,
            answers_sent: 0,
            answers_taken: 0,
            activity: Activity::Working,
            has_had_turn: false,
            has_changed: false,
            holds: (None, None),
        }
    }

    /// Whether the code has acted on every answer, and said what came of that.
    fn is_settled(&self) -> bool {
        self.has_had_turn && self.answers_taken == self.answers_sent
    }

    fn tell_driver(&mut self) {
        let is_busy = !self.has_changed && (!self.is_settled() || self.activity == Activity::Working);
        let is_computing = is_busy && (!self.is_settled() || self.running.is_empty());
        let (busy, computing) = &mut self.holds;
        if busy.is_some() != is_busy {
            *busy = is_busy.then(|| self.cx.busy());
        }
        if computing.is_some() != is_computing {
            *computing = is_computing.then(|| self.cx.engine.computing());
        }
    }

    fn take_turn(&mut self, turn: Turn) {
        (self.answers_taken, self.activity, self.has_had_turn) = (turn.answers_taken, turn.activity, true);
        for (key, effect) in turn.requests {
            self.take_request(key, effect);
        }
        for key in turn.cancels {
            self.take_cancel(key);
        }
        self.note_unfit(turn.unfit);
        if self.unclaimed_writes.is_empty() {
            self.start_held_writes();
        }
    }

    fn take_request(&mut self, key: String, effect: Effect) {
        let recorded = self.recorded(&key, &effect);
        if let Some(other) = recorded.other {
            return self.fail_as_changed(&effect, &other);
        }
        if !recorded.exists && effect.may_write() {
            return self.held_writes.push((key, effect));
        }
        let part = format!("{key}/");
        let claimed = self.unclaimed_writes.range(part.clone()..).take_while(|(write, _)| write.starts_with(&part));
        for write in claimed.map(|(write, _)| write.clone()).collect::<Vec<_>>() {
            self.unclaimed_writes.remove(&write);
        }
        // The code does not wait for its own timeout to be answered.
        if recorded.is_cancelled && !matches!(effect, Effect::Deadline(_)) {
            self.cancelled_before.insert(key.clone(), effect.describe());
        }
        self.start(key, effect, recorded.is_cancelled);
    }

    fn note_unfit(&self, keys: Vec<String>) {
        for part in keys.iter().map(|key| self.cx.part(key)) {
            if let Some((_, inner_key)) = last_result(&part) {
                part.make_again_on_retry(&inner_key);
            }
        }
    }

    fn take_cancel(&mut self, key: String) {
        if self.cancels.remove(&key).is_some() || self.cancelled_before.remove(&key).is_some() {
            return;
        }
        if let Some(at) = self.held_writes.iter().position(|(held, _)| *held == key) {
            self.held_writes.remove(at);
            return;
        }
        // It has ended, and the code has not seen that.
        let cx = self.cx.part(&key);
        self.running.push(Box::pin(async move {
            Ended { key, result: stop(&cx, Box::pin(std::future::pending())).await.err().map(Err) }
        }));
    }

    fn recorded(&self, key: &str, effect: &Effect) -> Recorded {
        let mut recorded = Recorded::default();
        self.cx.part(key).engine.read_effects(|inner_key, found| {
            recorded.exists = true;
            if inner_key == CANCELLED {
                recorded.is_cancelled = true;
            } else if recorded.other.is_none() && inner_key.split('/').next() != Some(&effect.key_in(key)) {
                recorded.other = Some(describe_recorded(found));
            }
        });
        recorded
    }

    fn start_held_writes(&mut self) {
        for (key, effect) in std::mem::take(&mut self.held_writes) {
            self.start(key, effect, false);
        }
    }

    fn start(&mut self, key: String, effect: Effect, is_cancelled: bool) {
        if self.has_changed {
            return;
        }
        let (cx, branch) = self.cx.part(&key).branch();
        let waiting = self.cx.waiting_for(branch.id());
        let (cancel, cancelled) = oneshot::channel();
        let inner_key = effect.key_in(&key);
        let is_deadline = matches!(effect, Effect::Deadline(_));
        let mut work = effect.make(&cx, &inner_key);
        if !is_cancelled {
            self.cancels.insert(key.clone(), cancel);
        }
        let effect = branch.scope(async move {
            let result = match is_cancelled {
                true => None,
                false => match select(&mut work, cancelled).await {
                    Either::Left((result, _)) => Some(result),
                    Either::Right(_) => None,
                },
            };
            // If the step fails, its next attempt has the full time again.
            if is_deadline {
                cx.make_again_on_retry(&inner_key);
            }
            match result {
                Some(result) => Ended { key, result: Some(result) },
                None => Ended { key, result: stop(&cx, work).await.err().map(Err) },
            }
        });
        self.running.push(Box::pin(async move {
            let ended = effect.await;
            drop((waiting, branch));
            ended
        }));
    }

    fn take_ended_effects(&mut self) {
        while let Some(Some(ended)) = self.running.next().now_or_never() {
            self.take_end(ended);
        }
    }

    fn take_end(&mut self, Ended { key, result }: Ended) {
        self.cancels.remove(&key);
        match result {
            Some(Err(failure)) if failure.kind == FailureKind::Changed => self.fail(failure),
            Some(result) => {
                let position = last_result(&self.cx.part(&key)).map_or(0, |(position, _)| position);
                self.results.insert((position, key), result);
            }
            None => {}
        }
    }

    fn due_answers(&mut self) -> Vec<Answer> {
        if self.has_changed {
            return Vec::new();
        }
        if self.is_settled() && self.results.is_empty() && self.activity != Activity::Working {
            self.resolve_standstill();
        }
        // What the code does with a recorded result may lead to one that was recorded before the next.
        let is_recorded = self.results.first_key_value().is_some_and(|((position, _), _)| *position <= self.began_at);
        let count = match (is_recorded, self.is_settled()) {
            (true, true) => 1,
            (true, false) => 0,
            (false, false) if self.awaits_recorded_results => 0,
            (false, _) => self.results.len(),
        };
        if count > 0 {
            self.awaits_recorded_results = is_recorded;
        }
        self.answers_sent += count as u64;
        let due = std::iter::from_fn(|| self.results.pop_first()).take(count);
        due.map(|((_, key), result)| Answer { key, result }).collect()
    }

    /// The code can go no further by itself, so it will not ask for the rest of what the journal holds.
    fn resolve_standstill(&mut self) {
        if !self.held_writes.is_empty() {
            // With a lock, another branch may simply have come first this time. Only a repeat is then refused.
            let may_differ = self.activity == Activity::Queuing;
            let conflict = self.held_writes.iter().enumerate().find_map(|(at, (_, effect))| {
                let asked = effect.describe();
                let recorded = self.unclaimed_writes.values().find(|recorded| !may_differ || **recorded == asked)?;
                Some((at, recorded.clone()))
            });
            match conflict {
                Some((at, recorded)) => {
                    let (_, effect) = self.held_writes.swap_remove(at);
                    self.fail_as_changed(&effect, &recorded);
                }
                None => self.start_held_writes(),
            }
        } else if self.running.is_empty() {
            for (key, effect) in self.cancelled_before.drain() {
                let message = format!("it now waits for {effect}, which it cancelled when it last ran");
                self.results.insert((u64::MAX, key), Err(Failure::new(FailureKind::Fail, message)));
            }
        }
    }

    fn fail_as_changed(&mut self, asked: &Effect, recorded: &str) {
        let message = format!(
            "step `{}` now asks for {}, where its journal has {recorded}{}; \
             restore the code and variables that the run began with, then resume it",
            self.cx.engine.step(),
            asked.describe(),
            if asked.describe() == recorded { " in another branch" } else { "" },
        );
        self.fail(Failure::new(FailureKind::Changed, message));
    }

    /// The code is not told, or it could catch the failure and go on. The driver ends the visit.
    fn fail(&mut self, failure: Failure) {
        if !std::mem::replace(&mut self.has_changed, true) {
            self.cx.engine.fail(failure);
        }
    }

    /// Cancels all that is running. Of the last requests, only those in the journal count: one may be in doubt.
    async fn finish(&mut self, last_requests: Vec<(String, Effect)>) -> Result<(), Failure> {
        for (key, effect) in last_requests {
            let recorded = self.recorded(&key, &effect);
            if recorded.exists && recorded.other.is_none() {
                self.start(key, effect, recorded.is_cancelled);
            }
        }
        self.holds = (None, None);
        self.cancels.clear();
        while let Some(ended) = self.running.next().await {
            if let Some(Err(failure)) = ended.result
                && failure.kind == FailureKind::Changed
            {
                return Err(failure);
            }
        }
        Ok(())
    }
}

/// The position and the key of the last result that the journal has in an effect's part.
fn last_result(part: &StepContext) -> Option<(u64, String)> {
    let mut last = None;
    part.engine.read_effects(|key, effect| last = last.take().max(effect.ended.map(|at| (at, key.to_owned()))));
    last
}

/// Withdraws an effect's gates and timers, and waits for any write that is under way to be settled.
async fn stop(cx: &StepContext, work: EffectFuture) -> Result<(), Failure> {
    cx.engine.stop_part(CANCELLED).await?;
    cx.make_again_on_retry(CANCELLED);
    cx.engine.until_stopped(work).await;
    let mut writes = Vec::new();
    cx.engine.read_effects(|_, effect| {
        if effect.wrote {
            writes.push(describe_recorded(effect));
        }
    });
    for write in writes {
        cx.engine.warn(format!("step `{}` stopped waiting for {write}, which took effect", cx.engine.step()));
    }
    Ok(())
}
