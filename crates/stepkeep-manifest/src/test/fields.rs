//! Every field of a test file.

use crate::fields::Shape::{
    self, Any, Choice, Duration, Either, Flag, ListOf, MapOf, Names, Note, Number, Object, Schema, Text,
};
use crate::fields::{Table, table};

pub(super) const MODES: &[&str] = &["read-only", "ask", "auto"];
pub(super) const STATUSES: &[&str] = &["completed", "failed", "cancelled", "waiting"];
pub(super) const PLAIN_MOVES: &[&str] = &["approve", "reject", "cancel"];

const STAND_IN: Shape = Object(table! {
    "args": Any, "It answers only the calls whose arguments have these fields.";
    "times": Number, "It answers only so many tries. Default: all.";
    "result": Any, "The call's result.";
    "error": Text, "The call fails with this message.";
    "status": Number, "With `error`: an HTTP status or an exit code.";
    "transient": Flag, "With `error`: another try may follow. Default: true for a status of 408, 429, or 500 and above.";
    "no_answer": Flag, "The call is sent and its answer is lost, so a write is in doubt.";
});

const TOOLS: Shape = MapOf(&Either(&[STAND_IN, ListOf(&STAND_IN)]));

const SERVERS: Shape = MapOf(&ListOf(&Any));

const REPLIES: Shape = ListOf(&Object(table! {
    "say": Any, "The model's text. Any other value is given as JSON.";
    "call": Text, "The model calls this tool.";
    "args": Any, "The arguments of `call`.";
    "calls": ListOf(&CALL), "The model makes these calls at once.";
    "error": Text, "This try at the model fails.";
    "transient": Flag, "With `error`: another try follows. Default: true.";
    "step": Text, "It is only for the agent of this step.";
    "task": Number, "It is only for the step's task of this number, where a step has several.";
    "when": Text, "It is only for a conversation whose last message from the user has this text.";
}));

const CALL: Shape = Object(table! {
    "tool": Text, "The tool's name.";
    "args": Any, "The call's arguments. An expectation compares only the fields that it gives.";
});

const GATES: Shape = ListOf(&Either(&[
    Choice(PLAIN_MOVES),
    Object(table! {
        "approve": Flag, "Approves a gate.";
        "args": Any, "With `approve`: runs the tool with these arguments instead.";
        "reject": Either(&[Flag, Text]), "Rejects a gate, with this reason if it is text.";
        "answer": Any, "Gives a gate this value.";
        "by": Text, "Who decides.";
        "step": Text, "It is for a gate of this step. Default: the first that is open.";
        "tool": Text, "It is for a gate about a call of this tool.";
        "when": Text, "It is for a gate whose prompt or arguments have this text.";
        "signal": Text, "Sends this event, once the run waits for it or for a person.";
        "value": Any, "The value of `signal`.";
        "wait": Duration, "Lets this much time pass, with its reminders and deadlines.";
    }),
]));

const MATCHER: Shape = Object(table! {
    "equals": Any, "It is exactly this.";
    "contains": Any, "It has this text, these fields, or each of these.";
    "excludes": Any, "It has none of these.";
    "schema": Schema, "It fits this JSON Schema.";
});

const EXPECT: Shape = Object(table! {
    "status": Choice(STATUSES), "How the run ends. Default: completed.";
    "output": MATCHER, "The run's output.";
    "state": MATCHER, "The run's last state.";
    "error": MATCHER, "The run's error: its `step`, `kind` and `message`.";
    "calls": ListOf(&Either(&[Text, CALL])), "All calls of tools, in order.";
    "any_order": Flag, "`calls` may come in any order.";
    "called": ListOf(&Either(&[Text, CALL])), "Each of these calls is made.";
    "not_called": ListOf(&Either(&[Text, CALL])), "None of these calls is made.";
    "visited": Names, "Each of these steps runs.";
    "not_visited": Names, "None of these steps runs.";
    "max_model_calls": Number, "The most calls of models.";
    "max_cost_usd": Number, "The most that they cost. A scripted reply's cost is estimated.";
    "rubric": Text, "What a good output is, for the judge to score from 0 to 1.";
    "min_score": Number, "The lowest score that passes. Default: 0.7.";
});

/// The fields of one turn, and then those given.
macro_rules! turn {
    ($($more:tt)*) => { table! {
        "input": Any, "The run's input. For an agent, text is short for {message: TEXT}.";
        "attach": Names, "Images and PDFs for the input, relative to this file.";
        "model": REPLIES, "The model's replies, in order. Without them, the real model answers.";
        "gates": GATES, "What people do while the run waits, in order.";
        "expect": EXPECT, "What must come of it.";
        $($more)*
    } };
}

pub(super) const TURN: Table = turn! {};

const CASE: Table = turn! {
    "name": Text, "What it shows.";
    "tools": TOOLS, "Stand-ins, by tool. Of a list, the first that fits a call answers it.";
    "live": Names, "The tools that are really called.";
    "servers": SERVERS, "What each of these MCP servers lists, so that it is not started.";
    "turns": ListOf(&Object(TURN)), "Several runs on one store. With an agent or a team, they are one conversation.";
    "repeat": Number, "How often it runs. Default: 1.";
    "pass_rate": Number, "The share of those that must pass. Default: 1.";
    "id": Text, "The run's id. Default: test.";
    "now": Text, "When its clock starts, as in 2030-01-31T09:00:00Z. Default: the present.";
    "user": Text, "Whom the run is for.";
    "context": MapOf(&Any), "The run's context.";
    "mode": Choice(MODES), "What a model may do without asking. Default: ask.";
};

pub(crate) const TEST_FILE: Table = table! {
    "apiVersion": Choice(&["stepkeep/v1"]), "The file's format.";
    "kind": Choice(&["Test"]), "What the file holds.";
    "metadata": Note, "";
    "spec": Object(table! {
        "description": Note, "For readers.";
        "file": Text, "The agent, flow or team to test, or FILE.py:NAME, relative to this file.";
        "tools_file": Text, "Implementations for its function tools, as `--tools` gives them.";
        "models": Names, "Each case without a script runs on each of these. Default: the agents' own.";
        "judge": Text, "The model that scores a `rubric`. Default: the default model.";
        "tools": TOOLS, "Stand-ins for every case.";
        "live": Names, "The tools that every case really calls.";
        "servers": SERVERS, "What each of these MCP servers lists, for every case.";
        "repeat": Number, "The default for its cases.";
        "pass_rate": Number, "The default for its cases.";
        "cases": ListOf(&Object(CASE)), "The cases.";
    }), "The tests.";
    "$schema": Note, "";
};
