//! `remember`, `recall` and `forget`. No argument says whose memories they are, so no model can reach another's.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use stepkeep_core::{Failure, FailureKind, Impact, TryError};
use stepkeep_engine::Approval;
use stepkeep_expr::Names;
use stepkeep_schema::Schema;
use stepkeep_store::StoreError;

use super::{Memories, Memory};
use crate::{Destination, SimpleAction, Tool, ToolContext};

/// For one agent and one user. A recall reads them all.
const MAX_MEMORIES: usize = 1000;

const MAX_TEXT_CHARS: usize = 2000;

/// How many memories one recall returns.
const MAX_RECALLED: usize = 10;

#[derive(Clone)]
pub struct MemoryAction {
    /// With none, whichever agent is given the tool, or else the run's flow.
    agent: Option<String>,
    operation: Operation,
}

#[derive(Clone, Copy)]
enum Operation {
    Remember,
    Recall,
    Forget,
}

impl MemoryAction {
    pub fn tools(agent: Option<String>) -> Vec<Tool> {
        let tool = |operation, name: &str, parameter: &str, description: &str| {
            let properties = json!({parameter: {"type": "string", "maxLength": MAX_TEXT_CHARS}});
            let parameters = json!({"type": "object", "properties": properties, "required": [parameter], "additionalProperties": false});
            let tool = Tool {
                description: description.into(),
                parameters: Schema::new(parameters).ok(),
                approval: Approval::Never,
                ..Tool::new(name, Self { agent: agent.clone(), operation })
            };
            let effect = tool.effect;
            tool.with_effect(effect, Some(true))
        };
        let remember = "Keeps one fact about this user for later conversations. Write it so that it stands alone.";
        let recall = "Finds what you have kept about this user. Use it before you ask them something again.";
        vec![
            tool(Operation::Remember, "remember", "text", remember),
            tool(Operation::Recall, "recall", "query", recall),
            tool(Operation::Forget, "forget", "id", "Deletes a memory that is wrong or out of date."),
        ]
    }

    pub(crate) fn has_no_agent(tool: &Tool) -> bool {
        tool.action::<Self>().is_some_and(|action| action.agent.is_none())
    }

    /// Binds to this agent any memory tools that were declared in code without one.
    pub(crate) fn give_to(agent: &str, tools: &mut [Tool]) {
        for tool in tools {
            if let Some(&Self { agent: None, operation }) = tool.action::<Self>() {
                tool.action = Arc::new(Self { agent: Some(agent.into()), operation });
            }
        }
    }
}

#[async_trait]
impl SimpleAction for MemoryAction {
    fn is_self_contained(&self) -> bool {
        true
    }

    fn default_effect(&self) -> Impact {
        if matches!(self.operation, Operation::Recall) { Impact::Read } else { Impact::Write }
    }

    fn retries_by_default(&self) -> bool {
        true
    }

    /// Other runs change them, so a recall is never cached.
    fn destination(&self, _: &Names) -> Option<Destination> {
        None
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let memories = Memories { items: cx.engine().items(), user: cx.user() };
        let agent = self.agent.as_deref().unwrap_or(&cx.engine().run().flow);
        let argument = |name: &str| cx.arguments[name].as_str().unwrap_or_default().trim();
        match self.operation {
            Operation::Remember => remember(cx, &memories, agent, argument("text")).await,
            Operation::Recall => recall(memories.list(Some(agent)).await.map_err(unanswered)?, argument("query")),
            Operation::Forget => {
                let mut known = memories.list(Some(agent)).await.map_err(unanswered)?;
                known.retain(|memory| memory.id == argument("id"));
                let deleted = memories.delete(&known).await.map_err(unanswered)?;
                Ok(if deleted > 0 { "Forgotten." } else { "There is no such memory." }.into())
            }
        }
    }
}

async fn remember(cx: &ToolContext<'_>, memories: &Memories<'_>, agent: &str, text: &str) -> Result<Value, TryError> {
    let mut text = text.to_owned();
    cx.engine().secrets().redact_text(&mut text);
    let (id, known) = (memories.id_of(agent, &text), memories.listed(Some(agent)).await.map_err(unanswered)?);
    if text.is_empty() {
        return Err(failure("there is nothing to remember in an empty text").into());
    }
    if known.len() >= MAX_MEMORIES && known.iter().all(|item| item.key != id) {
        return Err(failure(format!("this user has the limit of {MAX_MEMORIES} memories; forget some first")).into());
    }
    let (user, run) = (cx.user().into(), cx.run_id().into());
    let memory = Memory { id, agent: agent.into(), user, text, run, time: cx.engine().now() };
    memories.add(&memory).await.map_err(unanswered)?;
    Ok(json!({"id": memory.id}))
}

/// Those that share words with the query come first, and the newest fill the rest: a query may use other words.
fn recall(newest_first: Vec<Memory>, query: &str) -> Result<Value, TryError> {
    let texts: Vec<_> = newest_first.iter().map(|memory| memory.text.as_str()).collect();
    let best = stepkeep_search::rank(query, &texts, MAX_RECALLED).map_err(|error| failure(error.to_string()))?;
    let others = (0..texts.len()).filter(|at| !best.contains(at));
    let recalled = best.iter().copied().chain(others).take(MAX_RECALLED).map(|at| &newest_first[at]);
    Ok(recalled.map(|memory| json!({"id": memory.id, "text": memory.text, "time": memory.time})).collect())
}

fn failure(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Tool, message)
}

fn unanswered(error: StoreError) -> TryError {
    TryError::Unanswered(failure(error.to_string()))
}
