use std::path::Path;
use std::sync::Arc;

use stepkeep_agent::Mcp;
use stepkeep_core::to_nano_usd;

use crate::{Tool, Tools};

/// A role, a model and tools. Give it work with [`Context::task`](crate::Context::task), or run it
/// alone as a [`Flow`](crate::Flow).
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<stepkeep_agent::Agent>);

impl Agent {
    /// `role` is its system prompt.
    pub fn new(name: impl Into<String>, role: impl Into<String>) -> Self {
        Self(Arc::new(stepkeep_agent::Agent::new(name, role)))
    }

    /// As in `anthropic:claude-haiku-4-5`. Without one, it uses the runtime's.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        let model = model.into();
        self.edit().model = Some((model.clone(), model));
        self
    }

    /// Adds to its system prompt whatever this makes of the run's [context](crate::RunOptions::context).
    pub fn context_prompt(mut self, text: impl Fn(&serde_json::Value) -> String + Send + Sync + 'static) -> Self {
        self.edit().context_prompt = Some(Arc::new(move |names| Ok(text(&names.get("context")))));
        self
    }

    /// Adds a model for when those before it cannot be reached.
    pub fn fallback_model(mut self, model: impl Into<String>) -> Self {
        self.edit().fallback_models.push(model.into());
        self
    }

    /// Adds a tool, in place of any of the same name.
    pub fn tool(mut self, tool: impl Into<Tool>) -> Self {
        let Tool(tool) = tool.into();
        self.edit().tools.retain(|old| old.name != tool.name);
        self.edit().tools.push(tool);
        self
    }

    /// Adds declared tools, in place of any of the same names.
    pub fn tools(mut self, tools: &Tools) -> Self {
        for tool in &tools.0 {
            if tool.is::<Mcp>() {
                self.edit().tools.push(tool.clone());
            } else {
                self = self.tool(Tool(tool.clone()));
            }
        }
        self
    }

    /// The most tokens that one call may write.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.edit().sampling.max_tokens = Some(tokens);
        self
    }

    /// Sent with each call.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.edit().sampling.temperature = Some(temperature);
        self
    }

    /// What the other roles of a [`Team`](crate::Team) are told of it.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.edit().description = description.into();
        self
    }

    /// The most messages in one request. Whole turns are left out, oldest first.
    pub fn max_messages(mut self, messages: u64) -> Self {
        self.edit().window.max_messages = Some(messages);
        self
    }

    /// The most tokens in one request, by an estimate. Older turns, and the older work of a long task, are left out.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.edit().window.max_tokens = Some(tokens);
        self
    }

    /// Offers it the skills in this folder, each a folder with a `SKILL.md`.
    pub fn skills(mut self, folder: impl AsRef<Path>) -> Self {
        stepkeep_manifest::add_skills(self.edit(), folder.as_ref());
        self
    }

    /// Has the model summarise what is left out.
    pub fn summarize(mut self) -> Self {
        self.edit().window.summarize = true;
        self
    }

    /// Budgets for one task.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.edit().limits = limits.0;
        self
    }

    fn edit(&mut self) -> &mut stepkeep_agent::Agent {
        Arc::make_mut(&mut self.0)
    }
}

/// Budgets. Reaching one opens a gate. A run has 100,000 visits and 200 model calls unless it says otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits(pub(crate) stepkeep_engine::Limits);

impl Limits {
    /// Visits of steps.
    pub fn visits(mut self, visits: u64) -> Self {
        self.0.visits = Some(visits);
        self
    }

    /// Calls to models.
    pub fn model_calls(mut self, calls: u64) -> Self {
        self.0.model_calls = Some(calls);
        self
    }

    /// Input and output tokens together.
    pub fn tokens(mut self, tokens: u64) -> Self {
        self.0.tokens = Some(tokens);
        self
    }

    /// A call to a model with no price is then denied.
    pub fn cost_usd(mut self, dollars: f64) -> Self {
        self.0.nano_usd = Some(to_nano_usd(dollars));
        self
    }

    /// Fails the run at a limit, and opens no gate.
    pub fn or_fail(mut self) -> Self {
        self.0.fail = true;
        self
    }
}
