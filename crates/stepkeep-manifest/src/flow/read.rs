//! Reading a flow's `spec`.

use std::collections::BTreeMap;
use std::sync::Arc;

use stepkeep_agent::{Action, Tool};
use stepkeep_core::Graph;
use stepkeep_expr::Pattern;

use super::check::Places;
use super::{FileFlow, Notice};
use crate::agent::DeclaredAgent;
use crate::load::Unit;
use crate::reader::Reader;
use crate::yaml::{Entry, Node};

/// What a flow declares for its steps to name.
pub(super) struct Declared {
    /// `None` for one whose fault has been noted.
    pub(super) agents: BTreeMap<String, Option<DeclaredAgent>>,
    pub(super) tools: Vec<Tool>,
}

impl Reader<'_> {
    pub(crate) fn flow(&mut self, name: &str, spec: &Node) -> FileFlow {
        let agents =
            self.map(spec.get("agents")).iter().map(|entry| (entry.name.to_string(), self.flow_agent(entry))).collect();
        let tools = self.list(spec.get("tools"));
        let declared = Declared { agents, tools: self.tools(tools, None) };
        let mut places = Places::default();
        let steps = self.required(spec, "steps");
        let (steps, bodies): (Vec<_>, _) =
            self.map(steps).iter().map(|entry| self.step(entry, &declared, &mut places)).unzip();
        let state = self.map(spec.get("state")).iter().map(|entry| (entry.name.to_string(), self.json(&entry.value)));
        let flow = FileFlow {
            state: Arc::new(state.collect()),
            name: name.into(),
            host: self.loader.host.clone(),
            graph: Arc::new(Graph::from(steps)),
            bodies,
            input: spec.get("input").and_then(|schema| self.schema(schema)),
            limits: self.limits(spec.get("limits")),
            notice: spec.get("on_gate").and_then(|notice| self.notice(notice, &declared.tools)),
            output: spec
                .get("output")
                .map(|output| self.pattern(output, &["input", "state", "steps", "visits", "last", "run"])),
        };
        if let Some(steps) = spec.entry("steps") {
            self.check(&flow, &places, &steps.span);
        }
        flow
    }

    fn flow_agent(&mut self, entry: &Entry) -> Option<DeclaredAgent> {
        let Some(file) = entry.value.get("file") else { return Some(self.agent(&entry.name, &entry.value)) };
        for extra in entry.value.entries().iter().filter(|field| &*field.name != "file") {
            self.error(&extra.span, format!("an agent that comes from a `file` cannot also have `{}`", extra.name));
        }
        match self.include(file)? {
            Unit::Agent(agent) => Some(agent),
            Unit::Flow(_) => {
                self.error(&file.span, "this is a flow, not an agent").help("run it from a step, with `flow:`");
                None
            }
        }
    }

    pub(crate) fn notice(&mut self, node: &Node, tools: &[Tool]) -> Option<Notice> {
        let tool = self.required(node, "tool")?;
        let (tool, args) = self.tool_call(
            tool,
            node.get("args"),
            tools,
            &["gate", "input", "state", "steps", "visits", "run", "now"],
        )?;
        Some(Notice { tool, args })
    }

    /// The tool that `name` names, and arguments that are held against its schema as far as they can be.
    pub(super) fn tool_call(
        &mut self,
        name: &Node,
        args: Option<&Node>,
        tools: &[Tool],
        scope: &[&str],
    ) -> Option<(Tool, Option<Pattern>)> {
        let (wanted, pattern) = (self.text(name)?, args.map(|args| self.pattern(args, scope)));
        let is_server = |tool: &Tool| matches!(tool.action, Action::McpServer(_));
        let Some(tool) = tools.iter().find(|tool| tool.name == wanted && !is_server(tool)) else {
            // Only a run can ask a server for its tools.
            if tools.iter().any(is_server) {
                return Some((Tool::new(wanted, Action::Listed(Arc::new(tools.into()))), pattern));
            }
            self.unknown(&name.span, "tool", &wanted, tools.iter().map(|tool| tool.name.as_str()));
            return None;
        };
        if let Some(schema) =
            tool.parameters.as_ref().map(|schema| schema.source()).filter(|_| args.is_none_or(Node::is_map))
        {
            for given in args.map_or(&[][..], Node::entries) {
                self.check_key(&given.span, &wanted, Some(&given.name.to_string()), schema);
            }
            let required = schema["required"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
            for missing in required.filter(|name| args.is_none_or(|args| args.entry(name).is_none())) {
                self.error(&args.unwrap_or(name).span, format!("`{wanted}` needs the argument `{missing}`"));
            }
        }
        Some((tool.clone(), pattern))
    }
}
