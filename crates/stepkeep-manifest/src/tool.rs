//! Reading `tools`.

use std::sync::Arc;

use stepkeep_agent::{Action, Chain, TokenFile, Tool};
use stepkeep_core::{Data, Impact, closest};
use stepkeep_engine::{Approval, Retry};
use stepkeep_expr::{Names, Template};
use stepkeep_http::Method;
use stepkeep_schema::Schema;
use stepkeep_tools::FileTool;

use crate::fields::{EFFECTS, METHODS, TOOL_TYPES};
use crate::reader::{Reader, as_flag};
use crate::yaml::{Kind, Node, Span};

/// What a tool's templates can read.
const CALL: &[&str] = &["args", "run"];

/// The most that `max_output` may be. A journal entry holds the whole of it.
const MAX_OUTPUT: u64 = 64 << 20;

/// The fields that only one type of tool reads.
const OWNERS: &[(&str, &str)] = &[
    ("endpoint", "http"),
    ("method", "http"),
    ("headers", "http"),
    ("auth", "http"),
    ("command", "command"),
    ("env", "command"),
    ("root", "files"),
    ("calls", "chain"),
    ("file", "agent"),
    ("server", "mcp"),
];

/// A tool's fields, which may also stand under its `config`.
#[derive(Clone, Copy)]
pub(crate) struct Declaration<'n>(pub(crate) &'n Node);

impl<'n> Declaration<'n> {
    pub(crate) fn get(self, name: &str) -> Option<&'n Node> {
        self.0.get(name).or_else(|| self.0.get("config")?.get(name))
    }
}

impl Reader<'_> {
    /// `attempts` replaces the default for idempotent tools.
    pub(crate) fn tools<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>, attempts: Option<u32>) -> Vec<Tool> {
        let (mut tools, mut names) = (Vec::new(), std::collections::HashSet::new());
        let mut links = Vec::new();
        for node in nodes.into_iter().filter(|node| node.is_map()) {
            if Declaration(node).get("enabled").and_then(|flag| self.flag(flag)) == Some(false) {
                continue;
            }
            let mentioned = self.mentions.len();
            for tool in self.declared(Declaration(node), &mut links) {
                let tool = self.with_settings(tool, Declaration(node), attempts);
                for mention in self.mentions.split_off(mentioned).iter().filter(|mention| mention.path.root == "args") {
                    let Some(schema) = &tool.parameters else { break };
                    self.check_key(&mention.span, "args", mention.path.keys.first(), schema.source());
                }
                if matches!(tool.action, Action::McpServer(_)) || names.insert(tool.name.clone()) {
                    tools.push(tool);
                } else {
                    let span = &node.get("name").unwrap_or(node).span;
                    self.object(span, format!("there is already a tool `{}`, so this one cannot be called", tool.name));
                }
            }
            self.mentions.truncate(mentioned);
        }
        self.check_links(&tools, &links);
        Chain::connect(&mut tools);
        tools
    }

    /// The tools that a declaration stands for, with the defaults of their type.
    fn declared(&mut self, fields: Declaration<'_>, links: &mut Vec<(String, String, Span)>) -> Vec<Tool> {
        let kind = self.tool_type(fields);
        if kind == Some("mcp") {
            if let Some(auth) = fields.get("auth") {
                self.object(&auth.span, "`auth` is not sent to an MCP server; write the header under `headers`");
            }
            return vec![self.mcp(fields)];
        }
        for (name, owner) in OWNERS.iter().filter(|(_, owner)| kind.is_some_and(|kind| kind != *owner)) {
            if let Some(stray) = fields.get(name) {
                self.object(&stray.span, format!("`{name}` has no effect without `type: {owner}`"));
            }
        }
        if kind == Some("files") {
            return self.file_tools(fields);
        }
        if let Some(stray) = fields.get("include").filter(|_| kind.is_some()) {
            self.object(&stray.span, "`include` has no effect without `type: mcp` or `type: files`");
        }
        let name = fields.0.get("name").and_then(|name| self.text(name));
        let (Some(kind), Some(name)) = (kind, name) else {
            if kind.is_some() {
                self.object(&fields.0.span, "this tool has no `name`, so nothing can call it");
            }
            return Vec::new();
        };
        let action = match kind {
            "http" => self.http(fields),
            "command" => self.command(fields),
            _ => None,
        };
        let composite = match kind {
            "chain" => Some(self.chain(&name, fields.get("calls"), fields.get("output"), links)),
            "agent" => self.child_tool(&name, fields.get("file"), fields.0),
            _ => None,
        };
        for name in ["effect", "idempotent", "timeout", "retry", "cache", "approval_timeout"]
            .into_iter()
            .filter(|_| composite.is_some())
        {
            if let Some(stray) = fields.get(name) {
                self.object(
                    &stray.span,
                    format!("`{name}` has no effect here: the calls inside this tool have their own"),
                );
            }
        }
        let mut tool = match (composite, action, self.loader.bindings.get_mut(&name)) {
            (Some(composite), ..) => composite,
            (_, None, Some(binding)) => {
                binding.is_used = true;
                binding.tool.clone()
            }
            (_, action, _) => self.with_effect(
                Tool::new(name, action.unwrap_or(Action::Unbound)),
                fields.get("effect"),
                fields.get("idempotent"),
            ),
        };
        if matches!(tool.action, Action::Unbound) {
            self.loader.needs.unbound.insert(tool.name.clone());
        }
        if let Some(description) = fields.get("description").and_then(|text| self.text(text)) {
            tool.description = description;
        }
        let parameters = ["parameters", "inputSchema", "input_schema"].into_iter().find_map(|name| fields.get(name));
        tool.parameters = parameters.and_then(|schema| self.parameters(schema)).or(tool.parameters);
        vec![tool]
    }

    /// `None` for a type that cannot run here.
    fn tool_type(&mut self, fields: Declaration<'_>) -> Option<&'static str> {
        let Some(node) = fields.0.get("type") else { return Some("function") };
        let written = self.text(node)?.to_lowercase();
        if let Some(known) = TOOL_TYPES.iter().find(|known| **known == written) {
            return Some(known);
        }
        if self.strict {
            self.unknown(&node.span, "type of tool", &written, TOOL_TYPES.iter().copied());
            return None;
        }
        let near = closest(&written, TOOL_TYPES.iter().copied()).map(|near| format!("did you mean `{near}`?"));
        self.warn(&node.span, format!("a tool of type `{written}` is treated as a function")).help = near;
        Some("function")
    }

    fn http(&mut self, fields: Declaration<'_>) -> Option<Action> {
        let Some(node) = fields.get("endpoint") else {
            self.object(&fields.0.span, "this `http` tool has no `endpoint`, and so no implementation");
            return None;
        };
        let written = node.text().unwrap_or_default();
        for (name, value) in written.split(['?', '&']).skip(1).filter_map(|parameter| parameter.split_once('=')) {
            self.note_credentials(name, value);
        }
        if !["http://", "https://", "${", "{{"].iter().any(|start| written.to_lowercase().starts_with(start)) {
            self.object(&node.span, "an endpoint must begin with http:// or https://");
        }
        let method = fields.get("method").and_then(|method| self.choice(method, METHODS)?.parse().ok());
        let auth = fields.get("auth").and_then(|auth| Some((auth, self.auth_header(auth)?)));
        let mut headers: Vec<_> =
            auth.and_then(|(auth, header)| self.credentials(auth.get("credentials")?, header)).into_iter().collect();
        let token = auth.filter(|_| headers.is_empty()).and_then(|(auth, (header, prefix))| {
            let node = auth.get("tokenPath")?;
            let path = self.text(node)?;
            if path.chars().all(|c| c.is_ascii_uppercase() || c == '_') {
                self.warn(&node.span, "this is read as the name of a file")
                    .help(format!("for a variable, write `credentials: {path}`"));
            }
            Some(TokenFile { path: self.folder.join(path), header, prefix })
        });
        self.loader.needs.tokens.extend(token.clone());
        headers.extend(self.templates(fields.get("headers"), CALL));
        Some(Action::Http {
            method: method.unwrap_or(Method::GET),
            endpoint: self.compile(node, CALL, Template::url)?,
            headers,
            token,
        })
    }

    /// The header that a credential goes in, and what stands before it there.
    fn auth_header(&mut self, auth: &Node) -> Option<(&'static str, &'static str)> {
        match auth.get("type").and_then(Node::text).unwrap_or("bearer").to_lowercase().as_str() {
            "none" => None,
            "bearer" | "token" => Some(("authorization", "Bearer ")),
            "apikey" | "api_key" => Some(("x-api-key", "")),
            other => {
                self.object(
                    &auth.span,
                    format!("`auth` of type `{other}` is not sent; write the header under `headers`"),
                );
                None
            }
        }
    }

    fn credentials(&mut self, node: &Node, (header, prefix): (&str, &str)) -> Option<(String, Template)> {
        let written = self.written(node)?;
        let value = if written.contains("${") {
            written.into()
        } else {
            format!("${{{}}}", written.trim_start_matches("env:"))
        };
        let text = format!("{prefix}{value}");
        if stepkeep_expr::variables(&text).next().is_none() {
            self.object(&node.span, "`credentials` must name a variable, such as API_TOKEN, so nothing is sent");
            return None;
        }
        self.note_credentials(header, &text);
        let node = Node { span: node.span.clone(), kind: Kind::Scalar { text: text.into(), quoted: true } };
        Some((header.into(), self.template(&node, &[])?))
    }

    fn command(&mut self, fields: Declaration<'_>) -> Option<Action> {
        let argv = self.argv(fields.get("command"), fields.0, CALL)?;
        Some(Action::Command { argv, env: self.templates(fields.get("env"), CALL), folder: self.folder.clone() })
    }

    pub(crate) fn argv(&mut self, node: Option<&Node>, holder: &Node, scope: &[&str]) -> Option<Vec<Template>> {
        match node.map(|node| &node.kind) {
            Some(Kind::List(items)) if !items.is_empty() => {
                self.loader.needs.folders.insert(self.folder.clone());
                Some(items.iter().filter_map(|item| self.template(item, scope)).collect())
            }
            _ => {
                let help = "no shell reads it, so write each word as an element, as in [git, status]";
                self.object(&node.unwrap_or(holder).span, "`command` must be a list of a program and its arguments")
                    .help(help);
                None
            }
        }
    }

    fn file_tools(&mut self, fields: Declaration<'_>) -> Vec<Tool> {
        for name in ["effect", "idempotent", "parameters"] {
            if let Some(stray) = fields.get(name) {
                self.object(&stray.span, format!("`{name}` has no effect: each of the file tools has its own"));
            }
        }
        let node = fields.get("root").or_else(|| self.required(fields.0, "root"));
        let Some((node, root)) = node.and_then(|node| Some((node, self.text(node)?))) else { return Vec::new() };
        if root.contains("{{") {
            self.object(&node.span, "`root` is not a template: it names one folder for all runs");
        }
        let root = self.folder.join(root);
        self.loader.needs.folders.insert(root.clone());
        let (all, included) = (FileTool::ALL.map(FileTool::name), fields.get("include").map(|names| self.names(names)));
        for (name, span) in included.iter().flatten().filter(|(name, _)| !all.contains(&name.as_str())) {
            self.unknown(span, "file tool", name, all);
        }
        let is_included =
            |tool: &FileTool| included.as_ref().is_none_or(|names| names.iter().any(|(name, _)| name == tool.name()));
        let tools = FileTool::ALL.into_iter().filter(is_included).map(|tool| Tool {
            description: tool.description().into(),
            parameters: Schema::new(tool.parameters()).ok(),
            ..Tool::new(tool.name(), Action::Files { root: root.clone(), tool })
        });
        tools.collect()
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
            self.object(&node.span, "this is not a valid JSON Schema, so no arguments can be checked against it")
                .help(fault.to_string());
        };
        Schema::new(schema).map_err(unfit).ok()
    }

    pub(crate) fn with_effect(&mut self, tool: Tool, effect: Option<&Node>, idempotent: Option<&Node>) -> Tool {
        let effect = match effect.and_then(|effect| self.choice(effect, EFFECTS)) {
            Some("read") => Impact::Read,
            Some("write") => Impact::Write,
            Some(_) => Impact::Destructive,
            None => tool.effect,
        };
        tool.with_effect(effect, idempotent.and_then(|flag| self.flag(flag)))
    }

    fn with_settings(&mut self, tool: Tool, fields: Declaration<'_>, attempts: Option<u32>) -> Tool {
        let retry = attempts
            .filter(|_| tool.idempotent && !matches!(tool.action, Action::McpServer(_)))
            .map_or(tool.retry, Retry::times);
        let max_output = fields.get("max_output").and_then(|node| match self.count(node, 1)? {
            bytes @ ..=MAX_OUTPUT => bytes.try_into().ok(),
            _ => self.expected(node, &format!("at most {MAX_OUTPUT} bytes")),
        });
        let cache = fields.get("cache").and_then(|node| match tool.effect.is_read() {
            true => self.duration(node),
            false if matches!(tool.action, Action::Files { .. }) => None,
            false => self.expected(node, "no `cache` on a tool whose `effect` is not `read`"),
        });
        Tool {
            cache: cache.or(tool.cache),
            idempotency_key: fields
                .get("idempotency_key")
                .and_then(|key| self.template(key, CALL))
                .or(tool.idempotency_key),
            timeout: fields.get("timeout").and_then(|timeout| self.duration(timeout)).unwrap_or(tool.timeout),
            retry: fields.get("retry").map_or(retry, |retry| self.retry(retry)),
            approval: stricter(
                fields.get("approval").and_then(|rule| self.approval(rule)).unwrap_or(Approval::ByMode),
                tool.approval,
            ),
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
                let rule = self.condition(node, &["args"])?;
                Approval::When(Arc::new(move |args| {
                    rule.holds(&Names::default().with("args", args)).map_err(|fault| fault.to_string())
                }))
            }
        })
    }
}

/// Where a function and its implementation both have a rule, either can call for approval.
fn stricter(one: Approval, other: Approval) -> Approval {
    match (one, other) {
        (Approval::When(one), Approval::When(other)) => {
            Approval::When(Arc::new(move |args: &Data| Ok(one(args)? || other(args)?)))
        }
        (Approval::ByMode, only) | (only, Approval::ByMode) => only,
        (Approval::Never, only) | (only, Approval::Never) => only,
        _ => Approval::Always,
    }
}
