//! Reading a flow's `spec`.

use std::collections::BTreeMap;
use std::sync::Arc;

use stepkeep_agent::{Agent, Notice, Tool, tool_for_step};
use stepkeep_core::Graph;
use stepkeep_expr::Pattern;

use super::FileFlow;
use super::check::Places;

use crate::reader::Reader;
use crate::yaml::{Entry, Node};

/// What a flow declares for its steps to name.
pub(super) struct Declared {
    /// `None` for one whose fault has been noted.
    pub(super) agents: BTreeMap<String, Option<Arc<Agent>>>,
    pub(super) tools: Vec<Tool>,
}

impl Reader<'_> {
    pub(crate) fn flow(&mut self, name: &str, spec: &Node) -> FileFlow {
        let agents = self
            .map(spec.get("agents"))
            .iter()
            .map(|entry| (entry.name.to_string(), self.declared_agent(entry, &[])))
            .collect();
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

    /// An agent that is written in place, or comes from a file. `besides` may stand next to `file`.
    pub(crate) fn declared_agent(&mut self, entry: &Entry, besides: &[&str]) -> Option<Arc<Agent>> {
        if let Some(stray) = entry.value.entry("triggers") {
            self.error(&stray.span, "`triggers` have an effect only under a file's own `spec`");
        }
        let Some(file) = entry.value.get("file") else { return Some(self.agent(&entry.name, &entry.value, None)) };
        for extra in
            entry.value.entries().iter().filter(|field| &*field.name != "file" && !besides.contains(&&*field.name))
        {
            self.error(&extra.span, format!("an agent that comes from a `file` cannot also have `{}`", extra.name));
        }
        let unit = self.include(file)?;
        if unit.agent.is_none() {
            let help = "run it from a step with `flow:`, or list it under a team's `peers`";
            self.error(&file.span, format!("this is a {}, not an agent", unit.kind.name())).help(help);
        }
        unit.agent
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
        let Some(tool) = tool_for_step(tools, &wanted) else {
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
        Some((tool, pattern))
    }
}
