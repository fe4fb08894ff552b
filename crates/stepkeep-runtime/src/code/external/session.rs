//! One attempt at an external step: the order of its answers, and whether the run may be put away.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use stepkeep_core::{Data, Failure, FailureKind};
use stepkeep_engine::Hold;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::earlier::{Earlier, Slot};
use super::running::{Ended, Running};
use super::{Answer, Effect, End, Update};
use crate::code::{StepContext, StepOutput};

/// How long results and new writes wait for code that is at work to come to a request that the journal has. It may
/// never come there, and never stop working either, as with a heartbeat.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes the effects that the updates ask for, until one ends the step and every write has been settled.
pub async fn run(
    cx: StepContext,
    mut updates: mpsc::UnboundedReceiver<Update>,
    send_answers: impl Fn(Vec<Answer>),
) -> Result<StepOutput, Failure> {
    let mut session = Session::new(cx);
    loop {
        session.update_holds();
        let catch_up_by = session.catch_up_by;
        tokio::select! {
            biased;
            update = updates.recv() => match update {
                Some(mut update) => match update.end.take() {
                    Some(end) => return session.finish(update, end).await,
                    None => session.take_update(update),
                },
                None => return Err(Failure::new(FailureKind::Crash, "the step's code has gone without a result")),
            },
            Some(ended) = session.running.next_end() => session.take_end(ended),
            () = async { sleep_until(catch_up_by.unwrap_or_else(Instant::now)).await }, if catch_up_by.is_some() => {
                session.earlier.stop_expecting();
                session.decide_held_writes();
            }
        }
        while let Some(ended) = session.running.ready_end() {
            session.take_end(ended);
        }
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
    earlier: Earlier,
    running: Running,
    /// For each key whose effect lies in a part of another name, that name.
    moved: HashMap<String, String>,
    /// By their position in the journal, and then their key.
    results: BTreeMap<(u64, String), Result<Data, Failure>>,
    /// New writes, which wait until the code has asked again for those in the journal.
    held_writes: Vec<(String, Slot, Effect)>,
    /// Effects that the code asks for, and cancelled when it last ran. Each is in words.
    cancelled_before: HashMap<String, String>,
    /// Set while a result or a write waits for the code to catch up with the journal.
    catch_up_by: Option<Instant>,
    code: Code,
    /// The code has been found to differ from the journal, and gets nothing more.
    has_changed: bool,
    /// Held while the code is not idle.
    busy: Option<Hold>,
    computing: Option<Hold>,
}

/// What is known of the code.
#[derive(Default)]
struct Code {
    has_sent_whole_update: bool,
    answers_sent: u64,
    answers_taken: u64,
    /// Its last answer was from the journal, so it may yet ask for more of those.
    is_rereading: bool,
    is_working: bool,
    active_branches: HashSet<String>,
}

impl Code {
    /// Whether it has acted on every answer, and said what came of that.
    fn is_settled(&self) -> bool {
        self.has_sent_whole_update && self.answers_taken == self.answers_sent
    }

    /// Whether it can do nothing more until it gets an answer.
    fn is_idle(&self) -> bool {
        self.is_settled() && !self.is_working
    }
}

impl Session {
    fn new(cx: StepContext) -> Self {
        Self {
            began_at: cx.engine.position(),
            earlier: Earlier::read(&cx.engine),
            cx,
            running: Running::default(),
            moved: HashMap::new(),
            results: BTreeMap::new(),
            held_writes: Vec::new(),
            cancelled_before: HashMap::new(),
            catch_up_by: None,
            code: Code::default(),
            has_changed: false,
            busy: None,
            computing: None,
        }
    }

    /// Tells the driver whether the code is a reason to keep the run in memory.
    fn update_holds(&mut self) {
        let is_busy = !self.has_changed && !self.code.is_idle();
        let is_computing = is_busy && (!self.code.is_settled() || self.running.is_empty());
        if self.busy.is_some() != is_busy {
            self.busy = is_busy.then(|| self.cx.busy());
        }
        if self.computing.is_some() != is_computing {
            self.computing = is_computing.then(|| self.cx.engine.computing());
        }
    }

    fn take_update(&mut self, update: Update) {
        let code = &mut self.code;
        code.has_sent_whole_update = !update.is_partial;
        if code.has_sent_whole_update {
            code.answers_taken = update.answers_taken;
            code.is_working = update.is_working;
        }
        for (path, is_active) in update.active_branches {
            if is_active {
                code.active_branches.insert(path);
            } else {
                code.active_branches.remove(&path);
            }
        }
        for (key, effect) in update.requests {
            self.take_request(key, effect);
        }
        for key in update.cancels {
            if self.cancelled_before.remove(&key).is_none() {
                self.held_writes.retain(|(held, ..)| *held != key);
                let part = self.part_of(&key);
                self.running.cancel(key, part);
            }
        }
        self.note_unfit(&update.unfit);
        if !self.earlier.expects_writes() {
            self.start_held_writes();
        }
    }

    fn take_request(&mut self, key: String, effect: Effect) {
        let slot = match self.earlier.claim(&self.cx.engine, &key, &effect) {
            Ok(slot) => slot,
            Err(recorded) => return self.fail_as_changed(&effect, &recorded),
        };
        if slot.part != key {
            self.moved.insert(key.clone(), slot.part.clone());
        }
        if slot.is_new && effect.may_write() {
            self.held_writes.push((key, slot, effect));
            return;
        }
        if !slot.is_new {
            self.catch_up_by = None;
        }
        // The code does not wait for its own timeout to be answered.
        if slot.is_cancelled && !matches!(effect, Effect::Deadline(_)) {
            self.cancelled_before.insert(key.clone(), effect.describe());
        }
        if !self.has_changed {
            self.running.start(&self.cx, key, slot, effect);
        }
    }

    fn start_held_writes(&mut self) {
        for (key, slot, effect) in std::mem::take(&mut self.held_writes) {
            if !self.has_changed {
                self.running.start(&self.cx, key, slot, effect);
            }
        }
    }

    fn part_of(&self, key: &str) -> StepContext {
        self.cx.part(self.moved.get(key).map_or(key, String::as_str))
    }

    fn note_unfit(&self, keys: &[String]) {
        for part in keys.iter().map(|key| self.part_of(key)) {
            if let Some((_, inner_key)) = last_result(&part) {
                part.make_again_on_retry(&inner_key);
            }
        }
    }

    fn take_end(&mut self, Ended { key, result }: Ended) {
        match result {
            Some(Err(failure)) if failure.kind == FailureKind::Changed => self.fail(failure),
            Some(result) => {
                let position = last_result(&self.part_of(&key)).map_or(0, |(position, _)| position);
                self.results.insert((position, key), result);
            }
            None => {}
        }
    }

    fn due_answers(&mut self) -> Vec<Answer> {
        if self.code.is_idle() && self.results.is_empty() {
            self.decide_held_writes();
            self.fail_effects_cancelled_before();
        }
        let first = self.results.first_key_value().map(|((position, _), _)| *position);
        let is_early = first.is_some_and(|first| self.earlier.expects_request_before(first)) && !self.code.is_idle();
        let is_held_up = !self.has_changed && (is_early || !self.held_writes.is_empty());
        if is_held_up {
            self.catch_up_by.get_or_insert_with(|| Instant::now() + CATCH_UP_TIMEOUT);
        } else {
            self.catch_up_by = None;
        }
        let Some(first) = first else { return Vec::new() };

        // What the code does with a recorded result may lead to one that was recorded before the next.
        let is_recorded = first <= self.began_at;
        if self.has_changed || is_early || (!self.code.is_settled() && (is_recorded || self.code.is_rereading)) {
            return Vec::new();
        }
        let count = if is_recorded { 1 } else { self.results.len() };
        self.code.is_rereading = is_recorded;
        self.code.answers_sent += count as u64;
        let due = std::iter::from_fn(|| self.results.pop_first()).take(count);
        due.map(|((_, key), result)| Answer { key, result }).collect()
    }

    /// For when the code has come as far as it will, and has not asked for every write in the journal.
    fn decide_held_writes(&mut self) {
        let conflict = self.held_writes.iter().enumerate().find_map(|(at, (_, _, effect))| {
            let is_active = |path: &str| self.code.active_branches.contains(path);
            Some((at, self.earlier.conflict(&effect.identity(&self.cx.engine), is_active)?.to_owned()))
        });
        match conflict {
            Some((at, recorded)) => {
                let (_, _, effect) = self.held_writes.swap_remove(at);
                self.fail_as_changed(&effect, &recorded);
            }
            None => self.start_held_writes(),
        }
    }

    /// With nothing else under way, the code would wait for them for ever.
    fn fail_effects_cancelled_before(&mut self) {
        if self.running.is_empty() {
            for (key, effect) in self.cancelled_before.drain() {
                let message = format!("it now waits for {effect}, which it cancelled when it last ran");
                self.results.insert((u64::MAX, key), Err(Failure::new(FailureKind::Fail, message)));
            }
        }
    }

    fn fail_as_changed(&mut self, asked: &Effect, recorded: &str) {
        let asked = asked.describe();
        let message = format!(
            "step `{}` now asks for {asked}, where its journal has {recorded}{}; \
             restore the code and variables that the run began with, or `upgrade` it, and then resume it",
            self.cx.engine.step(),
            if asked == recorded { " in another place" } else { "" },
        );
        self.fail(Failure::new(FailureKind::Changed, message));
    }

    /// The code is not told, or it could catch the failure and go on. The driver ends the visit.
    fn fail(&mut self, failure: Failure) {
        if !self.has_changed {
            self.has_changed = true;
            self.cx.engine.fail(failure);
        }
    }

    /// Cancels all that is running. Of the last requests, only those in the journal count: one may be in doubt.
    async fn finish(mut self, last_update: Update, end: End) -> Result<StepOutput, Failure> {
        self.note_unfit(&last_update.unfit);
        for (key, effect) in last_update.requests {
            if let Ok(slot @ Slot { is_new: false, .. }) = self.earlier.claim(&self.cx.engine, &key, &effect) {
                self.running.start(&self.cx, key, slot, effect);
            }
        }
        (self.busy, self.computing) = (None, None);
        self.running.cancel_all();
        while let Some(ended) = self.running.next_end().await {
            self.take_end(ended);
        }
        match end {
            End::Returned(output, changes) => {
                self.cx.change_state(changes);
                Ok(output)
            }
            End::Raised(failure, raised) => {
                self.keep_what_was_acted_on(&raised);
                Err(failure)
            }
        }
    }

    /// The next attempt does not repeat an effect that failed, timed out or was cancelled, if the code has handled that
    /// and has written since. Otherwise a card payment could be tried again after its fallback, a transfer, was made.
    fn keep_what_was_acted_on(&self, raised: &[String]) {
        let (mut last_write, mut ends) = (0, HashMap::new());
        self.cx.engine.read_effects(|key, effect| {
            if effect.wrote {
                last_write = last_write.max(effect.seq);
            }
            if let Some(position) = effect.ended {
                ends.insert(key.to_owned(), position);
            }
        });
        let raised_at = raised.iter().filter_map(|key| Some(last_result(&self.part_of(key))?.0));
        let again_from = raised_at.fold(last_write, u64::min);
        self.cx.retain_causes(|key| ends.get(key).is_none_or(|position| *position >= again_from));
    }
}

/// The position and the key of the last result that the journal has in an effect's part.
fn last_result(part: &StepContext) -> Option<(u64, String)> {
    let mut last = None;
    part.engine.read_effects(|key, effect| last = last.take().max(effect.ended.map(|at| (at, key.to_owned()))));
    last
}
