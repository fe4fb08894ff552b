//! Reading `tools`: what all tools have in common. Each type has a file of its own.

mod approvers;
mod chain;
mod child;
mod command;
mod files;
mod http;
mod mcp;
mod mcp_json;
mod memory;
mod openapi;
mod planned;
mod sandbox;
mod search;
mod shell;
mod types;
mod writes;

use std::sync::Arc;

use stepkeep_agent::{Chain, Mcp, Tool, Unbound};
use stepkeep_core::{Edition, Impact, closest};
use stepkeep_engine::{Approval, Retry};
use stepkeep_expr::Names;
use stepkeep_schema::Schema;

pub(crate) use self::chain::LinkUse;
pub(crate) use self::http::TokenFile;
pub(crate) use self::openapi::Api;
pub(crate) use self::types::{ALL_FIELDS, TYPE_NAMES};
use self::types::{FUNCTION, TYPES, ToolType};
use self::writes::Deferred;
use crate::fields::EFFECTS;
use crate::in_scope::CALL;
use crate::reader::{Reader, as_flag};
use crate::yaml::Node;

/// The most that `max_output` may be. A journal entry holds the whole of it.
const MAX_OUTPUT: u64 = 64 << 20;

/// A tool's fields, which may also stand under its `config`.
#[derive(Clone, Copy)]
pub(crate) struct Declaration<'n>(pub(crate) &'n Node);

impl<'n> Declaration<'n> {
    pub(crate) fn get(self, name: &str) -> Option<&'n Node> {
        self.0.get(name).or_else(|| self.0.get("config")?.get(name))
    }

    /// `include`, under either of its names.
    fn include(self) -> Option<&'n Node> {
        self.get("include").or(self.get("toolNames"))
    }
}

impl Reader<'_> {
    /// `agent_name` names the agent that has them, if one does. `attempts` replaces the default for idempotent tools.
    pub(crate) fn tools<'n>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n Node>,
        agent_name: &str,
        attempts: Option<u32>,
    ) -> Vec<Tool> {
        // Agents of one name that are written inside different files must not share their memories.
        self.memory_agent = match (self.name.as_str(), agent_name) {
            ("", _) => None,
            (file, agent) if agent.is_empty() || agent == file => Some(file.into()),
            (file, agent) => Some(format!("{file}.{agent}")),
        };
        let mut tools = Vec::new();
        let mut deferred = Vec::new();
        let mut names = std::collections::HashSet::new();
        for node in nodes.into_iter().filter(|node| node.is_map()) {
            if Declaration(node).get("enabled").and_then(|flag| self.flag(flag)) == Some(false) {
                continue;
            }
            let mentioned = self.mentions.len();
            let declared = self.declared(Declaration(node));
            let is_api = Declaration(node).get("spec").is_some();
            for tool in declared {
                let own = openapi::with_own_settings(Declaration(node), &tool.name);
                let fields = Declaration(own.as_ref().unwrap_or(node));
                let mut tool = self.with_settings(tool, fields, attempts);
                if self.reads_newer_fields() {
                    tool = self.with_write_settings(tool, fields);
                }
                for mention in self.mentions.split_off(mentioned).iter().filter(|mention| mention.path.root == "args") {
                    // A setting for all operations may read an argument that only some of them have.
                    let is_its_own = !is_api || own.as_ref().is_some_and(|own| own.span.contains(&mention.span.start));
                    if is_its_own && let Some(schema) = &tool.parameters {
                        self.check_key(&mention.span, "args", mention.path.keys.first(), schema.source());
                    }
                }
                if tool.is::<Mcp>() || names.insert(tool.name.clone()) {
                    if self.reads_newer_fields() {
                        deferred.extend(Deferred::of(tools.len(), &tool, fields));
                    }
                    tools.push(tool);
                } else {
                    let span = &node.get("name").unwrap_or(node).span;
                    self.error_if_strict(
                        span,
                        format!("there is already a tool `{}`, so this one cannot be called", tool.name),
                    );
                }
            }
            self.mentions.truncate(mentioned);
        }
        self.check_links(&tools);
        Chain::connect(&mut tools);
        self.read_deferred(&mut tools, &deferred, agent_name);
        self.loader.undos.add(&tools);
        self.loader.needs.names.add_tools(&tools);
        tools
    }

    fn declared(&mut self, fields: Declaration<'_>) -> Vec<Tool> {
        let Some(tool_type) = self.tool_type(fields) else { return Vec::new() };
        let all_fields = TYPES.iter().flat_map(|other| other.fields).map(|field| field.name);
        for name in all_fields.filter(|name| !tool_type.ignores_other_fields && !tool_type.reads(name)) {
            if let Some(stray) = fields.get(name) {
                let readers: Vec<_> = TYPES
                    .iter()
                    .filter(|other| other.reads(name))
                    .map(|other| format!("`type: {}`", other.name))
                    .collect();
                self.error_if_strict(&stray.span, format!("`{name}` has no effect without {}", readers.join(" or ")));
            }
        }
        (tool_type.read)(self, fields)
    }

    /// For a declaration of one named tool. If `make` finds no implementation in it, it is a function.
    fn one_tool(&mut self, fields: Declaration<'_>, make: impl FnOnce(&mut Self, &str) -> Option<Tool>) -> Vec<Tool> {
        let Some(name) = fields.0.get("name").and_then(|name| self.text(name)) else {
            self.error_if_strict(&fields.0.span, "this tool has no `name`, so nothing can call it");
            return Vec::new();
        };
        let mut tool = make(self, &name).unwrap_or_else(|| self.function(name, fields));

        if let Some(description) = fields.get("description").and_then(|text| self.text(text)) {
            tool.description = description;
        }
        let parameters = ["parameters", "inputSchema", "input_schema"].into_iter().find_map(|name| fields.get(name));
        if let Some(schema) = parameters.and_then(|schema| self.parameters(schema)) {
            tool.parameters = Some(schema);
            tool.fills_defaults = true;
        }
        vec![tool]
    }

    fn function(&mut self, name: String, fields: Declaration<'_>) -> Tool {
        if let Some(binding) = self.loader.bindings.get_mut(&name) {
            binding.is_used = true;
            return binding.tool.clone();
        }
        self.loader.needs.unbound.insert(name.clone());
        self.with_declared_effect(Tool::new(name, Unbound), fields)
    }

    /// For a tool that is made of other calls.
    fn refuse_call_settings(&mut self, fields: Declaration<'_>) {
        for name in ["effect", "idempotent", "timeout", "retry", "cache"] {
            if let Some(stray) = fields.get(name) {
                self.error_if_strict(
                    &stray.span,
                    format!("`{name}` has no effect here: the calls inside this tool have their own"),
                );
            }
        }
    }

    /// `None` for a type that cannot run here.
    fn tool_type(&mut self, fields: Declaration<'_>) -> Option<&'static ToolType> {
        let Some(node) = fields.0.get("type") else { return Some(&FUNCTION) };
        let written = self.text(node)?.to_lowercase();
        if let Some(known) = TYPES.iter().find(|known| known.name == written) {
            return Some(if self.is_implemented_by_host(known, node, fields) { &FUNCTION } else { known });
        }
        if self.strict {
            self.unknown(&node.span, "type of tool", &written, TYPE_NAMES);
            return None;
        }
        let near = closest(&written, TYPE_NAMES).map(|near| format!("did you mean `{near}`?"));
        self.warn(&node.span, format!("a tool of type `{written}` is treated as a function")).help = near;
        Some(&FUNCTION)
    }

    /// Other OSSA files use the types `shell`, `memory` and `search` for tools that their host implements.
    fn is_implemented_by_host(&mut self, tool_type: &ToolType, node: &Node, fields: Declaration<'_>) -> bool {
        let name = fields.0.get("name");
        let is_bound = name.and_then(Node::text).is_some_and(|name| self.loader.bindings.contains_key(name));
        let why = match tool_type.name {
            "shell" | "memory" | "search" if is_bound || !self.reads_newer_fields() => return true,
            "shell" | "memory" if name.is_some() || fields.get("command").is_some() => "a `name` or a `command`",
            "search" if fields.get("root").is_none() => "no `root`",
            _ => return false,
        };
        self.error_if_strict(
            &node.span,
            format!("a tool of type `{}` with {why} is treated as a function", tool_type.name),
        );
        true
    }

    /// False for a run of the first edition, which ignores fields such as `skills`, `sandbox` and `undo`. Its OSSA
    /// files may use those names for other things, and it must go on as it began.
    pub(crate) fn reads_newer_fields(&self) -> bool {
        self.loader.definition.edition > Edition::First
    }

    /// For a declaration of a fixed set of tools: those that its `include` names, or else all.
    fn included(&mut self, fields: Declaration<'_>, kind: &str, mut tools: Vec<Tool>) -> Vec<Tool> {
        for name in ["effect", "idempotent", "parameters"] {
            if let Some(stray) = fields.get(name) {
                self.error_if_strict(&stray.span, format!("`{name}` has no effect: each of the {kind}s has its own"));
            }
        }
        let include = if self.reads_newer_fields() { fields.include() } else { fields.get("include") };
        let Some(names) = include.map(|names| self.names(names)) else { return tools };
        for (name, span) in names.iter().filter(|(name, _)| tools.iter().all(|tool| tool.name != *name)) {
            self.unknown(span, kind, name, tools.iter().map(|tool| tool.name.as_str()));
        }
        tools.retain(|tool| names.iter().any(|(name, _)| *name == tool.name));
        tools
    }

    /// OSSA's examples also write just the properties, or a list of them.
    fn parameters(&mut self, node: &Node) -> Option<Schema> {
        const KEYWORDS: &[&str] =
            &["type", "properties", "$ref", "$defs", "not", "if", "additionalProperties", "patternProperties"];
        let is_property = |entry: &crate::yaml::Entry| entry.value.is_map() && !KEYWORDS.contains(&&*entry.name);
        let mut schema = self.json(node);
        if !node.entries().is_empty() && node.entries().iter().all(is_property) {
            schema = serde_json::json!({"type": "object", "properties": schema});
        }
        let unfit = |fault: stepkeep_schema::SchemaError| {
            self.error_if_strict(
                &node.span,
                "this is not a valid JSON Schema, so no arguments can be checked against it",
            )
            .help(fault.to_string());
        };
        Schema::new(schema).map_err(unfit).ok()
    }

    fn with_declared_effect(&mut self, tool: Tool, fields: Declaration<'_>) -> Tool {
        let effect = match fields.get("effect").and_then(|effect| self.choice(effect, EFFECTS)) {
            Some("read") => Impact::Read,
            Some("write") => Impact::Write,
            Some(_) => Impact::Destructive,
            None => tool.effect,
        };
        tool.with_effect(effect, fields.get("idempotent").and_then(|flag| self.flag(flag)))
    }

    fn with_settings(&mut self, tool: Tool, fields: Declaration<'_>, attempts: Option<u32>) -> Tool {
        let retry = match attempts {
            Some(attempts) if tool.idempotent && !tool.is::<Mcp>() => Retry::times(attempts),
            _ => tool.retry,
        };
        let max_output = fields.get("max_output").and_then(|node| match self.count(node, 1)? {
            bytes @ ..=MAX_OUTPUT => bytes.try_into().ok(),
            _ => self.expected(node, &format!("at most {MAX_OUTPUT} bytes")),
        });
        let cache = fields.get("cache").and_then(|node| match tool.effect.is_read() {
            true => self.duration(node),
            // One declaration gives several tools, and `cache` is for the reads among them.
            false if tool.is::<files::FileAction>() || fields.get("spec").is_some() => None,
            false => self.expected(node, "no `cache` on a tool whose `effect` is not `read`"),
        });
        let key = fields.get("idempotency_key").and_then(|key| self.template(key, CALL));
        Tool {
            cache: cache.or(tool.cache),
            idempotency_key: key
                .map(|key| Arc::new(move |names: &Names| Ok(key.text(names)?)) as _)
                .or(tool.idempotency_key),
            timeout: fields.get("timeout").and_then(|timeout| self.duration(timeout)).unwrap_or(tool.timeout),
            retry: fields.get("retry").map_or(retry, |retry| self.retry(retry)),
            approval: stricter(
                fields.get("approval").and_then(|rule| self.approval(rule)).unwrap_or(Approval::ByMode),
                tool.approval,
            ),
            approvers: self.tool_approvers(fields, tool.approvers.clone()),
            approval_timeout: fields
                .get("approval_timeout")
                .and_then(|timeout| self.duration(timeout))
                .or(tool.approval_timeout),
            parse: fields.get("parse").and_then(|flag| self.flag(flag)).unwrap_or(tool.parse),
            max_output: max_output.or(tool.max_output),
            ..tool
        }
    }

    fn approval(&mut self, node: &Node) -> Option<Approval> {
        let text = self.text(node)?.trim().to_lowercase();
        Some(match (text.as_str(), as_flag(&text)) {
            ("always", _) | (_, Some(true)) => Approval::Always,
            ("never", _) | (_, Some(false)) => Approval::Never,
            _ => {
                let rule = self.condition(node, CALL)?;
                Approval::When(Arc::new(move |args, run| {
                    rule.holds(&Names::default().in_run(run).with("args", args)).map_err(|fault| fault.to_string())
                }))
            }
        })
    }
}

/// Where a function and its implementation both have a rule, either can call for approval.
fn stricter(one: Approval, other: Approval) -> Approval {
    match (one, other) {
        (Approval::When(one), Approval::When(other)) => {
            Approval::When(Arc::new(move |args, run| Ok(one(args, run)? || other(args, run)?)))
        }
        (Approval::ByMode, only) | (only, Approval::ByMode) => only,
        (Approval::Never, only) | (only, Approval::Never) => only,
        _ => Approval::Always,
    }
}
