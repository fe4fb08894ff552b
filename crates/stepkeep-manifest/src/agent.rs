//! From an OSSA `spec` to an agent. All that OSSA's fields mean is here.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stepkeep_agent::{Agent, Daily, SEND_MESSAGE, Window};
use stepkeep_core::Edition;
use stepkeep_engine::{Limits, Retry};
use stepkeep_expr::{Names, expand};
use stepkeep_llm::{Message, Sampling};

use crate::fields::{STATE_MODES, STRATEGIES};
use crate::in_scope::RUN;
use crate::reader::Reader;
use crate::skills;
use crate::unit::description;
use crate::yaml::{Entry, Kind, Node};

/// Each is a limit on model calls that fails the run.
const MODEL_CALL_LIMITS: [&str; 4] =
    ["constraints.max_turns", "reasoning.max_steps", "lifecycle.max_turns", "completion.max_iterations"];

/// Each is a limit on working time. Zero is none.
const TIMEOUTS: [&str; 4] = [
    "timeout",
    "constraints.performance.timeoutSeconds",
    "constraints.timeout_seconds",
    "constraints.execution_timeout",
];

/// OpenAI's limit. Few models choose well among so many.
const MAX_TOOLS: usize = 128;

/// Many manifests have `model` in place of `llm`, with the model's `name` and with its settings under `parameters`.
fn as_llm(model: &Node) -> Node {
    let mut entries = [model.entries(), model.get("parameters").map(Node::entries).unwrap_or_default()].concat();
    let name = if model.is_map() { model.get("name") } else { Some(model) };
    if let Some(name) = name {
        entries.push(Entry { name: "model".into(), span: name.span.clone(), value: name.clone() });
    }
    Node { span: model.span.clone(), kind: Kind::Map(entries.into()) }
}

impl Reader<'_> {
    /// `document` is the whole manifest, if the agent has a file of its own.
    pub(crate) fn agent(&mut self, name: &str, spec: &Node, document: Option<&Node>) -> Arc<Agent> {
        let system = [
            spec.get("role"),
            spec.at("prompts.system.template").or(spec.at("prompts.system").filter(|node| !node.is_map())),
        ];
        let system: Vec<_> = system.into_iter().flatten().filter_map(|text| self.text(text)).collect();
        let attempts =
            spec.at("errorHandling.retries").and_then(|retries| Some(self.attempts(retries, 0)?.saturating_add(1)));
        let declared = [self.list(spec.get("tools")), self.list(spec.get("functions"))];
        let mut tools = self.tools(declared.into_iter().flatten(), name, attempts);
        let skills = spec.get("skills").and_then(|node| self.skills_folder(node));
        tools.extend(skills.clone().map(skills::load_tool));
        let notice = spec.get("on_gate").and_then(|notice| self.notice(notice, &tools)).map(Arc::new);
        let autonomy = self.autonomy(spec, document, &tools);
        if tools.len() > MAX_TOOLS {
            let span = &spec.get("tools").unwrap_or(spec).span;
            self.warn(span, format!("`{name}` has {} tools, and providers refuse over {MAX_TOOLS}", tools.len()))
                .help("choose among an API's operations with `include`");
        }
        // Agents of one name that are written inside different files must not share a daily budget.
        let account = if document.is_some() { name.into() } else { format!("{}.{name}", self.name) };
        let in_model = spec.get("model").filter(|_| spec.get("llm").is_none()).map(as_llm);
        let (model, sampling) = match (&in_model, spec.get("llm")) {
            (Some(llm), _) => {
                self.leniently(|reader| Some((reader.model(llm), reader.sampling(llm)))).unwrap_or_default()
            }
            (None, Some(llm)) => (self.model(llm), self.sampling(llm)),
            (None, None) => Default::default(),
        };
        let context_prompt = spec.get("context_prompt").and_then(|text| self.template(text, RUN));
        let context_prompt = context_prompt.map(|text| Arc::new(move |names: &Names| Ok(text.text(names)?)) as _);
        let agent = Arc::new(Agent {
            context_prompt,
            examples: self.examples(spec),
            model,
            model_since: if in_model.is_some() { Edition::Second } else { Edition::First },
            fallback_models: self
                .list(spec.at("llm.fallback_models"))
                .iter()
                .filter_map(|llm| self.fallback_model(llm))
                .collect(),
            cache: spec.get("cache").and_then(|lasts| self.duration(lasts)),
            sampling,
            retry: self.model_retry(spec, attempts),
            tools: autonomy.apply(tools),
            list_of_skills: skills.map(skills::list_tool),
            messaging: autonomy.rule_for(SEND_MESSAGE),
            description: description(spec, document),
            daily: self.daily(account, spec),
            timeout: TIMEOUTS
                .iter()
                .filter_map(|path| self.duration(spec.at(path)?))
                .filter(|limit| !limit.is_zero())
                .min(),
            stateless: self.is_stateless(spec),
            window: self.window(spec),
            notice,
            limits: self.agent_limits(spec),
            output_schema: spec.get("output_schema").and_then(|schema| self.schema(schema)),
            fallback_text: spec.at("errorHandling.fallback").and_then(|text| self.text(text)),
            ..Agent::new(name, system.join("\n\n"))
        });
        self.loader.needs.agents.push(agent.clone());
        agent
    }

    /// Other OSSA files use `skills` for a list of what an agent is good at, which has no effect here.
    fn skills_folder(&mut self, node: &Node) -> Option<PathBuf> {
        if node.text().is_none() || !self.reads_newer_fields() {
            self.error_if_strict(&node.span, "`skills` has no effect unless it is the name of a folder");
            return None;
        }
        let folder = self.folder.clone().join(self.text(node)?);
        for fault in skills::faults(&folder) {
            self.warn(&node.span, fault);
        }
        self.loader.needs.folders.insert(folder.clone());
        Some(folder)
    }

    fn examples(&mut self, spec: &Node) -> Vec<Message> {
        let exchanges = self.list(spec.at("prompts.few_shot_examples")).iter().filter_map(|example| {
            let mut side =
                |name| self.required(example, name).map(|node| stepkeep_core::json::to_text(&self.json(node)));
            Some([Message::user(side("input")?), Message::assistant(side("output")?)])
        });
        exchanges.flatten().collect()
    }

    /// The model as it is written, and with its variables filled. They are needed only if no `--model` replaces it.
    fn model(&mut self, llm: &Node) -> Option<(String, String)> {
        let provider = llm.get("provider").and_then(|provider| self.written(provider));
        let written = match (provider, llm.get("model")) {
            (Some(provider), Some(model)) if model.text().is_some() => format!("{provider}:{}", model.text()?),
            (None, Some(model)) => self.written(model)?.to_owned(),
            (Some(provider), None) if provider.eq_ignore_ascii_case("local") => provider.to_owned(),
            (None, None) => return None,
            (Some(_), model) => {
                self.error_if_strict(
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
        let own = self.limits(spec.get("limits"));
        let costs = ["constraints.cost.max_cost_per_task", "llm.cost_tracking.budget_limit_usd"];
        let limits = Limits {
            tokens: own.tokens.into_iter().chain(self.tokens_per_request(spec)).min(),
            nano_usd: costs.iter().filter_map(|path| self.nano_usd(spec.at(path)?)).chain(own.nano_usd).min(),
            ..own
        };
        match MODEL_CALL_LIMITS.iter().filter_map(|path| self.count(spec.at(path)?, 1)).min() {
            Some(most) if limits.model_calls.is_none_or(|calls| most <= calls) => {
                Limits { model_calls: Some(most), fail: true, ..limits }
            }
            _ => limits,
        }
    }

    fn tokens_per_request(&mut self, spec: &Node) -> Option<u64> {
        let node = spec.at("constraints.cost.maxTokensPerRequest")?;
        let limit = self.count(node, 1)?;
        if let Some(most) = spec.get("llm").and_then(|llm| self.sampling(llm).max_tokens).filter(|most| *most >= limit)
        {
            self.warn(&node.span, format!("one call may write {most} tokens, so every task will stop at this budget"))
                .help("it covers the input and output of all calls of one task; raise it, or lower `llm.maxTokens`");
        }
        Some(limit)
    }

    fn daily(&mut self, account: String, spec: &Node) -> Daily {
        if let Some(currency) = spec
            .at("constraints.cost.currency")
            .filter(|node| node.text().is_none_or(|text| !text.eq_ignore_ascii_case("usd")))
        {
            self.warn(&currency.span, "costs are counted in US dollars, whatever `currency` says");
        }
        Daily {
            account,
            tokens: spec.at("constraints.cost.maxTokensPerDay").and_then(|limit| self.count(limit, 1)),
            nano_usd: spec.at("constraints.cost.maxCostPerDay").and_then(|limit| self.nano_usd(limit)),
        }
    }

    fn is_stateless(&mut self, spec: &Node) -> bool {
        let mode = spec.at("state.mode").and_then(|mode| self.choice(mode, STATE_MODES));
        let memory = spec.at("memory.enabled").and_then(|flag| self.flag(flag));
        mode == Some("stateless") || memory == Some(false)
    }

    fn window(&mut self, spec: &Node) -> Window {
        let strategy =
            spec.at("state.context_window.strategy").and_then(|node| Some((self.choice(node, STRATEGIES)?, node)));
        if let Some(("importance_weighted", node)) = strategy {
            self.warn(&node.span, "turns are not weighed here: the oldest are left out, as with `sliding_window`");
        }
        let mut least = |paths: &[&str]| paths.iter().filter_map(|path| self.count(spec.at(path)?, 1)).min();
        Window {
            max_messages: least(&["state.context_window.max_messages", "memory.window_size"]),
            max_tokens: least(&["state.context_window.max_tokens", "memory.max_token_limit"]),
            summarize: matches!(strategy, Some(("summarization", _))),
        }
    }
}
