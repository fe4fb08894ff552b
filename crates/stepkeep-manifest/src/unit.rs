//! What one file holds, and telling which kind that is.

use std::sync::Arc;

use stepkeep_agent::{Agent, AgentFlow};
use stepkeep_core::Data;
use stepkeep_engine::Flow;
use stepkeep_schema::{Schema, SchemaError};

use crate::fields::{AGENT_FILE, FLOW_FILE, TEAM_FILE};
use crate::reader::Reader;
use crate::yaml::{Node, Span};
use crate::{Concurrency, Trigger};

#[derive(Clone)]
pub(crate) struct Unit {
    pub(crate) flow: Arc<dyn Flow>,
    pub(crate) kind: Kind,
    /// If the file is an agent's.
    pub(crate) agent: Option<Arc<Agent>>,
    pub(crate) description: String,
    pub(crate) input: Option<Schema>,
    pub(crate) concurrency: Option<Concurrency>,
    pub(crate) triggers: Vec<Trigger>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Agent,
    Flow,
    Team,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Flow => "flow",
            Self::Team => "team",
        }
    }

    pub(crate) fn of(document: &Node) -> Option<Self> {
        [Self::Agent, Self::Flow, Self::Team].into_iter().find(|kind| kind.name() == lowercase_field(document, "kind"))
    }
}

impl Unit {
    /// Whether it takes a message and keeps a conversation, as agents and teams do.
    pub(crate) fn converses(&self) -> bool {
        self.kind != Kind::Flow
    }

    pub(crate) fn accept(&self, mut input: Data) -> Result<Data, SchemaError> {
        let Some(schema) = &self.input else { return Ok(input) };
        for (name, property) in schema.source()["properties"].as_object().into_iter().flatten() {
            // Schemas made from code often give null as the default of a field that may only be left out.
            if input.is_object() && input.get(name).is_none() && !property["default"].is_null() {
                Arc::make_mut(&mut input)[name] = property["default"].clone();
            }
        }
        schema.check(&input).map(|()| input)
    }
}

/// Empty if the field is missing or is not text.
pub(crate) fn lowercase_field(document: &Node, name: &str) -> String {
    document.get(name).and_then(Node::text).unwrap_or_default().to_lowercase()
}

/// That of `spec`, or else that of the document's `metadata`.
pub(crate) fn description(spec: &Node, document: Option<&Node>) -> String {
    let node = spec.get("description").or_else(|| document?.at("metadata.description"));
    node.and_then(Node::text).unwrap_or_default().trim().into()
}

impl Reader<'_> {
    pub(crate) fn unit(&mut self, file_stem: &str) -> Option<Unit> {
        let document = self.document(|document| Kind::of(document).is_some())?;
        let kind = self.kind(&document)?;
        let name = document.at("metadata.name").and_then(|name| self.written(name)).unwrap_or(file_stem);
        if name.trim().is_empty() || name.len() > 200 || name.contains(char::is_control) {
            let span = &document.at("metadata.name").unwrap_or(&document).span;
            self.error(span, "a name has 1 to 200 bytes, and no control character");
        }
        self.strict = kind != Kind::Agent;
        self.name = name.into();
        self.report_unknown_fields(
            &document,
            match kind {
                Kind::Agent => AGENT_FILE,
                Kind::Flow => FLOW_FILE,
                Kind::Team => TEAM_FILE,
            },
        );
        let spec = self.required(&document, "spec")?;
        let description = description(spec, Some(&document));
        let host = self.loader.host.clone();
        let mut concurrency = None;
        let (flow, agent, input): (Arc<dyn Flow>, _, _) = match kind {
            Kind::Agent if !spec.is_map() => return self.expected(spec, "a map"),
            Kind::Agent => {
                let agent = self.agent(name, spec, Some(&document));
                (Arc::new(AgentFlow::new(Agent::clone(&agent), host)), Some(agent), None)
            }
            Kind::Flow => {
                let flow = self.flow(name, spec);
                concurrency = flow.concurrency.clone();
                let input = flow.input_schema().cloned();
                (Arc::new(flow), None, input)
            }
            Kind::Team => (self.team(name, spec).into_flow(), None, None),
        };
        self.loader.needs.has_cost_limit |= flow.limits().nano_usd.is_some() && self.loader.is_outermost();
        self.loader.needs.names.add_steps(&flow.graph());
        let unit = Unit { flow, kind, agent, description, input, concurrency, triggers: Vec::new() };
        Some(Unit { triggers: self.triggers(spec, &unit), ..unit })
    }

    fn kind(&mut self, document: &Node) -> Option<Kind> {
        let span = |name| document.get(name).unwrap_or(document).span.clone();
        let version = lowercase_field(document, "apiVersion");
        let is_ossa = ["ossa/v0.2", "ossa/v0.3", "ossa/v0.4", "ossa/v0.5", "ossa/v1"].iter().any(|known| {
            version.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
        });
        let help = match Kind::of(document) {
            Some(Kind::Agent) if !is_ossa => "for an agent, write `apiVersion: ossa/v0.4`; 0.2 to 0.5 and v1 are read",
            Some(Kind::Flow | Kind::Team) if version != "stepkeep/v1" => {
                "for a flow or a team, write `apiVersion: stepkeep/v1`"
            }
            Some(kind) => return Some(kind),
            None if document.get("kind").is_none()
                && ["ossaVersion", "agent"].iter().any(|old| document.get(old).is_some()) =>
            {
                let help = "write `apiVersion: ossa/v0.4` and `kind: Agent`, and move `role`, `llm` and `tools` from `agent` to `spec`";
                self.error(&span("ossaVersion"), "this is an older form of OSSA, with no `kind`, and cannot be run")
                    .help(help);
                return None;
            }
            None if lowercase_field(document, "kind") == "test" => {
                self.error(&span("kind"), "this is a test file").help("run it with `stepkeep test`");
                return None;
            }
            None => {
                let written = document.get("kind").and_then(Node::text).unwrap_or_default();
                let help = "write `kind: Agent` with `role`, `llm` and `tools` under `spec`, `kind: Flow` for several steps, \
                            or `kind: Team` for agents that talk to each other";
                return self.unsupported_value(&span("kind"), "kind", written, help);
            }
        };
        self.unsupported_value(&span("apiVersion"), "apiVersion", &version, help)
    }

    fn unsupported_value(&mut self, span: &Span, field: &str, written: &str, help: &str) -> Option<Kind> {
        let message = if written.is_empty() {
            format!("`{field}` is missing")
        } else {
            format!("`{field}: {written}` cannot be run")
        };
        self.error(span, message).help(help);
        None
    }
}
