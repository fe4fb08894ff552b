//! Your own model provider, pools of models, and prices.

mod pool;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use stepkeep_llm as llm;

pub use self::pool::{Endpoint, Pool, Price};
use crate::{Attachment, Error, ErrorKind, Result};

/// A source of answers. Add it with [`Builder::provider`](crate::Builder::provider).
pub trait Model: Send + Sync + 'static {
    /// Makes one try. Only an [`Error::transient`] is tried again.
    fn complete(&self, request: Request<'_>) -> impl Future<Output = Result<Reply>> + Send;
}

/// A whole conversation, for the model to reply to.
#[non_exhaustive]
pub struct Request<'a> {
    /// What follows the colon in the model's name.
    pub model: &'a str,
    /// The system prompt.
    pub system: &'a str,
    /// Oldest first.
    pub messages: Vec<Message>,
    /// Images and PDFs, each with the position of its message. That message's text names it.
    pub attachments: Vec<(usize, Attachment)>,
    /// What the model may call.
    pub tools: Vec<ToolSpec<'a>>,
    /// A JSON Schema that the final answer must fit.
    pub schema: Option<&'a Value>,
    /// The most tokens that it may write.
    pub max_tokens: Option<u64>,
    /// The agent's, if it has one.
    pub temperature: Option<f64>,
    /// For a model that can show its text as it writes.
    pub stream: TextStream<'a>,
}

/// Takes a model's text to those who [watch](crate::Run::watch) its run.
#[derive(Clone, Copy)]
pub struct TextStream<'a>(llm::OnText<'a>);

impl TextStream<'_> {
    /// The next piece. Together the pieces should make the [`Reply::text`], which is what is recorded.
    pub fn send(&self, text: &str) {
        self.0(text);
    }
}

/// One part of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User(String),
    /// What the model replied.
    Assistant(Reply),
    /// A result or an error for each call of the reply before, in call order.
    Results(Vec<ToolResult>),
}

/// A model's call of a tool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs it with its result. Left empty, one is made up.
    pub id: String,
    /// The tool's.
    pub name: String,
    /// A JSON object.
    pub arguments: Value,
}

impl ToolCall {
    /// With no id.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { id: String::new(), name: name.into(), arguments }
    }
}

/// What came of a [`ToolCall`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The tool's output, or its error.
    pub text: String,
    /// Whether that is an error.
    pub failed: bool,
}

/// What a call to a model has used.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tokens {
    /// Read.
    pub input: u64,
    /// Written.
    pub output: u64,
}

impl Tokens {
    /// Read, and written.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output }
    }
}

/// A tool, as a model is told of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ToolSpec<'a> {
    /// What to call it by.
    pub name: &'a str,
    /// What it does.
    pub description: &'a str,
    /// A JSON Schema for its arguments.
    pub parameters: &'a Value,
}

/// A model's reply. With no calls, it is the answer.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// What it says.
    pub text: String,
    /// The tools that it calls.
    pub calls: Vec<ToolCall>,
    /// If known.
    pub tokens: Option<Tokens>,
    /// It ended at the token limit, so none of its calls is made.
    pub cut: bool,
}

impl Reply {
    /// An answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// One tool call. Push to [`Reply::calls`] for more.
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self { calls: vec![ToolCall::new(tool, arguments)], ..Self::default() }
    }
}

pub(crate) struct Adapter<M> {
    pub(crate) model: Arc<M>,
    pub(crate) name: String,
}

impl<M: Model> llm::Provider for Adapter<M> {
    fn model(&self, name: &str) -> Result<Arc<dyn llm::Model>, llm::ModelError> {
        Ok(Arc::new(Self { model: self.model.clone(), name: name.into() }))
    }
}

#[async_trait]
impl<M: Model> llm::Model for Adapter<M> {
    async fn complete(
        &self,
        request: &llm::Request,
        on_text: llm::OnText<'_>,
    ) -> Result<llm::Completion, llm::ModelError> {
        let (request, _) = request.readable(llm::Takes::ALL).await?;
        let tools = request.tools.iter().map(|tool| ToolSpec {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
        });
        let request = Request {
            model: &self.name,
            system: &request.system,
            messages: request.messages.iter().map(|sent| message(sent)).collect(),
            attachments: attachments(&request),
            tools: tools.collect(),
            schema: request.schema.as_deref(),
            max_tokens: request.sampling.max_tokens,
            temperature: request.sampling.temperature,
            stream: TextStream(on_text),
        };
        let Reply { text, calls, tokens, cut } = self.model.complete(request).await.map_err(|error| {
            let error = Error::of_user(error, ErrorKind::Model);
            llm::ModelError::new(
                if error.kind() == ErrorKind::Transient { llm::Class::Transient } else { llm::Class::Invalid },
                error.to_string(),
            )
        })?;
        let calls = calls.into_iter().map(|ToolCall { id, name, arguments }| llm::ToolCall {
            id,
            name,
            arguments: arguments.to_string(),
        });
        let usage = tokens.map(|Tokens { input: input_tokens, output: output_tokens }| stepkeep_core::Usage {
            input_tokens,
            output_tokens,
            ..Default::default()
        });
        Ok(llm::Completion::new(
            llm::ModelReply { text, calls: calls.collect(), cut, ..llm::ModelReply::default() },
            usage,
        ))
    }
}

fn attachments(request: &llm::Request) -> Vec<(usize, Attachment)> {
    let mut all = Vec::new();
    for (at, message) in request.messages.iter().enumerate() {
        for stored in message.attachments() {
            let Some(contents) = request.contents.get(&stored.id) else { continue };
            all.push((
                at,
                Attachment(stepkeep_media::inline_base64(&stored.name, &stored.media_type, &contents.base64)),
            ));
        }
    }
    all
}

fn message(message: &llm::Message) -> Message {
    match message {
        llm::Message::User { text, .. } => Message::User(text.clone()),
        llm::Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| ToolCall { id: call.id.clone(), name: call.name.clone(), arguments: call.echoed() })
                .collect();
            Message::Assistant(Reply { text: reply.text.clone(), calls, tokens: None, cut: reply.cut })
        }
        llm::Message::Tool { results } => Message::Results(
            results.iter().map(|result| ToolResult { text: result.text.clone(), failed: result.failed }).collect(),
        ),
    }
}
