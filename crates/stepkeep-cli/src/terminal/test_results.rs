//! The results of `test`, for people and as JUnit XML.

use std::io;
use std::time::{Duration, Instant};

use console::{strip_ansi_codes, style};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use stepkeep_core::Record;
use stepkeep_runtime::watch::Tracker;
use stepkeep_testing::{CaseReport, Difference, FailedTrial, Progress, Verdict};

use super::screen::bar;
use super::{FRAME, Screen, Timeline, brief, clean, columns, diff, dollars, rounded};

pub(crate) struct ProgressBar<'a> {
    screen: &'a Screen,
    drawn: Option<Instant>,
}

impl<'a> ProgressBar<'a> {
    pub(crate) fn new(screen: &'a Screen) -> Self {
        Self { screen, drawn: None }
    }

    pub(crate) fn show(&mut self, Progress { done, failed, total }: Progress) {
        if self.screen.is_live() && self.drawn.is_none_or(|drawn| drawn.elapsed() >= FRAME) {
            self.drawn = Some(Instant::now());
            let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
            self.screen.draw(vec![format!("{} {done} of {total}{failed}", bar(done as u64, total as u64))]);
        }
    }
}

pub(crate) fn describe(reports: &[CaseReport], took: Duration) -> String {
    let mut parts = Vec::new();
    for report in reports.iter().filter(|report| report.status != Verdict::Passed) {
        if let Some(failure) = &report.failure {
            let heading = style(clean(&title(report))).bold();
            parts.push(format!("{} {heading}\n{}", mark(report.status), explain(failure)));
        }
    }
    parts.extend(reports.chunk_by(|one, other| one.file == other.file).map(table_of_cases));
    parts.extend(table_of_models(reports));

    let mut counts = Vec::new();
    for (verdict, word) in [(Verdict::Passed, "passed"), (Verdict::Failed, "failed"), (Verdict::Unjudged, "not judged")]
    {
        let count = reports.iter().filter(|report| report.status == verdict).count();
        if count > 0 {
            counts.push(format!("{count} {word}"));
        }
    }
    parts.push(format!("{} in {}", counts.join(", "), rounded(took)));
    parts.join("\n\n")
}

fn title(report: &CaseReport) -> String {
    match &report.model {
        Some(model) => format!("{} ({model})", report.name),
        None => report.name.clone(),
    }
}

fn trial_count(report: &CaseReport) -> u32 {
    report.passed + report.failed + report.unjudged
}

fn mark(verdict: Verdict) -> String {
    match verdict {
        Verdict::Passed => style("✓").green(),
        Verdict::Failed => style("✗").red(),
        Verdict::Unjudged => style("?").yellow(),
    }
    .to_string()
}

/// Each problem at its line and with its diff, and then the run's timeline.
fn explain(failure: &FailedTrial) -> String {
    let mut parts = Vec::new();
    for problem in &failure.problems {
        parts.push(problem.at.error(clean(&problem.message)).render(console::colors_enabled()));
        if let Some(Difference { expected, actual }) = &problem.difference {
            parts.push(diff(["expected", "actual"], Some(expected), Some(actual)));
        }
    }
    parts.extend(timeline(&failure.records));
    parts.join("\n")
}

fn timeline(records: &[Record]) -> Option<String> {
    let (mut tracker, mut timeline) = (Tracker::default(), Timeline::new(records.first()?.time));
    for event in records.iter().flat_map(|record| tracker.record(record)) {
        timeline.add(&event);
    }
    Some(format!("\n{}", timeline.rows(records.last()?.time, "open", false).join("\n")))
}

/// A column that no case has a use for is left out.
fn table_of_cases(reports: &[CaseReport]) -> String {
    let cells = |report: &CaseReport| {
        let trials = trial_count(report);
        let unjudged = if report.unjudged > 0 { format!(", {} not judged", report.unjudged) } else { String::new() };
        [
            Some(format!("{} {}", mark(report.status), brief(&report.name, 80))),
            report.model.as_deref().map(|model| brief(model, 60)),
            (trials > 1).then(|| format!("{} of {trials}{unjudged}", report.passed)),
            report.score.map(|score| format!("{score:.2}")),
            report.cost_usd.filter(|_| report.is_eval).map(dollars),
            report.is_eval.then(|| format!("{:.2}s", report.seconds)),
            report.crashes.map(|count| count.to_string()),
        ]
    };
    let rows: Vec<_> = reports.iter().map(cells).collect();
    let file = clean(&reports[0].file);
    let mut head = Vec::new();
    for (column, name) in [file.as_str(), "MODEL", "PASSED", "SCORE", "COST", "TIME", "CRASHES"].iter().enumerate() {
        let is_used = rows.iter().any(|row| row[column].is_some());
        head.push(if is_used { style(name).bold().to_string() } else { String::new() });
    }
    let mut table = vec![head];
    table.extend(rows.into_iter().map(|row| row.map(Option::unwrap_or_default).to_vec()));
    columns(&table).join("\n")
}

/// The cost and the time are those of running each case once.
fn table_of_models(reports: &[CaseReport]) -> Option<String> {
    let mut models = Vec::new();
    for model in reports.iter().filter_map(|report| report.model.as_deref()) {
        if !models.contains(&model) {
            models.push(model);
        }
    }
    if models.len() < 2 {
        return None;
    }
    let mut rows =
        vec![["MODEL", "CASES", "TRIALS", "COST", "TIME"].map(|name| style(name).bold().to_string()).to_vec()];
    for model in models {
        let own: Vec<_> = reports.iter().filter(|report| report.model.as_deref() == Some(model)).collect();
        let total = |of: fn(&CaseReport) -> u32| own.iter().map(|report| of(report)).sum::<u32>();
        rows.push(vec![
            brief(model, 60),
            format!("{} of {}", total(|report| u32::from(report.status == Verdict::Passed)), own.len()),
            format!("{} of {}", total(|report| report.passed), total(trial_count)),
            own.iter().map(|report| report.cost_usd).sum::<Option<f64>>().map_or("unknown".into(), dollars),
            format!("{:.2}s", own.iter().map(|report| report.seconds).sum::<f64>()),
        ]);
    }
    Some(columns(&rows).join("\n"))
}

/// A case that could not be judged is an error, and not a failure.
pub(crate) fn junit(reports: &[CaseReport], redacted: impl Fn(&str) -> String) -> io::Result<String> {
    let case = |report: &CaseReport| {
        let mut status = match report.status {
            Verdict::Passed => TestCaseStatus::success(),
            Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Unjudged => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        if let Some(failure) = &report.failure {
            status.set_message(redacted(failure.problems.first().map_or("", |problem| &problem.message)));
            status.set_description(redacted(&strip_ansi_codes(&explain(failure))));
        }
        let mut case = TestCase::new(title(report), status);
        case.set_classname(&report.file).set_time(Duration::from_secs_f64(report.seconds));
        case
    };
    let mut all = Report::new("stepkeep");
    for of_file in reports.chunk_by(|one, other| one.file == other.file) {
        let mut suite = TestSuite::new(&of_file[0].file);
        suite.add_test_cases(of_file.iter().map(case));
        all.add_test_suite(suite);
    }
    all.to_string().map_err(io::Error::other)
}
