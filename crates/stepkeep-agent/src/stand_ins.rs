//! What a test puts in place of tools and models.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::{Graph, TryError};
use stepkeep_engine::Context;
use stepkeep_llm::{Completion, Request};

use crate::{Action, Host, Mcp, SEND_MESSAGE, Tool};

/// Each method returns `None` to let the real thing answer. A tool keeps its own settings, such as `approval`.
pub trait StandIns: Send + Sync {
    fn tool(&self, cx: &Context, tool: &Tool) -> Option<Arc<dyn Action>>;

    /// What an MCP server would list.
    fn tools_of_server(&self, _cx: &Context, _server: &str) -> Option<Value> {
        None
    }

    fn model(&self, _call: ModelCall<'_>) -> Option<Result<Completion, TryError>> {
        None
    }
}

/// One try at a model.
pub struct ModelCall<'a> {
    pub cx: &'a Context,
    pub host: &'a Host,
    pub key: &'a str,
    pub models: &'a [&'a str],
    pub request: &'a Request,
}

/// By the names of their tools, for every run.
impl StandIns for HashMap<String, Arc<dyn Action>> {
    fn tool(&self, _: &Context, tool: &Tool) -> Option<Arc<dyn Action>> {
        self.get(&tool.name).cloned()
    }
}

/// What a test can name.
#[derive(Clone, Default)]
pub struct DeclaredNames {
    pub steps: BTreeSet<String>,
    pub tools: BTreeSet<String>,
    /// By tool, where its schema lists them.
    pub arguments: BTreeMap<String, BTreeSet<String>>,
    /// Those of the tools that are made of other calls.
    pub composite_tools: BTreeSet<String>,
    /// Only a run can tell which tools these MCP servers have.
    pub servers: BTreeSet<String>,
}

impl DeclaredNames {
    pub fn add_steps(&mut self, graph: &Graph) {
        self.steps.extend(graph.steps().iter().map(|step| step.name.clone()));
        if graph.steps().iter().any(|role| !role.talks_to.is_empty()) {
            self.tools.insert(SEND_MESSAGE.into());
            self.composite_tools.insert(SEND_MESSAGE.into());
        }
    }

    pub fn add_tools<'a>(&mut self, tools: impl IntoIterator<Item = &'a Tool>) {
        for tool in tools {
            if tool.is::<Mcp>() {
                self.servers.insert(tool.name.clone());
                continue;
            }
            self.tools.insert(tool.name.clone());
            if let Some(fields) = tool.parameters.as_ref().and_then(|schema| schema.source()["properties"].as_object())
            {
                self.arguments.entry(tool.name.clone()).or_default().extend(fields.keys().cloned());
            }
            if tool.is_composite() {
                self.composite_tools.insert(tool.name.clone());
            }
        }
    }

    pub fn merge(&mut self, others: Self) {
        self.steps.extend(others.steps);
        self.tools.extend(others.tools);
        for (tool, names) in others.arguments {
            self.arguments.entry(tool).or_default().extend(names);
        }
        self.composite_tools.extend(others.composite_tools);
        self.servers.extend(others.servers);
    }
}
