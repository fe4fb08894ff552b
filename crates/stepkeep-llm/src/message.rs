//! A conversation in no provider's terms. Journals hold these types: add to them, and change nothing.

use std::collections::BTreeMap;
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_core::{Attachment, Data, Usage, json};

use crate::Contents;

/// Most text has four, so token counts that use this err on the high side.
const BYTES_PER_TOKEN: usize = 3;

/// What a message costs besides its text.
const MESSAGE_OVERHEAD: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub system: String,
    pub messages: Vec<Arc<Message>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
    /// What the final answer should fit. A provider may ignore it, so the caller still checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Data>,
    #[serde(flatten)]
    pub sampling: Sampling,
    /// The contents of its attachments, by their ids. They are added as it is sent, so no journal has them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub contents: BTreeMap<String, Arc<Contents>>,
    #[serde(skip)]
    pub origin: Origin,
}

/// Whose call it is. This decides where and when it is made, and never what is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub run: String,
    pub conversation: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frequency_penalty: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presence_penalty: Option<f64>,
    /// Such as `low` or `high`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Data,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    Assistant(ModelReply),
    /// One result for each call of the reply before, in call order. Position is the only link.
    Tool {
        results: Vec<ToolResult>,
    },
}

/// A model's reply to one request: text, calls of tools, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelReply {
    /// The `provider:name` that wrote it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// It ended at the token limit, so none of its calls may run.
    #[serde(skip_serializing_if = "Not::not")]
    pub cut: bool,
    /// It was interrupted, and this is the text that had been shown by then.
    #[serde(skip_serializing_if = "Not::not")]
    pub partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
    /// It was written with the `native` items of all earlier replies left out, so they must stay out.
    #[serde(skip_serializing_if = "Not::not")]
    pub drops_earlier_native: bool,
    /// What the provider calls the model that answered, if that is not the name that was asked for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
}

/// Reasoning and signatures, as they came. They go back only to the same model in the same format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub wire: String,
    pub items: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// The provider's. It may be empty or repeated, and identifies nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub name: String,
    /// As the model wrote them, JSON or not.
    pub arguments: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub text: String,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub failed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    #[serde(rename = "turn")]
    pub reply: ModelReply,
    pub usage: Option<Usage>,
    /// Warnings for the run to record, such as that a setting was left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What other endpoints charged for this call before they failed, each with its model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wasted: Vec<(String, Usage)>,
}

impl Completion {
    pub fn new(reply: ModelReply, usage: Option<Usage>) -> Self {
        Self { reply, usage, ..Self::default() }
    }
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), attachments: Vec::new() }
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(ModelReply { text: text.into(), ..ModelReply::default() })
    }

    /// Its size as a model reads it. An attachment counts as the text that would cost as much.
    pub fn bytes(&self) -> usize {
        let text = match self {
            Self::User { text, .. } => text.len(),
            Self::Assistant(reply) => {
                reply.text.len() + reply.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
            }
            Self::Tool { results } => results.iter().map(|result| result.text.len()).sum(),
        };
        self.attachments().map(|attachment| Request::bytes_in(attachment.tokens())).fold(text, usize::saturating_add)
    }

    /// The size of these messages in a request, with the overhead of each.
    pub fn bytes_of(messages: &[Arc<Self>]) -> usize {
        messages.iter().map(|message| message.bytes() + MESSAGE_OVERHEAD).sum()
    }

    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        let (own, results): (&[Attachment], &[ToolResult]) = match self {
            Self::User { attachments, .. } => (attachments, &[]),
            Self::Assistant(_) => (&[], &[]),
            Self::Tool { results } => (&[], results),
        };
        own.iter().chain(results.iter().flat_map(|result| &result.attachments))
    }

    /// Each text that can have attachments, with them.
    pub(crate) fn parts_mut(&mut self) -> Vec<(&mut String, &mut Vec<Attachment>)> {
        match self {
            Self::User { text, attachments } => vec![(text, attachments)],
            Self::Assistant(_) => Vec::new(),
            Self::Tool { results } => {
                results.iter_mut().map(|result| (&mut result.text, &mut result.attachments)).collect()
            }
        }
    }
}

impl Request {
    pub fn tokens_in(bytes: usize) -> u64 {
        bytes.div_ceil(BYTES_PER_TOKEN) as u64
    }

    pub fn bytes_in(tokens: u64) -> usize {
        usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN)
    }

    /// The size of its system prompt and its tools.
    pub fn fixed_bytes(&self) -> usize {
        let tools =
            self.tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
        self.system.len() + tools.sum::<usize>()
    }

    pub fn input_tokens(&self) -> u64 {
        Self::tokens_in(self.fixed_bytes() + Message::bytes_of(&self.messages))
    }
}

impl ToolCall {
    /// Nothing, or `null`, means no arguments.
    pub fn parsed(&self) -> Result<Value, String> {
        match self.arguments.trim() {
            "" | "null" => Ok(json!({})),
            text => match json::parse(text) {
                Ok(object @ Value::Object(_)) => Ok(object),
                Ok(other) => Err(format!("the arguments are {}, and must be a JSON object", json::kind(&other))),
                Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
            },
        }
    }

    /// Like [`Self::parsed`], but also accepts an object that has been encoded twice, as a JSON string.
    pub fn unwrapped(&self) -> Result<Value, String> {
        if self.arguments.trim_start().starts_with('"')
            && let Ok(arguments) = serde_json::from_str(&self.arguments)
        {
            return Self { arguments, ..Self::default() }.parsed();
        }
        self.parsed()
    }

    /// The arguments to send back in a history. Broken JSON becomes `{}`, since servers refuse it there.
    pub fn echoed(&self) -> Value {
        self.unwrapped().unwrap_or_else(|_| json!({}))
    }
}

impl ToolResult {
    pub fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), failed: true, ..Self::default() }
    }

    /// The text, marked if the call failed, for formats that have no flag for an error.
    pub fn marked(&self) -> String {
        if self.failed { format!("Error: {}", self.text) } else { self.text.clone() }
    }
}
