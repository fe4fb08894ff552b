//! A conversation as one model may be shown it: each call with a usable id and its own result.

use std::collections::HashSet;

use serde_json::Value;
use stepkeep_core::Attachment;

use crate::{Message, ModelName, Request, ToolCall, ToolResult};

/// Many providers refuse an empty message, and a model takes an empty result for a fault.
const NO_TEXT: &str = "(empty)";
const NO_OUTPUT: &str = "(no output)";

/// What the user is made to say with [`Media::of_results`].
pub(super) const RESULTS_MEDIA: &str = "These files are part of the results above.";

pub(super) struct History<'a>(pub(super) Vec<Exchange<'a>>);

pub(super) enum Exchange<'a> {
    User(&'a str, Vec<Media<'a>>),
    Assistant { text: &'a str, calls: Vec<AnsweredCall<'a>>, native: Option<&'a Value> },
}

pub(super) struct AnsweredCall<'a> {
    /// Unique in the request, and the same in every later request.
    pub(super) id: String,
    pub(super) call: &'a ToolCall,
    pub(super) result: ToolResult,
    pub(super) media: Vec<Media<'a>>,
}

/// An attachment with its bytes.
#[derive(Clone, Copy)]
pub(super) struct Media<'a> {
    pub(super) attachment: &'a Attachment,
    pub(super) base64: &'a str,
}

impl<'a> Media<'a> {
    fn all(attachments: &'a [Attachment], request: &'a Request) -> Vec<Self> {
        let with_bytes = |attachment: &'a Attachment| {
            Some(Self { attachment, base64: &request.contents.get(&attachment.id)?.base64 })
        };
        attachments.iter().filter_map(with_bytes).collect()
    }

    /// The attachments in these calls' results, for a format that takes them only from the user.
    pub(super) fn of_results(calls: &[AnsweredCall<'a>]) -> Vec<Self> {
        calls.iter().flat_map(|call| call.media.iter().copied()).collect()
    }

    pub(super) fn uri(&self) -> String {
        format!("data:{};base64,{}", self.attachment.media_type, self.base64)
    }
}

impl<'a> History<'a> {
    /// It keeps the native items that this model wrote in the format `wire`. With no `wire` it keeps none.
    pub(super) fn new(request: &'a Request, model: &ModelName, wire: Option<&str>) -> Self {
        let (model, mut taken, mut exchanges) = (model.to_string(), HashSet::new(), Vec::new());
        let drops_native = |message: &Message| match message {
            Message::Assistant(reply) => reply.drops_earlier_native && reply.model == model,
            _ => false,
        };
        let native_from = request.messages.iter().rposition(|message| drops_native(message)).unwrap_or(0);
        for (at, message) in request.messages.iter().enumerate() {
            let reply = match &**message {
                Message::User { text, attachments } => {
                    let text = if text.trim().is_empty() { NO_TEXT } else { text };
                    exchanges.push(Exchange::User(text, Media::all(attachments, request)));
                    continue;
                }
                Message::Tool { .. } => continue,
                Message::Assistant(reply) => reply,
            };
            if reply.calls.is_empty() && reply.text.trim().is_empty() {
                exchanges.push(Exchange::Assistant { text: NO_TEXT, calls: Vec::new(), native: None });
                continue;
            }
            let results = match request.messages.get(at + 1).map(|next| &**next) {
                Some(Message::Tool { results }) => results.as_slice(),
                _ => &[],
            };
            let is_own = reply.model == model;
            let answer = |(position, call): (usize, &'a ToolCall)| {
                // Nine letters and digits pass every known validator.
                let derived = (position..).map(|number| format!("c{at:04x}{number:04x}"));
                let mut ids = (is_own && is_usable(&call.id)).then(|| call.id.clone()).into_iter().chain(derived);
                let id = ids.find(|id| taken.insert(id.clone())).unwrap_or_default();
                let unanswered = || ToolResult::failure("the call was not completed");
                let mut result = results.get(position).cloned().unwrap_or_else(unanswered);
                if result.text.trim().is_empty() {
                    result.text = NO_OUTPUT.into();
                }
                let media = results.get(position).map(|result| Media::all(&result.attachments, request));
                AnsweredCall { id, call, result, media: media.unwrap_or_default() }
            };
            let calls = reply.calls.iter().enumerate().map(answer).collect();
            let native =
                reply.native.as_ref().filter(|native| is_own && at >= native_from && wire == Some(&native.wire));
            exchanges.push(Exchange::Assistant {
                text: &reply.text,
                calls,
                native: native.map(|native| &native.items),
            });
        }
        Self(exchanges)
    }

    /// What to put first, for a format in which the user must begin.
    pub(super) fn opening(&self) -> Option<&'static str> {
        (!matches!(self.0.first(), Some(Exchange::User(..)))).then_some("(The conversation begins.)")
    }
}

impl AnsweredCall<'_> {
    /// A name that the model made up may be one that its own server refuses in a history.
    pub(super) fn name(&self) -> &str {
        let name = &self.call.name;
        if is_usable(name) && !name.contains(['.', ':']) { name } else { "unknown_tool" }
    }
}

fn is_usable(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}
