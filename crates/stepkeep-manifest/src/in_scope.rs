//! The names that each template and condition may read. The reader checks them, and the schema for editors lists them.

pub(crate) type Names = &'static [&'static str];

/// A step's action, and what `for_each` adds for it.
pub(crate) const VISIT: Names = &["input", "state", "steps", "visits", "last", "run", "context", "now"];
pub(crate) const ITEM: Names = &["item", "index"];
/// Patches and routes.
pub(crate) const AFTER: Names =
    &["input", "state", "steps", "visits", "last", "run", "context", "now", "output", "decisions"];
pub(crate) const LISTENER: Names = &["input", "state", "steps", "visits", "run", "context"];
pub(crate) const FLOW_OUTPUT: Names = &["input", "state", "steps", "visits", "last", "run", "context"];
pub(crate) const CONCURRENCY_KEY: Names = &["input", "run", "context"];
pub(crate) const RUN: Names = &["run", "context"];

/// `on_gate`, and what `link_for` adds for it and for a reminder.
pub(crate) const NOTICE: Names = &["gate", "input", "state", "steps", "visits", "run", "context", "now"];
pub(crate) const LINK: Names = &["link", "approver"];

/// A tool's own fields, and what those that can carry a credential add.
pub(crate) const CALL: Names = &["args", "run", "context"];
pub(crate) const SECRETS: Names = &["secrets"];
pub(crate) const UNDO: Names = &["args", "output", "run", "context"];
pub(crate) const VERIFY: Names = &["args", "idempotency_key", "run", "context"];
pub(crate) const VERIFIED: Names = &["args", "idempotency_key", "output", "run", "context"];
pub(crate) const TOOL_REMINDER: Names = &["args", "gate", "run", "context"];
pub(crate) const PAGE: Names = &["body", "headers", "args", "run", "context"];
pub(crate) const CHAIN: Names = &["args", "calls"];

pub(crate) const DELIVERY: Names = &["input", "event"];
pub(crate) const INBOX_RULE: Names = &["input", "sender"];
