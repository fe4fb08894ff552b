//! Checking a run against its expectations.

use serde_json::{Value, json};
use stepkeep_agent::{DeclaredNames, portable};
use stepkeep_core::{Status, did_you_mean, json};
use stepkeep_engine::Report;
use stepkeep_manifest::Location;
use stepkeep_manifest::test::{Check, Expect, ExpectedCall, Located, Matcher, Subject};

use crate::history::{Call, History};
use crate::matching::{contains, equals, fits, names_place, pair_up};
use crate::report::Problem;
use crate::suite::tools_in;
use crate::trial::describe_waits;

pub(crate) fn problems(expect: &Expect, report: &Report, history: &History, names: &DeclaredNames) -> Vec<Problem> {
    let mut problems = Vec::from_iter(status_problem(&expect.status, report));
    let unmet = unmet_called(&expect.checks, history);
    for (at, check) in expect.checks.iter().enumerate() {
        if let Some(problem) = unknown_tool(check, history, names) {
            problems.push(problem);
        } else if let Check::Called(expected) = &check.value {
            if unmet.contains(&at) {
                problems.push(called_problem(expected, &check.at, history));
            }
        } else {
            problems.extend(problem(&check.value, &check.at, report, history));
        }
    }
    problems
}

fn status_problem(expected: &Located<Status>, report: &Report) -> Option<Problem> {
    let found = match (report.status, &report.error) {
        (status, _) if status == expected.value => return None,
        (Status::Failed, Some(error)) => format!("has failed: {}", json::to_text(&error["message"])),
        (Status::Waiting, _) => format!("waits for {}; say under `gates` what people do", describe_waits(report)),
        (status, _) => format!("is {}", status.name()),
    };
    Some(Problem::new(&expected.at, format!("the run should be {}, and {found}", expected.value.name())))
}

/// Only now is it known which tools the MCP servers have.
fn unknown_tool(check: &Located<Check>, history: &History, names: &DeclaredNames) -> Option<Problem> {
    if names.servers.is_empty() || names.servers.iter().any(|server| !history.servers.contains_key(server)) {
        return None;
    }
    let mut known = names.tools.clone();
    for (server, tools) in &history.servers {
        for name in tools.as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str()) {
            known.extend([portable(name), portable(&format!("{server}_{name}"))]);
        }
    }
    let name = tools_in(&check.value).into_iter().find(|name| !known.contains(*name))?;
    let hint = did_you_mean(name, known.iter().map(String::as_str));
    Some(Problem::new(&check.at, format!("there is no tool `{name}`; {hint}")))
}

fn problem(check: &Check, at: &Location, report: &Report, history: &History) -> Option<Problem> {
    let fail = |message: String| Some(Problem::new(at, message));
    let has_visited = |step: &str| history.visited.iter().any(|place| names_place(step, place));
    match check {
        Check::Value(subject, matcher) => value_problem(*subject, matcher, at, report),
        Check::Calls { calls, any_order } => calls_problem(calls, *any_order, at, history),
        // The entries of `called` are checked together, by `unmet_called`.
        Check::Called(_) => None,
        Check::NotCalled(expected) => {
            let call = history.sent_calls().find(|call| is_call(expected, call))?;
            fail(format!("`{}` was called, with {}", call.tool(), json::excerpt(&call.effect.request.to_string(), 200)))
        }
        Check::Visited(step) if !has_visited(step) => fail(format!("step `{step}` did not run")),
        Check::NotVisited(step) if has_visited(step) => fail(format!("step `{step}` ran")),
        Check::MaxModelCalls(most) if report.usage.model_calls > *most => {
            fail(format!("the run made {} calls of models", report.usage.model_calls))
        }
        Check::MaxCostUsd(most) => match cost_usd(report) {
            None => fail("a model has no price, so the cost is not known; add it to [prices] in stepkeep.toml".into()),
            Some(cost) if cost > *most => fail(format!("the run cost ${cost}")),
            Some(_) => None,
        },
        Check::Visited(_) | Check::NotVisited(_) | Check::MaxModelCalls(_) => None,
    }
}

/// `None` if a model has no price.
pub(crate) fn cost_usd(report: &Report) -> Option<f64> {
    if report.usage.model_calls == 0 { Some(0.0) } else { report.usage.cost_usd }
}

fn value_problem(subject: Subject, matcher: &Matcher, at: &Location, report: &Report) -> Option<Problem> {
    let actual = match subject {
        Subject::Output => &*report.output,
        Subject::State => &report.state,
        Subject::Error => match &report.error {
            Some(error) => error,
            None => return Some(Problem::new(at, "the run has no error")),
        },
    };
    let name = subject.name();
    let (message, expected) = match matcher {
        Matcher::Equals(value) if equals(actual, value) => return None,
        Matcher::Equals(value) => (format!("the {name} is not this"), value),
        Matcher::Contains(parts) => {
            (format!("the {name} does not contain this"), as_list(parts).iter().find(|part| !contains(actual, part))?)
        }
        Matcher::Excludes(parts) => {
            let part = as_list(parts).iter().find(|part| contains(actual, part))?;
            let shown = json::excerpt(&json::to_text(actual), 300);
            return Some(Problem::new(at, format!("the {name} contains {part}: {shown}")));
        }
        Matcher::Fits(schema) => {
            return schema
                .check(actual)
                .err()
                .map(|fault| Problem::new(at, format!("the {name} does not fit: {fault}")));
        }
    };
    Some(Problem::new(at, message).showing(expected.clone(), actual.clone()))
}

fn as_list(parts: &Value) -> &[Value] {
    parts.as_array().map_or(std::slice::from_ref(parts), Vec::as_slice)
}

/// The positions among `checks` of the entries of `called` that have no call of their own.
fn unmet_called(checks: &[Located<Check>], history: &History) -> Vec<usize> {
    let (mut positions, mut expected) = (Vec::new(), Vec::new());
    for (at, check) in checks.iter().enumerate() {
        if let Check::Called(call) = &check.value {
            positions.push(at);
            expected.push(call);
        }
    }
    let made: Vec<_> = history.sent_calls().collect();
    let met = expectations_met_by(&made, &expected);
    (0..expected.len()).filter(|&entry| !met.contains(&Some(entry))).map(|entry| positions[entry]).collect()
}

fn called_problem(expected: &ExpectedCall, at: &Location, history: &History) -> Problem {
    let message = if history.sent_calls().any(|call| is_call(expected, call)) {
        "this call was not made often enough; each entry of `called` needs a call of its own"
    } else {
        "this call was not made"
    };
    let made = history.sent_calls().map(|call| shown_call(call, None)).collect();
    Problem::new(at, message).showing(json!([shown_expectation(expected)]), made)
}

fn calls_problem(expected: &[ExpectedCall], any_order: bool, at: &Location, history: &History) -> Option<Problem> {
    let mut made: Vec<_> = history.sent_calls().collect();
    if any_order {
        made = in_order_of(expected, made);
    }
    if made.len() == expected.len() && expected.iter().zip(&made).all(|(expected, call)| is_call(expected, call)) {
        return None;
    }
    let actual = made.iter().enumerate().map(|(at, call)| shown_call(call, expected.get(at))).collect();
    Some(Problem::new(at, "the calls are not these").showing(expected.iter().map(shown_expectation).collect(), actual))
}

/// Sorts calls by the expectations that they meet. Those that meet none come last.
fn in_order_of<'a>(expected: &[ExpectedCall], made: Vec<&'a Call>) -> Vec<&'a Call> {
    let expected: Vec<_> = expected.iter().collect();
    let mut sorted: Vec<_> = expectations_met_by(&made, &expected).into_iter().zip(made).collect();
    sorted.sort_by_key(|(expectation, _)| expectation.unwrap_or(usize::MAX));
    sorted.into_iter().map(|(_, call)| call).collect()
}

/// For each call, the position of the one expectation that it meets. Where two expectations compete for a call, the
/// one that says more gets it.
fn expectations_met_by(made: &[&Call], expected: &[&ExpectedCall]) -> Vec<Option<usize>> {
    let mut by_detail: Vec<_> = (0..expected.len()).collect();
    by_detail
        .sort_by_cached_key(|&at| std::cmp::Reverse(expected[at].args.as_ref().map(|args| args.to_string().len())));
    let calls_that_fit =
        |at: usize| (0..made.len()).filter(|&call| is_call(expected[at], made[call])).collect::<Vec<_>>();
    let candidates: Vec<_> = by_detail.iter().copied().map(calls_that_fit).collect();
    pair_up(&candidates, made.len()).into_iter().map(|rank| rank.map(|rank| by_detail[rank])).collect()
}

fn is_call(expected: &ExpectedCall, call: &Call) -> bool {
    expected.tool == call.tool() && expected.args.as_ref().is_none_or(|args| fits(&call.effect.request, args))
}

fn shown_expectation(call: &ExpectedCall) -> Value {
    match &call.args {
        Some(args) => json!({"tool": call.tool, "args": args}),
        None => json!({"tool": call.tool}),
    }
}

/// One that is as expected is shown as its expectation, so that a diff has only what is wrong.
fn shown_call(call: &Call, expected: Option<&ExpectedCall>) -> Value {
    match expected {
        Some(expected) if is_call(expected, call) => shown_expectation(expected),
        _ => json!({"tool": call.tool(), "args": call.effect.request}),
    }
}
