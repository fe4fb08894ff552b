//! Results that are too large to show whole, and the tool that reads the rest.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stepkeep_core::{Failure, FailureKind, Impact, TryError, text};
use stepkeep_engine::Approval;
use stepkeep_llm::{Request, ToolResult};
use stepkeep_schema::Schema;

use crate::{SimpleAction, Tool, ToolContext};

/// How much of a result a model is shown, however large its window, unless the tool has a `max_output`.
const MAX_SHOWN: usize = 100_000;

/// How much of a result a model is shown, however small its window.
const MIN_SHOWN: usize = 400;

/// The most bytes in the note that says which part of a result is left out, or which part has been read.
const MAX_MARK: usize = 160;

/// The id under which the reader has a list of the calls that were left out.
pub(super) const LIST_OF_CALLS: usize = 0;

static READER_PARAMETERS: LazyLock<Schema> = LazyLock::new(|| {
    let number = json!({"type": "integer", "minimum": 0});
    let properties = json!({"id": number, "from": number, "to": number});
    Schema::unchecked(Arc::new(json!({"type": "object", "properties": properties, "required": ["id"]})))
});

/// The bytes that one result may take.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    usual: usize,
    /// For a text that the model has asked for by name, and needs whole.
    for_reading: usize,
    for_attachments: usize,
}

impl Share {
    pub(super) fn new(usual: usize, for_reading: usize, for_attachments: usize) -> Self {
        Self { usual: usual.max(MIN_SHOWN), for_reading: for_reading.max(MIN_SHOWN), for_attachments }
    }
}

pub(crate) struct FullResult {
    pub(crate) result: ToolResult,
    is_for_reading: bool,
    has_own_limit: bool,
}

impl FullResult {
    pub(crate) fn new(result: ToolResult, tool: Option<&Tool>) -> Self {
        let is_for_reading = tool.is_some_and(|tool| tool.gives_instructions || tool.is::<Reader>());
        Self { result, is_for_reading, has_own_limit: tool.is_some_and(|tool| tool.max_output.is_some()) }
    }

    /// `reader` is the name of the tool that reads the rest, with this result's id.
    pub(crate) fn shown(&self, share: Share, reader: Option<(&str, usize)>) -> ToolResult {
        let mut shown = ToolResult { failed: self.result.failed, ..ToolResult::default() };
        shown.text = replace_middle(&self.result.text, self.limit(share), |from, to| {
            let left_out = format!("Bytes {from} to {to} of {} are left out here", self.result.text.len());
            match reader {
                Some((name, id)) => format!("{left_out}. To read them, call {name} with id {id} and from {from}"),
                None => left_out,
            }
        });
        let mut room = share.for_attachments;
        for attachment in &self.result.attachments {
            match room.checked_sub(Request::bytes_in(attachment.tokens())) {
                Some(left) => {
                    room = left;
                    shown.attachments.push(attachment.clone());
                }
                None => {
                    shown.text += &format!("\n[{} is too large for your context, and is left out.]", attachment.name)
                }
            }
        }
        shown
    }

    fn limit(&self, share: Share) -> usize {
        let of_window = if self.is_for_reading { share.for_reading } else { share.usual };
        if self.has_own_limit { of_window } else { of_window.min(MAX_SHOWN) }
    }
}

/// Shortens a text to at most `limit` bytes by leaving out its middle.
pub(crate) fn without_middle(whole: &str, limit: usize) -> String {
    replace_middle(whole, limit.max(MIN_SHOWN), |from, to| format!("{} bytes are left out here", to - from))
}

fn replace_middle(whole: &str, limit: usize, mark: impl Fn(usize, usize) -> String) -> String {
    if whole.len() <= limit {
        return whole.into();
    }
    let half = (limit - MAX_MARK) / 2;
    let (head, tail) = (text::start(whole, half), text::end(whole, half));
    format!("{head}\n[{}.]\n{tail}", mark(head.len(), whole.len() - tail.len()))
}

/// All of a task's results. Their ids count from 1.
pub(super) struct Results {
    kept: Arc<Mutex<Kept>>,
    reader: Tool,
}

#[derive(Default)]
struct Kept {
    results: Vec<FullResult>,
    list_of_calls: String,
    read_limit: usize,
}

impl Results {
    /// The reader takes another name if one of the agent's own tools has its usual one.
    pub(super) fn new(tools: &[Tool]) -> Self {
        let is_taken = tools.iter().any(|tool| tool.name == "read_result");
        let name = if is_taken { "read_earlier_result" } else { "read_result" };
        let kept = Arc::<Mutex<Kept>>::default();
        let reader = Tool {
            description: "Reads a result of this task that was shortened or left out, from one byte to another.".into(),
            parameters: Some(READER_PARAMETERS.clone()),
            approval: Approval::Never,
            ..Tool::new(name, Reader(kept.clone()))
        };
        Self { kept, reader }
    }

    pub(super) fn reader(&self) -> &Tool {
        &self.reader
    }

    pub(super) fn extend(&self, results: Vec<FullResult>) {
        self.kept.lock().results.extend(results);
    }

    pub(super) fn set_list_of_calls(&self, list: String) {
        self.kept.lock().list_of_calls = list;
    }

    pub(super) fn set_read_limit(&self, share: Share) {
        self.kept.lock().read_limit = share.for_reading.min(MAX_SHOWN) - MAX_MARK;
    }

    /// The last `count` results as they are shown, and whether any of them is shortened.
    pub(super) fn latest(&self, count: usize, share: Share) -> (Vec<ToolResult>, bool) {
        let results = &self.kept.lock().results;
        let first = results.len().saturating_sub(count);
        let shown =
            results[first..].iter().zip(first + 1..).map(|(full, id)| full.shown(share, Some((&self.reader.name, id))));
        (shown.collect(), results[first..].iter().any(|full| full.result.text.len() > full.limit(share)))
    }
}

struct Reader(Arc<Mutex<Kept>>);

#[async_trait]
impl SimpleAction for Reader {
    fn is_self_contained(&self) -> bool {
        true
    }

    fn default_effect(&self) -> Impact {
        Impact::Read
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let number = |name: &str| cx.arguments[name].as_u64().and_then(|number| usize::try_from(number).ok());
        let kept = self.0.lock();
        let whole = match number("id") {
            Some(LIST_OF_CALLS) => &kept.list_of_calls,
            Some(id) if id <= kept.results.len() => &kept.results[id - 1].result.text,
            _ => {
                let message = format!("there is no such result; the ids go from 1 to {}", kept.results.len());
                return Err(Failure::new(FailureKind::Tool, message).into());
            }
        };
        let from = text::start(whole, number("from").unwrap_or(0)).len();
        let wanted = number("to").map_or(usize::MAX, |to| to.saturating_sub(from));
        let part = text::start(&whole[from..], wanted.min(kept.read_limit));
        Ok(format!("{part}\n[These are bytes {from} to {} of {}.]", from + part.len(), whole.len()).into())
    }
}
