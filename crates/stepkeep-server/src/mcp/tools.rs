//! The tools that a client is offered, and from a call's arguments to a run's input.

use std::collections::HashSet;
use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use stepkeep_agent::portable;
use stepkeep_core::Status;
use stepkeep_runtime::{Error, Info, Kind, Program};
use stepkeep_schema::flatten;

pub(super) const GET_RUN: &str = "get_run";
pub(super) const ANSWER_RUN: &str = "answer_run";
pub(super) const CANCEL_RUN: &str = "cancel_run";

const KEY: &str = "idempotency_key";

/// What a call asks to be run.
pub(super) struct Start {
    pub(super) input: Value,
    pub(super) topic: Option<String>,
    pub(super) key: Option<String>,
}

/// The name of a program's tool: its own name, if MCP allows that.
pub(super) fn name_of(info: &Info) -> String {
    let is_allowed =
        info.name.len() <= 128 && info.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_allowed { info.name.clone() } else { portable(&info.name) }
}

/// Of two with one name, the first is offered.
pub(super) fn all(programs: &[Arc<dyn Program>]) -> Vec<Tool> {
    let mut names = HashSet::new();
    let tools = programs.iter().map(|program| of_program(&**program)).chain(for_runs());
    tools.filter(|tool| names.insert(tool.name.clone())).collect()
}

pub(super) fn of_program(program: &dyn Program) -> Tool {
    let info = program.info();
    let mut schema = match (info.kind, &info.input_schema) {
        (Kind::Flow, Some(schema)) if is_wrapped(info) => {
            json!({"required": ["input"], "properties": {"input": flatten(schema)}})
        }
        (Kind::Flow, Some(schema)) if schema.is_object() => Value::clone(schema),
        (Kind::Flow, _) => json!({}),
        _ => {
            let topic = json!({"type": "string", "description": "Calls with the same topic are one conversation."});
            json!({"required": ["message"], "properties": {"message": {"type": "string"}, "topic": topic}})
        }
    };
    schema["type"] = "object".into();
    if !has_own_key(info) {
        let description =
            "Any text that is new for each job. A call that repeats it starts nothing, and gets the first one's run.";
        schema["properties"][KEY] = json!({"type": "string", "description": description});
    }
    let description = match info.description.as_str() {
        "" => format!("Runs the {} `{}`.", info.kind.name(), info.name),
        own => own.into(),
    };
    let agents = program.agents();
    let output = match agents.last() {
        Some(agent) if info.kind == Kind::Agent => agent.output_schema.as_ref(),
        _ => None,
    };
    tool(name_of(info), description, schema, output.map_or(json!({}), |schema| flatten(schema.source())))
}

fn for_runs() -> [Tool; 3] {
    let run = json!({"type": "string", "description": "As an earlier result gave it."});
    let of_run = json!({"type": "object", "required": ["run"], "properties": {"run": run}});
    let question = json!({"type": "string", "description": "Its `id` in the run's `questions`."});
    let answer = json!({"description": "It must fit the question's `schema`."});
    let of_answer = json!({
        "type": "object",
        "required": ["run", "question", "answer"],
        "properties": {"run": run, "question": question, "answer": answer},
    });
    let get = "Waits a little for a run that has not ended, and gives its result or how it stands.";
    let answer = "Gives a run the user's answer to one of its questions. It cannot approve anything.";
    [
        tool(GET_RUN.into(), get.into(), of_run.clone(), json!({}))
            .with_annotations(ToolAnnotations::new().read_only(true)),
        tool(ANSWER_RUN.into(), answer.into(), of_answer, json!({})),
        tool(CANCEL_RUN.into(), "Ends a run, and undoes what it can.".into(), of_run, json!({})),
    ]
}

/// Every result has one form, since a run may not have its output yet.
fn tool(name: String, description: String, input: Value, output: Value) -> Tool {
    let text = json!({"type": "string"});
    let question = json!({"type": "object", "properties": {"id": text, "prompt": text, "schema": {}}});
    let result = json!({
        "type": "object",
        "required": ["run", "status"],
        "properties": {
            "run": text,
            "status": {"enum": Status::ALL.map(Status::name)},
            "output": output,
            "error": text,
            "waiting_for": {"type": "array", "items": text},
            "questions": {"type": "array", "items": question},
        },
    });
    Tool::new(name, description, object(input)).with_raw_output_schema(Arc::new(object(result)))
}

pub(super) fn object(value: Value) -> JsonObject {
    match value {
        Value::Object(fields) => fields,
        _ => JsonObject::new(),
    }
}

/// Whether the input goes in an argument `input`. A tool's arguments must be an object, and a flow's input need not be.
fn is_wrapped(info: &Info) -> bool {
    info.input_schema.as_ref().and_then(|schema| schema.get("type")).is_some_and(|kind| kind != "object")
}

fn has_own_key(info: &Info) -> bool {
    !is_wrapped(info) && info.input_schema.as_ref().is_some_and(|schema| schema["properties"].get(KEY).is_some())
}

pub(super) fn start_of(info: &Info, mut arguments: JsonObject) -> Result<Start, Error> {
    let key = optional_text(&arguments, KEY)?;
    if !has_own_key(info) {
        arguments.shift_remove(KEY);
    }
    Ok(match info.kind {
        Kind::Flow if is_wrapped(info) => {
            Start { input: arguments.shift_remove("input").unwrap_or_default(), topic: None, key }
        }
        Kind::Flow => Start { input: arguments.into(), topic: None, key },
        _ => Start {
            input: json!({"message": text(&arguments, "message")?}),
            topic: optional_text(&arguments, "topic")?,
            key,
        },
    })
}

pub(super) fn text(arguments: &JsonObject, name: &str) -> Result<String, Error> {
    optional_text(arguments, name)?.ok_or_else(|| Error::InvalidRequest(format!("the argument `{name}` is missing")))
}

/// Models often send empty text for what they mean to leave out.
fn optional_text(arguments: &JsonObject, name: &str) -> Result<Option<String>, Error> {
    match arguments.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(_) => Err(Error::InvalidRequest(format!("the argument `{name}` must be text"))),
    }
}
