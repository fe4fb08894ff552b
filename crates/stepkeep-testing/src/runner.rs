//! Running the cases of several suites side by side, and summing up each one's trials.

use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, stream};
use stepkeep_agent::Host;
use stepkeep_core::Settings;
use stepkeep_engine::{Clock, SystemClock};
use stepkeep_manifest::test::Case;
use stepkeep_runtime::Error;
use stepkeep_store::MemoryStore;

use crate::crashes::crash_at_each_commit;
use crate::expect::{cost_usd, problems};
use crate::judge::judge;
use crate::report::{CaseReport, FailedTrial, Problem, Verdict};
use crate::trial::{Plan, Played, Trial};
use crate::{Suite, Worlds};

pub struct Options {
    /// Only the cases whose name has this text.
    pub only: Option<String>,
    /// These two replace what the files say.
    pub models: Vec<String>,
    pub repeat: Option<u32>,
    pub crashes: bool,
    /// How many trials run at once.
    pub jobs: usize,
    pub default_model: Option<String>,
}

pub struct Runner {
    pub host: Arc<Host>,
    pub worlds: Arc<Worlds>,
    pub options: Options,
    pub suites: Vec<Suite>,
}

/// Counts of trials.
#[derive(Clone, Copy)]
pub struct Progress {
    pub done: usize,
    pub failed: usize,
    pub total: usize,
}

/// One case on one model.
#[derive(Clone)]
struct Row {
    suite: usize,
    case: usize,
    model: Option<String>,
    trials: u32,
}

/// What has come of one trial.
struct Outcome {
    verdict: Verdict,
    failure: Option<FailedTrial>,
    scores: Vec<f64>,
    cost_usd: Option<f64>,
    judge_cost_usd: Option<f64>,
    seconds: f64,
    crashes: Option<u32>,
    fails_after_crash: bool,
    has_called_a_model: bool,
}

impl Runner {
    pub fn has_cases(&self) -> bool {
        !self.rows().is_empty()
    }

    /// A real model that cannot be called would fail every trial, and say nothing of the agent.
    pub fn check_models(&self) -> Result<(), Error> {
        let mut missing = std::collections::BTreeSet::new();
        let mut check =
            |models: &[&str]| missing.extend(self.host.models.check(models).err().map(|error| error.to_string()));
        for row in self.rows() {
            let (suite, case) = self.case_of(&row);
            if is_eval(case) {
                let settings = Settings {
                    model: row.model,
                    default_model: self.options.default_model.clone(),
                    ..Settings::default()
                };
                check(settings.model.as_deref().as_slice());
                for agent in suite.subject.program.agents() {
                    check(&agent.models_for(&settings).1);
                }
            }
            if case.turns.iter().any(|turn| turn.expect.rubric.is_some()) {
                // The built-in model is too small to grade anything.
                let unnamed = || format!("a `judge` in {}, for its `rubric`", suite.test.name);
                check(&[self.judge_of(suite).ok_or_else(|| Error::MissingRequirements(vec![unnamed()]))?]);
            }
        }
        if missing.is_empty() { Ok(()) } else { Err(Error::MissingRequirements(missing.into_iter().collect())) }
    }

    /// The reports are in the order of the files.
    pub async fn run(self: Arc<Self>, mut on_progress: impl FnMut(Progress)) -> Vec<CaseReport> {
        let rows = self.rows();
        let trials: Vec<_> =
            rows.iter().enumerate().flat_map(|(at, row)| (0..row.trials).map(move |number| (at, number))).collect();
        let mut progress = Progress { done: 0, failed: 0, total: trials.len() };
        let spawn = |(at, number): (usize, u32)| {
            let (runner, row) = (self.clone(), rows[at].clone());
            let task = tokio::spawn(async move { runner.trial(&row, number == 0).await });
            async move { (at, task.await) }
        };
        let mut running = stream::iter(trials).map(spawn).buffer_unordered(self.options.jobs);
        let mut outcomes: Vec<Vec<Outcome>> = rows.iter().map(|_| Vec::new()).collect();
        while let Some((at, ended)) = running.next().await {
            let outcome = ended.unwrap_or_else(|_| Err(Error::Panicked(self.case_of(&rows[at]).1.id.clone())));
            let outcome = outcome.unwrap_or_else(|error| {
                let problem = Problem::new(&self.case_of(&rows[at]).1.at, format!("the case cannot be run: {error}"));
                Outcome::new().failed(Verdict::Failed, vec![problem], Vec::new())
            });
            progress.done += 1;
            progress.failed += usize::from(outcome.verdict != Verdict::Passed);
            on_progress(progress);
            outcomes[at].push(outcome);
        }
        rows.iter().zip(outcomes).map(|(row, outcomes)| self.summarize(row, outcomes)).collect()
    }

    fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (suite_at, suite) in self.suites.iter().enumerate() {
            let models = if self.options.models.is_empty() { &suite.test.models } else { &self.options.models };
            for (case_at, case) in suite.test.cases.iter().enumerate() {
                if self.options.only.as_ref().is_some_and(|text| !case.name.contains(text)) {
                    continue;
                }
                let row = Row {
                    suite: suite_at,
                    case: case_at,
                    model: None,
                    trials: self.options.repeat.unwrap_or(case.repeat),
                };
                if is_eval(case) && !models.is_empty() {
                    rows.extend(models.iter().map(|model| Row { model: Some(model.clone()), ..row.clone() }));
                } else {
                    rows.push(row);
                }
            }
        }
        rows
    }

    fn case_of(&self, row: &Row) -> (&Suite, &Case) {
        let suite = &self.suites[row.suite];
        (suite, &suite.test.cases[row.case])
    }

    fn judge_of<'a>(&'a self, suite: &'a Suite) -> Option<&'a str> {
        suite.test.judge.as_deref().or(self.options.default_model.as_deref())
    }

    /// Only a case's first trial is crashed.
    async fn trial(&self, row: &Row, is_first: bool) -> Result<Outcome, Error> {
        let (suite, case) = self.case_of(row);
        let start = case.now.unwrap_or_else(|| SystemClock.now());
        let plan = Plan { runner: self, subject: &suite.subject, case, model: row.model.as_deref(), start };
        let mut trial = Trial::new(plan, case.tools.clone(), MemoryStore::default());
        let (mut outcome, mut turns) = (Outcome::new(), Vec::<Played>::new());
        for turn in &case.turns {
            let began = Instant::now();
            let mut played = trial.play(turn, turn.replies.as_ref().map(|replies| &*replies.value)).await?;
            outcome.seconds += began.elapsed().as_secs_f64();
            outcome.cost_usd = sum(outcome.cost_usd, cost_usd(&played.report));
            outcome.has_called_a_model |= turn.replies.is_none() && played.report.usage.model_calls > 0;
            let mut found = Vec::from_iter(played.fault.take());
            if found.is_empty() {
                found = problems(&turn.expect, &played.report, &played.history, &suite.subject.names);
                found.append(&mut played.leftovers);
            }
            if !found.is_empty() {
                return Ok(outcome.failed(Verdict::Failed, found, played.records));
            }
            turns.push(played);

            let Some(rubric) = &turn.expect.rubric else { continue };
            let judgement = judge(self, self.judge_of(suite), &rubric.value.text, &turns).await?;
            outcome.judge_cost_usd = sum(outcome.judge_cost_usd, judgement.cost_usd);
            outcome.scores.extend(judgement.score.iter().map(|(score, _)| score));
            let (verdict, message) = match judgement.score {
                Ok((score, _)) if score >= rubric.value.min_score => continue,
                Ok((score, reason)) => (
                    Verdict::Failed,
                    format!("the judge gives {score}, and {} is needed: {reason}", rubric.value.min_score),
                ),
                Err(why) => (Verdict::Unjudged, format!("the judge gave no score: {why}")),
            };
            let records = turns.pop().map(|last| last.records).unwrap_or_default();
            return Ok(outcome.failed(verdict, vec![Problem::new(&rubric.at, message)], records));
        }
        if self.options.crashes && is_first {
            let crashes = crash_at_each_commit(plan, &turns).await?;
            outcome.crashes = Some(crashes.count);
            if let Some(FailedTrial { problems, records }) = crashes.failure {
                outcome.fails_after_crash = true;
                return Ok(outcome.failed(Verdict::Failed, problems, records));
            }
        }
        Ok(outcome)
    }

    fn summarize(&self, row: &Row, mut outcomes: Vec<Outcome>) -> CaseReport {
        let (suite, case) = self.case_of(row);
        let count = |verdict| outcomes.iter().filter(|outcome| outcome.verdict == verdict).count() as u32;
        let (passed, failed, unjudged) = (count(Verdict::Passed), count(Verdict::Failed), count(Verdict::Unjudged));
        let trials = f64::from(row.trials);
        let is_enough = |passes: u32| f64::from(passes) / trials >= case.pass_rate;
        let status = if outcomes.iter().any(|outcome| outcome.fails_after_crash) || !is_enough(passed + unjudged) {
            Verdict::Failed
        } else if is_enough(passed) {
            Verdict::Passed
        } else {
            Verdict::Unjudged
        };
        let mean =
            |of: fn(&Outcome) -> Option<f64>| outcomes.iter().map(of).sum::<Option<f64>>().map(|sum| sum / trials);
        let scores: Vec<_> = outcomes.iter().flat_map(|outcome| &outcome.scores).collect();
        let mut report = CaseReport {
            file: suite.test.name.clone(),
            name: case.name.clone(),
            model: row.model.clone(),
            status,
            passed,
            failed,
            unjudged,
            pass_rate: case.pass_rate,
            score: (!scores.is_empty()).then(|| scores.iter().copied().sum::<f64>() / scores.len() as f64),
            cost_usd: mean(|outcome| outcome.cost_usd),
            judge_cost_usd: mean(|outcome| outcome.judge_cost_usd),
            seconds: mean(|outcome| Some(outcome.seconds)).unwrap_or_default(),
            crashes: outcomes.iter().find_map(|outcome| outcome.crashes),
            failure: None,
            is_eval: outcomes.iter().any(|outcome| outcome.has_called_a_model),
        };
        outcomes.sort_by_key(|outcome| (!outcome.fails_after_crash, outcome.verdict != status));
        report.failure = outcomes.into_iter().find_map(|outcome| outcome.failure);
        report
    }
}

impl Outcome {
    fn new() -> Self {
        Self {
            verdict: Verdict::Passed,
            failure: None,
            scores: Vec::new(),
            cost_usd: Some(0.0),
            judge_cost_usd: Some(0.0),
            seconds: 0.0,
            crashes: None,
            fails_after_crash: false,
            has_called_a_model: false,
        }
    }

    fn failed(self, verdict: Verdict, problems: Vec<Problem>, records: Vec<stepkeep_core::Record>) -> Self {
        Self { verdict, failure: Some(FailedTrial { problems, records }), ..self }
    }
}

/// Whether a real model answers in it.
fn is_eval(case: &Case) -> bool {
    case.turns.iter().any(|turn| turn.replies.is_none())
}

fn sum(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    Some(one? + other?)
}
