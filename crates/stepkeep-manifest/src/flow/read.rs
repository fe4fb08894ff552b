//! Reading a flow's `spec`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use stepkeep_agent::{Agent, Tool, key_rule};
use stepkeep_core::Graph;

use super::act::Action;
use super::check::Places;
use super::{FileFlow, questions};
use crate::Concurrency;
use crate::in_scope::{CONCURRENCY_KEY, FLOW_OUTPUT};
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
        let declared = Declared { agents, tools: self.tools(tools, "", None) };
        let mut places = Places::default();
        let steps = self.required(spec, "steps");
        let (steps, bodies): (Vec<_>, _) =
            self.map(steps).iter().map(|entry| self.step(entry, &declared, &mut places)).unzip();
        let state = self.map(spec.get("state")).iter().map(|entry| (entry.name.to_string(), self.json(&entry.value)));
        let mut flow = FileFlow {
            state: Arc::new(state.collect()),
            name: name.into(),
            host: self.loader.host.clone(),
            graph: Arc::new(Graph::from(steps)),
            bodies,
            input: spec.get("input").and_then(|schema| self.schema(schema)),
            concurrency: spec.get("concurrency").filter(|node| node.is_map()).and_then(|node| self.concurrency(node)),
            limits: self.limits(spec.get("limits")),
            notice: spec.get("on_gate").and_then(|notice| self.notice(notice, &declared.tools)),
            output: spec.get("output").map(|output| self.pattern(output, FLOW_OUTPUT)),
        };
        for at in 0..flow.bodies.len() {
            if matches!(flow.bodies[at].action, Action::Ask(_, None)) {
                flow.bodies[at].is_yes_or_no = questions::is_yes_or_no(&flow, at, &places.reads, &self.mentions);
            }
        }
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

    fn concurrency(&mut self, node: &Node) -> Option<Concurrency> {
        if !self.loader.is_outermost() {
            self.warn(&node.span, "`concurrency` has no effect on a child run");
        }
        let limit = node.get("limit").map_or(Some(NonZeroU32::MIN), |limit| self.nonzero_count(limit));
        let key = match node.get("key") {
            Some(key) => Some(key_rule(self.template(key, CONCURRENCY_KEY)?)),
            None => None,
        };
        Some(Concurrency { key, limit: limit? })
    }
}
