//! Keeping each request of a task within its agent's window.
//!
//! When the work no longer fits, its older part gives way to a record of it, in one large step. Between two such steps
//! each request begins with the one before, which is what a provider's cache needs. All of it follows from recorded
//! results alone, so a resume and a replay come to the same requests.

mod record;
mod results;

use std::sync::Arc;

use stepkeep_llm::{Message, Request, ToolResult, ToolSpec};

use self::record::Record;
use self::results::Results;
pub(crate) use self::results::{FullResult, Share, without_middle};
use crate::Tool;

/// The most that a record takes where only the number of messages is bounded.
const MAX_RECORD: usize = 60_000;

/// A record and one exchange.
const MIN_MESSAGES: usize = 3;

/// Work of fewer bytes than this is not what has overflowed a model's context.
const MIN_WORK: usize = 300;

/// How much a model is sent at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub max_messages: Option<u64>,
    pub max_tokens: Option<u64>,
    /// What is left out is replaced by a summary.
    pub summarize: bool,
}

impl Window {
    /// A quarter of it, so that a summary leaves room for turns.
    pub(crate) fn summary_chars(self) -> usize {
        self.max_tokens.map_or(usize::MAX, |tokens| Request::bytes_in(tokens / 4))
    }

    pub(crate) fn size(self) -> Size {
        let messages = self.max_messages.and_then(|messages| usize::try_from(messages).ok());
        Size { bytes: self.max_tokens.map_or(usize::MAX, Request::bytes_in), messages: messages.unwrap_or(usize::MAX) }
    }
}

/// The two measures of a window.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Size {
    pub(crate) bytes: usize,
    pub(crate) messages: usize,
}

impl Size {
    pub(crate) fn of(messages: &[Arc<Message>]) -> Self {
        Self { bytes: Message::bytes_of(messages), messages: messages.len() }
    }

    pub(crate) fn holds(self, other: Self) -> bool {
        other.bytes <= self.bytes && other.messages <= self.messages
    }

    pub(crate) fn less(self, other: Self) -> Self {
        self.combine(other, usize::saturating_sub)
    }

    fn plus(self, other: Self) -> Self {
        self.combine(other, usize::saturating_add)
    }

    pub(crate) fn half(self) -> Self {
        Self { bytes: self.bytes / 2, messages: self.messages / 2 }
    }

    fn quarter(self) -> Self {
        self.half().half()
    }

    fn combine(self, other: Self, each: fn(usize, usize) -> usize) -> Self {
        Self { bytes: each(self.bytes, other.bytes), messages: each(self.messages, other.messages) }
    }
}

/// The window as one task uses it. Its *work* is all that follows the task's own message.
pub(crate) struct TaskWindow {
    whole: Size,
    /// What the prompt, the tools and the task leave of it.
    free: Size,
    /// What is kept free for earlier turns.
    reserved: Size,
    /// For the work and its record.
    room: Size,
    record: Record,
    /// The record, as the model is sent it.
    note: Option<Arc<Message>>,
    results: Results,
    /// Whether the model has been told of the tool that reads results, and whether it needs that.
    is_reader_offered: bool,
    needs_reader: bool,
}

impl TaskWindow {
    /// `fixed` is what every request has, the task included.
    pub(crate) fn new(window: Window, mut fixed: Size, has_history: bool, tools: &[Tool]) -> Self {
        let (whole, results) = (window.size(), Results::new(tools));
        if !tools.is_empty() {
            fixed.bytes += Request { tools: vec![results.reader().spec()], ..Request::default() }.fixed_bytes();
        }
        let free = whole.less(fixed);
        let reserved = if has_history { whole.quarter() } else { Size::default() };
        let least = Size { bytes: whole.bytes / 4, messages: MIN_MESSAGES };
        let room = free.less(reserved).combine(least, usize::max);
        Self {
            whole,
            free,
            reserved,
            room,
            record: Record::default(),
            note: None,
            results,
            is_reader_offered: false,
            needs_reader: false,
        }
    }

    /// Whether the prompt, the tools and the task leave too little of it.
    pub(crate) fn is_too_small(&self) -> bool {
        self.free.bytes < self.whole.bytes / 4
    }

    pub(crate) fn note(&self) -> Option<&Arc<Message>> {
        self.note.as_ref()
    }

    pub(crate) fn reader(&self) -> &Tool {
        self.results.reader()
    }

    /// The reader's spec, the first time that there is something for it to read.
    pub(crate) fn offer_reader(&mut self) -> Option<ToolSpec> {
        if !self.needs_reader || self.is_reader_offered {
            return None;
        }
        self.is_reader_offered = true;
        Some(self.reader().spec())
    }

    /// What each result may take, for a reply with this many calls. It also sets the reader's limit to match.
    ///
    /// A task that has filled its window once is a long one. With smaller results, work is left out less often.
    pub(crate) fn share(&self, calls: usize) -> Share {
        let (room, per_call) = (self.room.bytes, self.room.bytes / 2 / calls.max(1));
        let usual = if self.note.is_some() { room / 16 } else { room / 4 };
        let share = Share::new(usual.min(per_call), (room / 4).min(per_call), per_call);
        self.results.set_read_limit(share);
        share
    }

    /// Takes the results of one reply's calls, and returns them as the model is to see them.
    pub(crate) fn add_results(&mut self, results: Vec<FullResult>) -> Vec<ToolResult> {
        let count = results.len();
        self.results.extend(results);
        self.latest_results(count)
    }

    pub(crate) fn latest_results(&mut self, count: usize) -> Vec<ToolResult> {
        let (shown, is_any_cut) = self.results.latest(count, self.share(count));
        self.needs_reader |= is_any_cut;
        shown
    }

    /// How many messages must go from the start of the work, if it no longer fits.
    pub(crate) fn excess(&self, work: &[Arc<Message>]) -> Option<usize> {
        if self.room.holds(self.used(work)) {
            return None;
        }
        let latest = work.iter().rposition(|message| matches!(**message, Message::Assistant(_)))?;
        let beside_record = self.room.less(Size { bytes: self.record_limit(), messages: 1 });
        if !beside_record.holds(Size::of(&work[latest..])) {
            // Even the latest reply is too large, as a call with very long arguments can be. It goes with its results,
            // but what the user has said since stays.
            let has_results = work.get(latest + 1).is_some_and(|next| matches!(**next, Message::Tool { .. }));
            return Some(if has_results { latest + 2 } else { latest + 1 });
        }
        // Only a little is kept, so that many requests can follow before more must go. It begins with a reply.
        let mut left = Size { bytes: self.room.bytes / 8, messages: self.room.messages / 2 };
        let mut first_kept = latest;
        for at in (0..work.len()).rev() {
            let size = Size::of(&work[at..=at]);
            if !left.holds(size) {
                break;
            }
            left = left.less(size);
            if matches!(*work[at], Message::Assistant(_)) {
                first_kept = at;
            }
        }
        Some(first_kept)
    }

    /// Of these messages, the first `seen` have been sent to the model, and so have passed the hooks.
    pub(crate) fn leave_out(
        &mut self,
        messages: &[Arc<Message>],
        seen: usize,
        summary: Option<String>,
        tools: &[Tool],
    ) {
        self.record.add(messages, seen, summary, tools);
        self.results.set_list_of_calls(self.record.list_of_calls());
        let note = self.record.to_text(self.record_limit(), Some(&self.reader().name));
        self.note = Some(Arc::new(Message::user(note)));
        self.needs_reader = true;
    }

    pub(crate) fn summary(&self) -> Option<&str> {
        self.record.summary()
    }

    /// For later turns: how many of the model's rounds of calls have been left out, and the record of them.
    pub(crate) fn condensed(&self) -> (usize, String) {
        (self.record.rounds(), self.record.to_text(self.record_limit(), None))
    }

    /// What the work leaves for earlier turns. It shrinks a quarter at a time, so that most requests keep their start.
    pub(crate) fn room_for_history(&self, work: &[Arc<Message>]) -> Size {
        let round_up = |used: usize, step: usize| used.checked_next_multiple_of(step).unwrap_or(used);
        let used = self.used(work);
        let left = self.free.less(used.combine(self.whole.quarter(), round_up));
        // Rounding must not take the reserved room, as long as that is really free.
        let reserved = self.reserved.combine(self.free.less(used), usize::min);
        left.combine(reserved, usize::max)
    }

    pub(crate) fn used(&self, work: &[Arc<Message>]) -> Size {
        Size::of(work).plus(Size::of(self.note.as_slice()))
    }

    /// For a model whose context has overflowed. Returns `false` if the work cannot be made smaller.
    pub(crate) fn halve(&mut self, work: &[Arc<Message>]) -> bool {
        let used = self.used(work).bytes;
        let is_possible = used > MIN_WORK && used / 2 < self.room.bytes;
        if is_possible {
            self.room.bytes = used / 2;
        }
        is_possible
    }

    fn record_limit(&self) -> usize {
        (self.room.bytes / 3).min(MAX_RECORD)
    }
}
