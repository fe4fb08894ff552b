//! The rules of scheduling, written out naively, to hold the engine against.
//!
//! It is told only in which order visits began and ended. What each does, what that sets off and how
//! the run ends, it works out by itself.

use std::collections::{BTreeMap, BTreeSet};

/// Once this many visits have finished, none sets off another by its route.
pub(crate) const LENGTH: usize = 25;

/// A step is its own label. These two follow the steps.
pub(crate) const LABELS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Listen {
    Never,
    Any(Vec<usize>),
    All(Vec<usize>),
    Settled(Vec<usize>),
    First(Vec<usize>),
    /// `state.k` turning odd, below 6.
    State,
}

#[derive(Clone, Debug)]
pub(crate) enum Exit {
    Goto(Vec<usize>),
    Emit(Vec<usize>),
    Halt,
    Fail,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) start: bool,
    pub(crate) listen: Listen,
    /// Taken when the output is 1.
    pub(crate) exit: Option<Exit>,
    pub(crate) on_error: Option<usize>,
    pub(crate) may_fail: bool,
    pub(crate) adds: bool,
}

/// The output of a visit that began after `finished` others, or `None` if it fails.
pub(crate) fn result(seed: u64, steps: &[Step], step: usize, finished: usize) -> Option<u64> {
    let mut chance = fastrand::Rng::with_seed(seed << 20 | (step as u64) << 10 | finished as u64);
    Some(chance.u64(..2)).filter(|_| !(steps[step].may_fail && finished <= LENGTH && chance.u8(..3) == 0))
}

/// Pairs of a `first` join and a step that this branch is too late for.
type Late = BTreeSet<(usize, usize)>;

#[derive(Debug)]
struct Work {
    step: usize,
    late: Late,
    /// Its id, and how many visits had finished when it began.
    begun: Option<(u64, usize)>,
    has_lost: bool,
}

pub(crate) struct Reference<'a> {
    seed: u64,
    steps: &'a [Step],
    work: Vec<Work>,
    heard: BTreeMap<usize, (BTreeSet<usize>, Late)>,
    pub(crate) log: Vec<usize>,
    k: u64,
    stopped: Option<&'static str>,
}

impl<'a> Reference<'a> {
    pub(crate) fn new(seed: u64, steps: &'a [Step]) -> Self {
        let mut reference =
            Self { seed, steps, work: Vec::new(), heard: BTreeMap::new(), log: Vec::new(), k: 0, stopped: None };
        (0..steps.len()).filter(|&step| steps[step].start).for_each(|step| reference.trigger(step, &Late::new()));
        reference
    }

    pub(crate) fn begin(&mut self, visit: u64, step: usize) {
        assert_eq!(self.stopped, None, "s{step} began after the stop");
        let due = self.work.iter_mut().find(|work| work.step == step && work.begun.is_none());
        due.unwrap_or_else(|| panic!("s{step} began, and nothing had set it off")).begun =
            Some((visit, self.log.len()));
    }

    /// Returns how the visit should have ended.
    pub(crate) fn end(&mut self, visit: u64) -> &'static str {
        let work =
            self.work.remove(self.work.iter().position(|work| work.begun.is_some_and(|(id, _)| id == visit)).unwrap());
        let how = match result(self.seed, self.steps, work.step, work.begun.unwrap().1) {
            _ if work.has_lost => "withdrawn",
            Some(output) => self.finish(&work, output),
            None => self.fail(&work),
        };
        self.settle();
        how
    }

    /// `completed`, or the kind of the run's error.
    pub(crate) fn ending(&self) -> &'static str {
        self.stopped.unwrap_or_else(|| {
            assert!(self.work.is_empty(), "the run ended with work left: {:?}", self.work);
            if self.heard.is_empty() { "completed" } else { "join" }
        })
    }

    fn finish(&mut self, work: &Work, output: u64) -> &'static str {
        let step = &self.steps[work.step];
        self.log.push(work.step);
        self.k += u64::from(step.adds);
        let exit = step.exit.clone().filter(|_| output == 1).unwrap_or(Exit::Emit(vec![work.step]));
        let exit = if self.log.len() > LENGTH { Exit::Emit(Vec::new()) } else { exit };
        if let Exit::Goto(targets) = &exit {
            targets.iter().for_each(|&target| self.trigger(target, &work.late));
        }
        if step.adds && self.k % 2 == 1 && self.k < 6 {
            self.all()
                .filter(|&at| self.steps[at].listen == Listen::State)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|at| self.trigger(at, &work.late));
        }
        match exit {
            Exit::Emit(labels) => self.emit(work, &labels),
            Exit::Halt => self.stopped = Some("completed"),
            Exit::Fail => self.stopped = Some("fail"),
            Exit::Goto(_) => {}
        }
        "finished"
    }

    fn fail(&mut self, work: &Work) -> &'static str {
        let Some(rescue) = self.steps[work.step].on_error else {
            self.stopped.get_or_insert("tool");
            return "failed";
        };
        self.trigger(rescue, &work.late);
        for join in self
            .all()
            .filter(|&join| matches!(&self.steps[join].listen, Listen::Settled(labels) if labels.contains(&work.step)))
            .collect::<Vec<_>>()
        {
            self.hear(join, work.step, &work.late);
        }
        "failed"
    }

    fn emit(&mut self, work: &Work, labels: &[usize]) {
        let mut won = Vec::new();
        for (&label, at) in
            labels.iter().flat_map(|label| (0..self.steps.len()).map(move |at| (label, at))).collect::<Vec<_>>()
        {
            match &self.steps[at].listen {
                _ if !self.labels(at).contains(&label) => {}
                Listen::All(wanted) if self.hear(at, label, &work.late) == wanted.len() => self.fire(at),
                Listen::Settled(_) => drop(self.hear(at, label, &work.late)),
                Listen::Any(_) => self.trigger(at, &work.late),
                Listen::First(_) if !won.contains(&at) => {
                    won.push(at);
                    self.trigger(at, &work.late);
                }
                _ => {}
            }
        }
        for join in won {
            let is_rival = |&at: &usize| {
                at != work.step && at != join && self.emits(at).iter().any(|label| self.labels(join).contains(label))
            };
            let rivals: BTreeSet<_> = self.all().filter(is_rival).collect();
            let too_late = |from: usize| {
                let ahead = self.ahead(&[from], Some(join), false);
                rivals
                    .intersection(&ahead)
                    .filter(|_| !ahead.contains(&work.step))
                    .map(|&rival| (join, rival))
                    .collect::<Late>()
            };
            let too_late: Vec<_> = self.all().map(too_late).collect();
            self.work.retain(|other| other.begun.is_some() || !rivals.contains(&other.step));
            self.heard.retain(|at, _| !rivals.contains(at));
            self.heard.iter_mut().for_each(|(at, (_, late))| late.extend(&too_late[*at]));
            for other in &mut self.work {
                other.has_lost |= rivals.contains(&other.step);
                other.late.extend(&too_late[other.step]);
            }
        }
    }

    fn settle(&mut self) {
        let waiting: Vec<_> = self.heard.keys().copied().filter(|&join| self.is_settled(join)).collect();
        for &join in &waiting {
            if !self.may_hear_more(join) {
                self.fire(join);
            }
        }
    }

    fn may_hear_more(&self, join: usize) -> bool {
        let mut sources: Vec<_> = self
            .work
            .iter()
            .map(|work| work.step)
            .chain(self.heard.keys().copied().filter(|&at| self.is_settled(at)))
            .collect();
        // A half-met `all` that nothing can complete holds it back for good.
        let completed = self.ahead(&sources, None, true);
        sources.extend(self.heard.keys().filter(|at| !completed.contains(at)));
        let can_send = |at: usize| {
            self.emits(at)
                .into_iter()
                .chain(self.steps[at].on_error.map(|_| at))
                .any(|label| self.labels(join).contains(&label))
        };
        self.ahead(&sources, Some(join), true).into_iter().any(can_send)
    }

    /// The steps that `sources` can lead to, found by adding until nothing changes.
    fn ahead(&self, sources: &[usize], except: Option<usize>, needs_all: bool) -> BTreeSet<usize> {
        let mut found: BTreeSet<_> = sources.iter().copied().filter(|&at| Some(at) != except).collect();
        loop {
            let comes = |label: &usize| found.iter().any(|&from| self.emits(from).contains(label));
            let has_come =
                |at: usize, label: &usize| self.heard.get(&at).is_some_and(|(heard, _)| heard.contains(label));
            let is_heard = |at: usize| match &self.steps[at].listen {
                Listen::State => found.iter().any(|&from| self.steps[from].adds),
                Listen::All(labels) if needs_all && !labels.iter().all(|label| comes(label) || has_come(at, label)) => {
                    false
                }
                _ => self.labels(at).iter().any(comes),
            };
            let goes_to = |from: &Step, at| {
                from.on_error == Some(at) || matches!(&from.exit, Some(Exit::Goto(steps)) if steps.contains(&at))
            };
            let is_next = |at| is_heard(at) || found.iter().any(|&from| goes_to(&self.steps[from], at));
            let Some(next) = self.all().find(|&at| Some(at) != except && !found.contains(&at) && is_next(at)) else {
                return found;
            };
            found.insert(next);
        }
    }

    fn trigger(&mut self, step: usize, late: &Late) {
        if late.iter().all(|(_, rival)| *rival != step) {
            self.work.push(Work {
                step,
                late: late.iter().copied().filter(|(join, _)| *join != step).collect(),
                begun: None,
                has_lost: false,
            });
        }
    }

    /// Returns how many labels the join has heard.
    fn hear(&mut self, join: usize, label: usize, late: &Late) -> usize {
        let (heard, merged) = self.heard.entry(join).or_default();
        merged.extend(late);
        heard.insert(label);
        heard.len()
    }

    fn fire(&mut self, join: usize) {
        let (_, late) = self.heard.remove(&join).unwrap();
        self.trigger(join, &late);
    }

    fn all(&self) -> std::ops::Range<usize> {
        0..self.steps.len()
    }

    fn is_settled(&self, step: usize) -> bool {
        matches!(self.steps[step].listen, Listen::Settled(_))
    }

    fn labels(&self, step: usize) -> &'a [usize] {
        match &self.steps[step].listen {
            Listen::Any(labels) | Listen::All(labels) | Listen::Settled(labels) | Listen::First(labels) => labels,
            Listen::Never | Listen::State => &[],
        }
    }

    fn emits(&self, step: usize) -> Vec<usize> {
        let routed = if let Some(Exit::Emit(labels)) = &self.steps[step].exit { labels.as_slice() } else { &[] };
        [routed, &[step]].concat()
    }
}
