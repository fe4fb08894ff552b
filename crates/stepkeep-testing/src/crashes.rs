//! Crashing a case at each of its commits.
//!
//! Models and tools answer as they did in the case's first trial, so no real one is called again.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepkeep_core::{FailureKind, Status};
use stepkeep_manifest::test::{StandIn, ToolScript};
use stepkeep_runtime::Error;
use stepkeep_store::MemoryStore;

use crate::report::{FailedTrial, Problem};
use crate::trial::{Plan, Played, Trial};

pub(crate) struct Crashes {
    pub(crate) count: u32,
    pub(crate) failure: Option<FailedTrial>,
}

/// How a turn has ended, as far as a crash must not change that.
#[derive(PartialEq)]
struct Ending {
    status: Status,
    /// Only its step and its kind.
    error: Option<Value>,
    /// Only the names of their tools, unless the case does the same each time.
    writes: Vec<Value>,
    /// Its output and its state, if the case does the same each time.
    output_and_state: Option<(Value, Value)>,
}

/// `first` has the turns of a trial that has passed.
pub(crate) async fn crash_at_each_commit(plan: Plan<'_>, first: &[Played]) -> Result<Crashes, Error> {
    let tools = script_of(first);
    let (_, undisturbed) = play_again(plan, &tools, first, MemoryStore::default()).await?;
    let (_, once_more) = play_again(plan, &tools, first, MemoryStore::default()).await?;
    // Code may draw random values, and rightly keep them through a crash.
    let is_repeatable = undisturbed.iter().zip(&once_more).all(|(one, other)| ending(one, true) == ending(other, true));

    let mut count = 0;
    for point in 0.. {
        let (trial, turns) = play_again(plan, &tools, first, MemoryStore::default().crashing_at(point)).await?;
        if !trial.has_crashed {
            break;
        }
        count += 1;
        let when =
            format!("after a crash just {} commit {}", if point % 2 == 0 { "before" } else { "after" }, point / 2 + 1);
        let last = turns.len() - 1;
        for (at, (turn, expected)) in turns.into_iter().zip(&undisturbed).enumerate() {
            let (actual, expected) = (ending(&turn, is_repeatable), ending(expected, is_repeatable));
            let problem = match &turn.fault {
                _ if has_more(&actual.writes, &expected.writes) => {
                    Problem::new(&plan.case.at, format!("{when}, a write is repeated or changed"))
                        .showing(expected.writes.into(), actual.writes.into())
                }
                // A crash can rightly change how a run ends. It never excuses a step that asks for another call than its
                // journal has.
                _ if trial.has_diverged && at == last && !has_failed_with(&turn, FailureKind::Changed) => continue,
                Some(fault) => Problem::new(&fault.at, format!("{when}, {}", fault.message)),
                None if actual == expected => continue,
                None => Problem::new(&plan.case.at, format!("{when}, the run ends otherwise"))
                    .showing(expected.shown(), actual.shown()),
            };
            return Ok(Crashes {
                count,
                failure: Some(FailedTrial { problems: vec![problem], records: turn.records }),
            });
        }
    }
    Ok(Crashes { count, failure: None })
}

async fn play_again<'a>(
    plan: Plan<'a>,
    tools: &ToolScript,
    first: &[Played],
    store: MemoryStore,
) -> Result<(Trial<'a>, Vec<Played>), Error> {
    let (mut trial, mut turns) = (Trial::new(plan, tools.clone(), store), Vec::new());
    for (turn, recorded) in plan.case.turns.iter().zip(first) {
        let played = trial.play(turn, Some(&recorded.history.replies)).await?;
        let must_stop = played.fault.is_some() || trial.has_diverged;
        turns.push(played);
        if must_stop {
            break;
        }
    }
    Ok((trial, turns))
}

/// Stand-ins that answer as the tools did in these turns. A call gets the next answer that the same arguments got. If
/// there is none, it gets the nearest answer, so that a repeated or changed call goes through, and is then found by
/// comparing the writes.
fn script_of(turns: &[Played]) -> ToolScript {
    let mut tries = BTreeMap::<&str, Vec<StandIn>>::new();
    let mut script = ToolScript::default();
    for history in turns.iter().map(|turn| &turn.history) {
        script.servers.extend(history.servers.clone());
        for call in history.sent_calls() {
            let args = Some(Value::clone(&call.effect.request));
            let stand_ins = call.answers.iter().map(|answer| StandIn {
                args: args.clone(),
                times: Some(1),
                answer: answer.clone(),
            });
            tries.entry(call.tool()).or_default().extend(stand_ins);
        }
    }
    for (tool, tries) in tries {
        let repeated = tries.iter().rev().map(|once| StandIn { times: None, ..once.clone() });
        let changed = tries.iter().map(|once| StandIn { args: None, ..once.clone() });
        let any = tries.last().map(|last| StandIn { args: None, times: None, ..last.clone() });
        script.stand_ins.insert(tool.into(), tries.iter().cloned().chain(repeated).chain(changed).chain(any).collect());
    }
    script
}

fn has_failed_with(turn: &Played, kind: FailureKind) -> bool {
    turn.report.error.as_ref().is_some_and(|error| error["kind"] == json!(kind))
}

fn ending(turn: &Played, with_values: bool) -> Ending {
    let report = &turn.report;
    let mut writes = Vec::new();
    for write in &turn.writes {
        let mut shown = json!({"tool": write.tool});
        if with_values {
            shown["args"] = json!(write.args);
        }
        writes.push(shown);
    }
    // Those of parallel steps may come in another order.
    writes.sort_by_cached_key(Value::to_string);
    Ending {
        status: report.status,
        error: report.error.as_ref().map(|error| json!({"step": error["step"], "kind": error["kind"]})),
        writes,
        output_and_state: with_values.then(|| (Value::clone(&report.output), report.state.clone())),
    }
}

impl Ending {
    fn shown(self) -> Value {
        let mut shown = json!({"status": self.status, "error": self.error});
        if let Some((output, state)) = self.output_and_state {
            shown["output"] = output;
            shown["state"] = state;
        }
        shown["writes"] = self.writes.into();
        shown
    }
}

/// Whether `actual` has a write more often than `expected` does.
fn has_more(actual: &[Value], expected: &[Value]) -> bool {
    let count = |writes: &[Value], write: &Value| writes.iter().filter(|other| *other == write).count();
    actual != expected && actual.iter().any(|write| count(actual, write) > count(expected, write))
}
