//! From the messages of a chat request to an agent's input.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Attachment, Data};
use stepkeep_media as media;

use crate::problem::{Problem, Result};

const LEFT_OUT: &str = "[An attachment is left out.]";

#[derive(Deserialize, JsonSchema)]
pub(super) struct ChatMessage {
    role: String,
    /// Text, or a list of parts: text, and images and PDFs as `data:` URIs. In an earlier message, others are left out.
    #[serde(default)]
    content: Value,
}

enum Part<'a> {
    Text(&'a str),
    /// An inline attachment.
    File(Value),
    Other,
}

/// On a topic the store has the earlier messages, and only the last is read.
pub(super) async fn input(messages: &[ChatMessage], is_on_topic: bool) -> Result<Data> {
    // Some clients put instructions after the user's message.
    let is_said = |message: &ChatMessage| !matches!(message.role.as_str(), "system" | "developer");
    let Some(at) = messages.iter().rposition(is_said).filter(|at| messages[*at].role == "user") else {
        return Err(Problem::invalid("the last of `messages` that is no system message must have the role `user`"));
    };
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for part in messages[at].parts()? {
        match part {
            Part::Text(text) => texts.push(text),
            Part::File(file) => files.push(file),
            Part::Other => {
                let detail = "the last message's `content` can hold only text, and images and PDFs as `data:` URIs";
                return Err(Problem::invalid(detail));
            }
        }
    }
    let mut input = with_files(json!({"message": texts.join("\n")}), files);
    if !is_on_topic && messages.len() > 1 {
        let mut history = Vec::new();
        for message in messages[..at].iter().chain(&messages[at + 1..]) {
            history.push(message.as_history().await?);
        }
        input["history"] = history.into();
    }
    Ok(Arc::new(input))
}

impl ChatMessage {
    fn parts(&self) -> Result<Vec<Part<'_>>> {
        match &self.content {
            Value::Null => Ok(Vec::new()),
            Value::String(text) => Ok(vec![Part::Text(text)]),
            Value::Array(parts) => Ok(parts.iter().map(read_part).collect()),
            _ => Err(Problem::invalid("a message's `content` must be text, or a list of parts")),
        }
    }

    /// A client sends its whole history each time, so a bad file in that must not end the conversation.
    async fn as_history(&self) -> Result<Value> {
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in self.parts()? {
            match part {
                Part::Text(text) => texts.push(text),
                Part::File(file) if media::check_inline(&file).await.is_ok() => files.push(file),
                Part::File(_) | Part::Other => texts.push(LEFT_OUT),
            }
        }
        Ok(with_files(json!({"role": self.role, "content": texts.join("\n")}), files))
    }
}

fn read_part(part: &Value) -> Part<'_> {
    let (image, file) = (part["image_url"]["url"].as_str().or(part["image_url"].as_str()), &part["file"]);
    let name = file["filename"].as_str().unwrap_or(if image.is_some() { "image" } else { "file" });
    match (part["text"].as_str(), image.or(file["file_data"].as_str())) {
        (Some(text), _) => Part::Text(text),
        (_, Some(uri)) if uri.starts_with("data:") => Part::File(json!({Attachment::KEY: uri, "name": name})),
        _ => Part::Other,
    }
}

fn with_files(mut message: Value, files: Vec<Value>) -> Value {
    if !files.is_empty() {
        message["attachments"] = files.into();
    }
    message
}
