//! From an OSSA `spec` to an agent. All that OSSA's fields mean is here.

use std::sync::Arc;
use std::time::Duration;

use stepkeep_agent::{Action, Agent, Chain, Tool, portable};
use stepkeep_engine::{Approval, Limits, Retry};
use stepkeep_expr::expand;
use stepkeep_llm::{Message, Sampling, Turn};

use crate::flow::Notice;
use crate::reader::{Reader, as_flag};
use crate::yaml::Node;

/// Each is a limit on model calls that fails the run.
const TURN_LIMITS: [&str; 4] =
    ["constraints.max_turns", "reasoning.max_steps", "lifecycle.max_turns", "completion.max_iterations"];

/// An agent, with who is told of the gates that it opens.
#[derive(Clone)]
pub(crate) struct DeclaredAgent {
    pub(crate) agent: Arc<Agent>,
    pub(crate) notice: Option<Arc<Notice>>,
}

impl Reader<'_> {
    pub(crate) fn agent(&mut self, name: &str, spec: &Node) -> DeclaredAgent {
        let system = [
            spec.get("role"),
            spec.at("prompts.system.template").or(spec.at("prompts.system").filter(|node| !node.is_map())),
        ];
        let system: Vec<_> = system.into_iter().flatten().filter_map(|text| self.text(text)).collect();
        let attempts =
            spec.at("errorHandling.retries").and_then(|retries| Some(self.attempts(retries, 0)?.saturating_add(1)));
        let declared = [self.list(spec.get("tools")), self.list(spec.get("functions"))];
        let tools = self.tools(declared.into_iter().flatten(), attempts);
        let notice = spec.get("on_gate").and_then(|notice| self.notice(notice, &tools)).map(Arc::new);
        let agent = Arc::new(Agent {
            examples: self.examples(spec),
            model: spec.get("llm").and_then(|llm| self.model(llm)),
            fallback_models: self
                .list(spec.at("llm.fallback_models"))
                .iter()
                .filter_map(|llm| self.fallback_model(llm))
                .collect(),
            cache: spec.get("cache").and_then(|lasts| self.duration(lasts)),
            sampling: spec.get("llm").map(|llm| self.sampling(llm)).unwrap_or_default(),
            retry: self.model_retry(spec, attempts),
            tools: self.within_autonomy(spec, tools),
            limits: self.agent_limits(spec),
            output_schema: spec.get("output_schema").and_then(|schema| self.schema(schema)),
            fallback_text: spec.at("errorHandling.fallback").and_then(|text| self.text(text)),
            ..Agent::new(name, system.join("\n\n"))
        });
        self.loader.needs.agents.push(agent.clone());
        DeclaredAgent { agent, notice }
    }

    fn examples(&mut self, spec: &Node) -> Vec<Message> {
        let exchanges = self.list(spec.at("prompts.few_shot_examples")).iter().filter_map(|example| {
            let mut side =
                |name| self.required(example, name).map(|node| stepkeep_core::json::to_text(&self.json(node)));
            Some([Message::user(side("input")?), Message::Assistant(Turn { text: side("output")?, ..Turn::default() })])
        });
        exchanges.flatten().collect()
    }

    /// Its variables are needed only if no `--model` replaces it.
    fn model(&mut self, llm: &Node) -> Option<(String, String)> {
        let provider = llm.get("provider").and_then(|provider| self.written(provider));
        let written = match (provider, llm.get("model")) {
            (Some(provider), Some(model)) if model.text().is_some() => format!("{provider}:{}", model.text()?),
            (None, Some(model)) => self.written(model)?.to_owned(),
            (Some(provider), None) if provider.eq_ignore_ascii_case("local") => provider.to_owned(),
            (None, None) => return None,
            (Some(_), model) => {
                self.object(
                    &model.unwrap_or(llm).span,
                    "`llm` has a provider but no model's name, so it names no model",
                );
                return None;
            }
        };
        let filled = expand(&written, &self.loader.host.env).unwrap_or_else(|_| written.clone());
        Some((written, filled))
    }

    fn fallback_model(&mut self, llm: &Node) -> Option<String> {
        let Some((written, filled)) = self.model(llm) else { return self.text(llm) };
        self.need_variables(&written);
        Some(filled)
    }

    fn sampling(&mut self, llm: &Node) -> Sampling {
        let either = |camel, snake| llm.get(camel).or(llm.get(snake));
        Sampling {
            max_tokens: either("maxTokens", "max_tokens").and_then(|node| self.count(node, 1)),
            temperature: llm.get("temperature").and_then(|node| self.number(node)),
            top_p: either("topP", "top_p").and_then(|node| self.number(node)),
            frequency_penalty: either("frequencyPenalty", "frequency_penalty").and_then(|node| self.number(node)),
            presence_penalty: either("presencePenalty", "presence_penalty").and_then(|node| self.number(node)),
            reasoning_effort: llm.get("reasoning_effort").and_then(|node| self.text(node)),
        }
    }

    fn model_retry(&mut self, spec: &Node, attempts: Option<u32>) -> Retry {
        let own = spec.at("llm.retry_config.max_attempts").and_then(|node| self.attempts(node, 1));
        let retry = Retry::times(own.or(attempts).unwrap_or(3));
        let delay = spec.at("llm.retry_config.initial_delay_ms").and_then(|node| self.count(node, 0));
        Retry { backoff: delay.map_or(retry.backoff, Duration::from_millis), ..retry }
    }

    fn agent_limits(&mut self, spec: &Node) -> Limits {
        let limits = self.limits(spec.get("limits"));
        match TURN_LIMITS.iter().filter_map(|path| self.count(spec.at(path)?, 1)).min() {
            Some(turns) if limits.model_calls.is_none_or(|calls| turns <= calls) => {
                Limits { model_calls: Some(turns), fail: true, ..limits }
            }
            _ => limits,
        }
    }

    /// The tools that the model gets, with the manifest's own approvals, under names that providers take.
    fn within_autonomy(&mut self, spec: &Node, mut tools: Vec<Tool>) -> Vec<Tool> {
        let mut names = |node: Option<&Node>| {
            node.map(|node| self.names(node)).unwrap_or_default().into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        };
        let (blocked, approved) =
            (names(spec.at("autonomy.blocked_actions")), names(spec.at("autonomy.approval_required")));
        let is_supervised =
            names(spec.at("autonomy.level")).iter().any(|level| level.eq_ignore_ascii_case("supervised"));
        let asks_for_all = is_supervised
            || matches!(approved.as_slice(), [only] if as_flag(only) == Some(true))
            || spec.at("safety.human_in_loop.enabled").and_then(|flag| self.flag(flag)) == Some(true);
        tools.retain(|tool| !blocked.contains(&tool.name));
        let mut taken: std::collections::HashSet<_> = tools.iter().map(|tool| tool.name.clone()).collect();
        for tool in &mut tools {
            if let Action::McpServer(mcp) = &mut tool.action {
                (mcp.blocked, mcp.approved) = (blocked.clone(), approved.clone());
            }
            // Each link of a chain is asked for by itself.
            if (asks_for_all && !matches!(tool.action, Action::Chain(_))) || approved.contains(&tool.name) {
                tool.approval = Approval::Always;
            }
        }
        Chain::connect(&mut tools);
        for tool in &mut tools {
            let portable = portable(&tool.name);
            if portable != tool.name {
                let mut candidates =
                    [portable.clone()].into_iter().chain((2..).map(|number| format!("{portable:.56}_{number}")));
                tool.name = candidates.find(|name| taken.insert(name.clone())).unwrap_or(portable);
            }
        }
        tools
    }
}
