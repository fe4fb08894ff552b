//! From a conversation to a prompt.

use super::{CALL, CHANNEL, CONSTRAIN, END, MESSAGE, START, types};
use crate::Request;
use crate::wire::history::{Exchange, History};
use crate::wire::{items, non_empty, text};

pub(super) fn prompt(request: &Request, history: &History<'_>) -> String {
    let mut prompt = message("system", &system(request), END);
    prompt.extend(non_empty(&developer(request)).map(|developer| message("developer", developer, END)));
    let last_answer = history
        .0
        .iter()
        .rposition(|exchange| matches!(exchange, Exchange::Assistant { calls, .. } if calls.is_empty()));
    for (at, exchange) in history.0.iter().enumerate() {
        let (said, calls, native) = match exchange {
            Exchange::User(text, _) => {
                prompt += &message("user", text, END);
                continue;
            }
            Exchange::Assistant { text, calls, native } => (text, calls, native),
        };
        // Reasoning is kept only until its turn has reached an answer.
        for analysis in native.filter(|_| last_answer.is_none_or(|last| at > last)).into_iter().flat_map(items) {
            prompt += &message(&format!("assistant{CHANNEL}analysis"), text(analysis), END);
        }
        if calls.is_empty() || !said.is_empty() {
            prompt += &message(
                &format!("assistant{CHANNEL}{}", if calls.is_empty() { "final" } else { "commentary" }),
                said,
                END,
            );
        }
        // There are no ids, so each result stands straight after its own call.
        for call in calls {
            let (name, arguments) = (call.name(), call.call.echoed().to_string().replace("<|", "<\\u007c"));
            prompt += &message(
                &format!("assistant to=functions.{name}{CHANNEL}commentary {CONSTRAIN}json"),
                &arguments,
                CALL,
            );
            prompt +=
                &message(&format!("functions.{name} to=assistant{CHANNEL}commentary"), &call.result.marked(), END);
        }
    }
    prompt + START + "assistant"
}

/// The server reads control tokens wherever they stand, so none may survive in a body.
fn message(header: &str, body: &str, end: &str) -> String {
    format!("{START}{header}{MESSAGE}{}{end}", body.replace("<|", "< |"))
}

/// It has no date, so that a resumed run sends the same prompt.
fn system(request: &Request) -> String {
    let effort = request.sampling.reasoning_effort.as_deref().unwrap_or("medium");
    let functions = if request.tools.is_empty() {
        ""
    } else {
        "\nCalls to these tools must go to the commentary channel: 'functions'."
    };
    format!(
        "You are ChatGPT, a large language model trained by OpenAI.\nKnowledge cutoff: 2024-06\n\nReasoning: {effort}\n\n\
         # Valid channels: analysis, commentary, final. Channel must be included for every message.{functions}"
    )
}

fn developer(request: &Request) -> String {
    let functions: String = request.tools.iter().map(types::function).collect();
    let sections = [
        non_empty(&request.system).map(|instructions| format!("# Instructions\n\n{instructions}")),
        non_empty(&functions)
            .map(|all| format!("# Tools\n\n## functions\n\nnamespace functions {{\n\n{all}}} // namespace functions")),
        request.schema.as_ref().map(|schema| format!("# Response Formats\n\n## answer\n\n{schema}")),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
