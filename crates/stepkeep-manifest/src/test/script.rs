//! Reading what a case has tools, models and people do.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Decision, Failure, FailureKind, ModelFault, TryError, json};
use stepkeep_llm::{Completion, ModelReply, ToolCall};

use super::fields::PLAIN_MOVES;
use super::read::TestReader;
use super::{GateFilter, Located, Mention, Move, Reply, StandIn, ToolScript};
use crate::data::value_of;
use crate::yaml::{Entry, Kind, Node};

impl TestReader<'_> {
    /// Adds the tools of `node` to `script`, replacing any of the same name.
    pub(super) fn tool_script(&mut self, node: &Node, mut script: ToolScript) -> ToolScript {
        for entry in self.file.map(node.get("tools")) {
            self.mention(&entry.span, Mention::Tool(entry.name.to_string()));
            let nodes = match &entry.value.kind {
                Kind::List(nodes) if !nodes.is_empty() => nodes,
                _ => std::slice::from_ref(&entry.value),
            };
            let stand_ins = nodes.iter().filter_map(|node| self.stand_in(node)).collect();
            script.live.remove(&*entry.name);
            script.stand_ins.insert(entry.name.to_string(), stand_ins);
        }
        for (name, span) in self.names(node.get("live")) {
            if node.get("tools").is_some_and(|tools| tools.entry(&name).is_some()) {
                self.file.error(&span, format!("`{name}` cannot both be `live` and have a stand-in"));
            }
            self.mention(&span, Mention::ToolOrServer(name.clone()));
            script.stand_ins.remove(&name);
            script.live.insert(name);
        }
        for entry in self.file.map(node.get("servers")) {
            self.mention(&entry.span, Mention::Server(entry.name.to_string()));
            for tool in self.file.list(Some(&entry.value)) {
                self.file.required(tool, "name");
            }
            script.servers.insert(entry.name.to_string(), Arc::new(value_of(&entry.value)));
        }
        script
    }

    fn stand_in(&mut self, node: &Node) -> Option<StandIn> {
        let given = self.one_of(node, &["result", "error", "no_answer"], "a stand-in")?;
        self.file.only_with(node, &["status", "transient"], &["error"]);
        let answer = match &*given.name {
            "result" => Ok(value_of(&given.value)),
            "error" => Err(self.tool_error(node, &given.value)?),
            _ => {
                self.require_true(&given.value)?;
                Err(TryError::Unanswered(Failure::new(FailureKind::Timeout, "it gave no answer")))
            }
        };
        let times = node.get("times").and_then(|times| self.file.count(times, 1));
        Some(StandIn { args: node.get("args").map(value_of), times, answer })
    }

    fn tool_error(&mut self, node: &Node, message: &Node) -> Option<TryError> {
        let status =
            node.get("status").and_then(|status| self.file.parsed(status, "a status", |text| text.parse().ok()));
        let failure = Failure::new(FailureKind::Tool, self.file.written(message)?).with_status(status);
        let is_transient = node.get("transient").and_then(|flag| self.file.flag(flag));
        Some(if is_transient.unwrap_or(status.is_some_and(stepkeep_http::is_transient)) {
            TryError::Transient { failure, after: None }
        } else {
            TryError::Final(failure)
        })
    }

    pub(super) fn reply(&mut self, node: &Node) -> Option<Reply> {
        self.file.only_with(node, &["args"], &["call"]);
        self.file.only_with(node, &["transient"], &["error"]);
        let said = node.entry("say");
        if let (Some(_), Some(error)) = (said, node.entry("error")) {
            self.file.error(&error.span, "a reply cannot have both `say` and `error`");
        }
        let given = self.file.one_of(node, &["call", "calls", "error"], "a reply").or(said);
        let given = given.or_else(|| self.file.expected(node, "a reply with `say`, `call`, `calls` or `error`"))?;
        let text = said.map(|said| said.value.text().map_or_else(|| value_of(&said.value).to_string(), String::from));
        let calls = match &*given.name {
            "call" => Vec::from_iter(self.scripted_call(node, "call")),
            "calls" => {
                self.file.list(Some(&given.value)).iter().filter_map(|call| self.scripted_call(call, "tool")).collect()
            }
            _ => Vec::new(),
        };
        let answer = if &*given.name == "error" {
            Err(self.model_error(node, &given.value)?)
        } else {
            Ok(Completion::new(ModelReply { text: text.unwrap_or_default(), calls, ..ModelReply::default() }, None))
        };
        Some(Reply {
            step: self.mentioned(node, "step", Mention::Step),
            task: node.get("task").and_then(|task| self.file.count(task, 1)).map(|task| task as usize),
            when: self.text(node, "when"),
            answer,
        })
    }

    fn model_error(&mut self, node: &Node, message: &Node) -> Option<TryError> {
        let failure = Failure::new(FailureKind::Model, self.file.written(message)?);
        Some(if node.get("transient").and_then(|flag| self.file.flag(flag)).unwrap_or(true) {
            TryError::Transient { failure: Failure { fault: Some(ModelFault::Unreachable), ..failure }, after: None }
        } else {
            TryError::Final(failure)
        })
    }

    /// Arguments that are text stay as they are, since a model may write something that is not JSON.
    fn scripted_call(&mut self, node: &Node, field: &str) -> Option<ToolCall> {
        self.file.required(node, field)?;
        let arguments = json::to_text(&node.get("args").map_or(json!({}), value_of));
        Some(ToolCall { id: String::new(), name: self.mentioned(node, field, Mention::Tool)?, arguments })
    }

    pub(super) fn next_move(&mut self, node: &Node) -> Option<Located<Move>> {
        let plain = |decision| Move::Decide { decision, by: None, gate: GateFilter::default() };
        let read = match &node.kind {
            Kind::Map(_) => self.move_with_fields(node)?,
            _ => match self.file.choice(node, PLAIN_MOVES)? {
                "approve" => plain(Decision::Approve { args: None }),
                "reject" => plain(Decision::Reject { reason: None }),
                _ => Move::Cancel,
            },
        };
        Some(self.located(&node.span, read))
    }

    fn move_with_fields(&mut self, node: &Node) -> Option<Move> {
        let given = self.one_of(node, &["approve", "reject", "answer", "signal", "wait"], "an entry of `gates`")?;
        self.file.only_with(node, &["args"], &["approve"]);
        self.file.only_with(node, &["value"], &["signal"]);
        self.file.only_with(node, &["by", "step", "tool", "when"], &["approve", "reject", "answer"]);
        let value = &given.value;
        let decision = match &*given.name {
            "wait" => return self.file.duration(value).map(Move::Wait),
            "signal" => {
                let event = self.file.written(value)?.into();
                return Some(Move::Signal { event, value: node.get("value").map(value_of).unwrap_or_default() });
            }
            "answer" => Decision::Answer { value: Arc::new(value_of(value)) },
            "approve" => {
                self.require_true(value)?;
                Decision::Approve { args: node.get("args").map(|args| Arc::new(value_of(args))) }
            }
            _ if value.unquoted().is_some_and(|flag| flag.is_boolean()) => {
                self.require_true(value)?;
                Decision::Reject { reason: None }
            }
            _ => Decision::Reject { reason: Some(self.file.written(value)?.into()) },
        };
        let gate = GateFilter {
            step: self.mentioned(node, "step", Mention::Step),
            tool: self.mentioned(node, "tool", Mention::Tool),
            when: self.text(node, "when"),
        };
        Some(Move::Decide { decision, by: self.text(node, "by"), gate })
    }

    fn one_of<'n>(&mut self, node: &'n Node, fields: &[&str], holder: &str) -> Option<&'n Entry> {
        let found = self.file.one_of(node, fields, holder);
        found.or_else(|| self.file.expected(node, &format!("{holder} with one of `{}`", fields.join("`, `"))))
    }

    fn require_true(&mut self, node: &Node) -> Option<()> {
        if self.file.flag(node)? { Some(()) } else { self.file.expected(node, "true") }
    }
}
