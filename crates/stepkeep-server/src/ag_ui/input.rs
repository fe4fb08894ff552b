//! From a client's request to a run.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Data, Settings, json};
use stepkeep_runtime::{DrivenBy, Kind, Program, RunRequest, with_attachments};

use super::interrupts::ResumeEntry;
use crate::problem::{Problem, Result};
use crate::server::Caller;

/// Its `tools`, `context` and `state` are the agent's own business, and are not read.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunAgentInput {
    /// For an agent or a team, the topic of its conversation.
    pub(super) thread_id: String,
    pub(super) run_id: String,
    /// Only the last one from the user is read, since the store has those before it.
    #[serde(default)]
    pub(super) messages: Vec<Value>,
    /// Its `input`, if it has one, is a flow's input.
    #[serde(default)]
    forwarded_props: Value,
    pub(super) resume: Option<Vec<ResumeEntry>>,
}

impl RunAgentInput {
    /// Returns the run's id. It follows from the message, so a request that is sent again follows the run that it has started.
    pub(super) async fn start(&self, caller: &Caller, program: &Arc<dyn Program>) -> Result<String> {
        let (info, who) = (program.info(), caller.service.who());
        let message = self.messages.iter().rev().find(|message| message["role"] == "user");
        let (input, message_id) = match (self.forwarded_props.get("input"), message) {
            (Some(input), _) if info.kind == Kind::Flow => (Arc::new(input.clone()), json!(self.run_id)),
            (_, Some(message)) => {
                (input_of(&message["content"])?, message.get("id").cloned().unwrap_or(json!(self.run_id)))
            }
            (_, None) => {
                return Err(Problem::invalid(
                    "`messages` has none from the user; a flow can also take `forwardedProps.input`",
                ));
            }
        };
        let sender = json!([info.name, who.name(), who.person().is_some(), self.thread_id, message_id]);
        let id = format!("r{:.24}", json::digest_list(&[&sender, &input]));
        let topic = (info.kind != Kind::Flow).then(|| self.thread_id.clone());
        let settings = Settings { topic, ..caller.server.runtime.settings().clone() };
        caller
            .service
            .start(RunRequest::new(program.clone(), Some(id.clone()), input, settings)?, DrivenBy::AnyWorker)
            .await?;
        Ok(id)
    }
}

fn input_of(content: &Value) -> Result<Data> {
    let refusal = || {
        Problem::invalid("a message's `content` is text, or a list of texts, images and PDFs whose source is `data`")
    };
    if content.is_string() {
        return Ok(Arc::new(json!({"message": content})));
    }
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for part in content.as_array().ok_or_else(refusal)? {
        match (part["type"].as_str(), part["text"].as_str(), &part["source"]) {
            (Some("text"), Some(text), _) => texts.push(text),
            (Some(kind @ ("image" | "document")), _, source) if source["type"] == "data" => {
                let (name, data) = (part["metadata"]["filename"].as_str().unwrap_or(kind), source["value"].as_str());
                files.push(stepkeep_media::inline_base64(name, "", data.ok_or_else(refusal)?));
            }
            _ => return Err(refusal()),
        }
    }
    Ok(with_attachments(Arc::new(json!({"message": texts.join("\n")})), files)?)
}
