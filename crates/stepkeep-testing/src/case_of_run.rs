//! Writing a real run down as a test file.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value, json};
use stepkeep_core::{Attachment, Corrupt, Decision, Ending, Mode, Record, Run, Start, Timestamp, TryError, json};
use stepkeep_llm::ToolCall;
use stepkeep_manifest::Definition;
use stepkeep_manifest::test::Reply;
use stepkeep_runtime::code::CodeDefinition;

use crate::history::{Act, Call, History, OpenGate};

pub struct CaseOfRun {
    pub yaml: String,
    /// What its author must still do, or know.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotACase {
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    #[error("run `{0}` has no file, so only the program that started it can test it")]
    NoFile(String),
    #[error("run `{0}` is at work; let it end or come to a gate")]
    AtWork(String),
    #[error("the case cannot be written as YAML: {0}")]
    Yaml(String),
}

/// With `is_scripted`, its models' replies are written down too, and no real one is needed.
pub fn case_of_run(records: &[Record], is_scripted: bool) -> Result<CaseOfRun, NotACase> {
    let (run, history) = (Run::of(records)?, History::of(records));
    let start = run.start();
    if run.ended().is_none() && run.gates().next().is_none() {
        return Err(NotACase::AtWork(start.id.clone()));
    }
    let mut notes = Vec::new();
    let mut case = settings(start, records[0].time, &mut notes);
    if is_scripted {
        case["model"] = replies(&history.replies);
        case["servers"] = servers(&history);
    }
    case["tools"] = stand_ins(&history.calls);
    case["gates"] = moves(&history.acts, records[0].time).into();
    case["expect"] = expect(&run, &history, is_scripted || history.replies.is_empty());
    if let Some(fields) = case.as_object_mut() {
        fields.retain(|name, value| !["tools", "gates", "servers"].contains(&name.as_str()) || !is_empty(value));
    }

    let mut spec = files(start)?;
    spec["cases"] = json!([case]);
    let file = json!({"apiVersion": "stepkeep/v1", "kind": "Test", "spec": spec});
    let yaml = serde_saphyr::to_string(&file).map_err(|error| NotACase::Yaml(error.to_string()))?;
    Ok(CaseOfRun { yaml, notes })
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

fn files(start: &Start) -> Result<Value, NotACase> {
    if let Some(definition) = Definition::of_run(start) {
        return Ok(match definition.shown_paths() {
            (file, Some(tools)) => json!({"file": file, "tools_file": tools}),
            (file, None) => json!({"file": file}),
        });
    }
    let file = CodeDefinition::of_run(start)
        .and_then(|code| code.python.file)
        .ok_or_else(|| NotACase::NoFile(start.id.clone()))?;
    Ok(json!({"file": format!("{}:{}", Definition::of_file(&file).shown_paths().0, start.flow)}))
}

/// It keeps the run's id and time, since arguments may be made from those.
fn settings(start: &Start, began: Timestamp, notes: &mut Vec<String>) -> Value {
    let settings = &start.settings;
    let mut case = json!({"name": format!("as run {}", start.id), "id": start.id, "now": began});
    if let Some(user) = &settings.user {
        case["user"] = json!(user);
    }
    if let Some(context) = &settings.context {
        case["context"] = json!(context);
    }
    if settings.mode != Mode::default() {
        case["mode"] = json!(settings.mode);
    }
    if settings.topic.is_some() {
        notes.push("the run was a turn on a topic, and the case has none of the turns before it".into());
    }
    case["input"] = json!(start.input);
    let files = Attachment::all_in(&start.input["attachments"]);
    if let Some(input) = case["input"].as_object_mut().filter(|_| !files.is_empty()) {
        input.shift_remove("attachments");
        case["attach"] = files.iter().map(|file| file.name.clone()).collect();
        notes
            .push(format!("write each file of `attach` beside the test, with `stepkeep attachment {} NAME`", start.id));
    }
    case
}

/// A reply names its step and its task only where there are several.
fn replies(replies: &[Reply]) -> Value {
    let steps: HashSet<_> = replies.iter().map(|reply| &reply.step).collect();
    let with_tasks: HashSet<_> = replies.iter().filter(|reply| reply.task > Some(1)).map(|reply| &reply.step).collect();
    let written = |reply: &Reply| {
        let mut fields = json!({});
        if steps.len() > 1 {
            fields["step"] = json!(reply.step);
        }
        if with_tasks.contains(&reply.step) {
            fields["task"] = json!(reply.task);
        }
        let turn = match &reply.answer {
            Ok(completion) => &completion.reply,
            Err(error) => {
                fields["error"] = json!(error.failure().message);
                fields["transient"] = matches!(error, TryError::Transient { .. }).into();
                return fields;
            }
        };
        if !turn.text.is_empty() || turn.calls.is_empty() {
            fields["say"] = json!(turn.text);
        }
        let args = |call: &ToolCall| call.parsed().unwrap_or(json!(call.arguments));
        match turn.calls.as_slice() {
            [] => {}
            [call] => {
                fields["call"] = json!(call.name);
                fields["args"] = args(call);
            }
            calls => {
                fields["calls"] = calls.iter().map(|call| json!({"tool": call.name, "args": args(call)})).collect()
            }
        }
        fields
    };
    replies.iter().map(written).collect()
}

/// Of each server's tools, those that were called.
fn servers(history: &History) -> Value {
    let mut names: HashSet<&str> = history.calls.iter().map(Call::tool).collect();
    // A call that was denied or rejected was never sent, but its tool must still be there.
    for completion in history.replies.iter().flat_map(|reply| &reply.answer) {
        names.extend(completion.reply.calls.iter().map(|call| call.name.as_str()));
    }
    for (_, act) in &history.acts {
        if let Act::Decided { gate, .. } = act
            && let Some((tool, _)) = &gate.call
        {
            names.insert(tool.as_str());
        }
    }
    let was_called = |tool: &&Value| {
        let name = stepkeep_agent::portable(tool["name"].as_str().unwrap_or_default());
        names.iter().any(|called| called.ends_with(&name))
    };
    let called = |tools: &Value| tools.as_array().into_iter().flatten().filter(was_called).cloned().collect::<Value>();
    history.servers.iter().map(|(server, tools)| (server.clone(), called(tools))).collect()
}

fn stand_ins(calls: &[Call]) -> Value {
    let mut tries = BTreeMap::<&str, Vec<(&Value, Value)>>::new();
    for call in calls {
        // A call that was stopped has had no answer.
        let mut answers: Vec<_> = call.answers.iter().map(written_answer).collect();
        if answers.is_empty() {
            answers.push(json!({"no_answer": true}));
        }
        tries.entry(call.tool()).or_default().extend(answers.into_iter().map(|answer| (&*call.effect.request, answer)));
    }
    tries.into_iter().map(|(tool, tries)| (tool.to_owned(), stand_ins_of_tool(&tries))).collect()
}

/// A real model may word its arguments anew, so they are named only where the answer depends on them.
fn stand_ins_of_tool(tries: &[(&Value, Value)]) -> Value {
    if tries.iter().all(|(_, answer)| *answer == tries[0].1) {
        return tries[0].1.clone();
    }
    let has_several_args = tries.iter().any(|(args, _)| *args != tries[0].0);
    let written = tries.iter().enumerate().map(|(at, (args, answer))| {
        let mut fields = if has_several_args { json!({"args": args}) } else { json!({}) };
        if tries[at + 1..].iter().any(|(later, _)| crate::matching::fits(later, args)) {
            fields["times"] = json!(1);
        }
        for (name, value) in answer.as_object().into_iter().flatten() {
            fields[name] = value.clone();
        }
        fields
    });
    written.collect()
}

fn written_answer(answer: &Result<Value, TryError>) -> Value {
    let error = match answer {
        Ok(result) => return json!({"result": result}),
        Err(TryError::Unanswered(_)) => return json!({"no_answer": true}),
        Err(error) => error,
    };
    let failure = error.failure().without_traceback();
    let mut fields = json!({"error": failure.message, "transient": matches!(error, TryError::Transient { .. })});
    if let Some(status) = failure.status {
        fields["status"] = status.into();
    }
    fields
}

/// In a test, people act at once. So where a timer fired before a move in the run, a `wait` goes before that move.
fn moves(acts: &[(Timestamp, Act)], began: Timestamp) -> Vec<Value> {
    let (mut moves, mut last_move, mut last_timer) = (Vec::new(), began, None);
    for (time, act) in acts {
        let written = match act {
            Act::TimePassed => {
                last_timer = Some(*time);
                continue;
            }
            Act::Decided { gate, decision, by, is_ambiguous } => written_decision(gate, decision, by, *is_ambiguous),
            Act::Signalled { event, value } => json!({"signal": event, "value": value}),
            Act::Cancelled => json!("cancel"),
        };
        if let Some(timer) = last_timer.take() {
            moves.push(json!({"wait": format!("{}s", timer.since(last_move).as_secs_f64())}));
        }
        moves.push(written);
        last_move = *time;
    }
    moves
}

/// `is_ambiguous` says that its step had another gate open, so the move must say which one it is for.
fn written_decision(open: &OpenGate, decision: &Decision, by: &str, is_ambiguous: bool) -> Value {
    let mut fields = match decision {
        Decision::Approve { args: Some(args) } => json!({"approve": true, "args": args}),
        Decision::Approve { args: None } => json!({"approve": true}),
        Decision::Reject { reason: Some(reason) } => json!({"reject": reason}),
        Decision::Reject { reason: None } | Decision::Expire => json!({"reject": true}),
        Decision::Answer { value } => json!({"answer": value}),
    };
    fields["by"] = json!(by);
    fields["step"] = json!(open.place);
    if is_ambiguous {
        fields["when"] =
            json!(open.call.as_ref().map_or(open.gate.question.prompt.clone(), |(_, args)| args.to_string()));
        if let Some((tool, _)) = &open.call {
            fields["tool"] = json!(tool);
        }
    }
    fields
}

/// A real model words its answer anew each time, so the output is expected only of a script.
fn expect(run: &Run, history: &History, is_scripted: bool) -> Value {
    let mut expect = match run.ended() {
        Some(Ending::Halted(output)) if is_scripted => json!({"output": {"equals": output}}),
        Some(Ending::Halted(_)) => json!({}),
        Some(ending) => json!({"status": ending.status()}),
        None => json!({"status": "waiting"}),
    };
    // The case has no cache and no original run. So it really sends a call that those have answered, the first time that
    // it makes that call.
    let mut seen = HashSet::new();
    let sent = history
        .calls
        .iter()
        .filter(|call| seen.insert(json::digest(&json!([call.tool(), call.effect.request]))) || call.was_sent);
    expect["calls"] = sent.map(|call| json!({"tool": call.tool(), "args": call.effect.request})).collect();
    if history.is_parallel {
        expect["any_order"] = true.into();
    }
    expect
}
