//! What a manifest lets its agent do by itself.

use std::collections::{HashMap, HashSet};

use stepkeep_agent::{Chain, Mcp, SEND_MESSAGE, Tool, portable};
use stepkeep_engine::Approval;

use crate::reader::{Reader, as_flag};
use crate::yaml::{Node, Span};

/// The levels that promise no more than a run's mode gives.
const FREE_LEVELS: [&str; 3] = ["autonomous", "fully_autonomous", "full"];

pub(crate) struct Autonomy {
    asks_for_all: bool,
    approved: HashSet<String>,
    blocked: HashSet<String>,
}

impl Autonomy {
    /// `None` for a tool that is blocked.
    pub(crate) fn rule_for(&self, name: &str) -> Option<Approval> {
        let name = portable(name);
        let asks = self.asks_for_all || self.approved.contains(&name);
        (!self.blocked.contains(&name)).then_some(if asks { Approval::Always } else { Approval::ByMode })
    }

    /// The tools that the model gets, with these approvals, under names that providers take.
    pub(crate) fn apply(&self, mut tools: Vec<Tool>) -> Vec<Tool> {
        tools.retain_mut(|tool| {
            if let Some(mcp) = tool.action::<Mcp>() {
                let blocked = self.blocked.iter().chain(&mcp.blocked).cloned().collect();
                let approved = self.approved.iter().cloned().collect();
                tool.action = std::sync::Arc::new(Mcp { blocked, approved, ..mcp.clone() });
            }

            let rule = self.rule_for(&tool.name);
            // Each link of a chain is asked for by itself.
            let is_covered = tool.is::<Chain>() && !self.approved.contains(&portable(&tool.name));
            if matches!(rule, Some(Approval::Always)) && !is_covered {
                tool.approval = Approval::Always;
            }
            rule.is_some()
        });
        Chain::connect(&mut tools);
        make_names_portable(&mut tools);
        tools
    }
}

/// Renames the tools whose names a provider would refuse. A name that is then taken gets a number.
fn make_names_portable(tools: &mut [Tool]) {
    let mut taken: HashSet<_> = tools.iter().map(|tool| tool.name.clone()).collect();
    let mut last_numbers: HashMap<String, u32> = HashMap::new();
    for tool in tools.iter_mut().filter(|tool| portable(&tool.name) != tool.name) {
        tool.name = portable(&tool.name);
        let stem = format!("{:.56}", tool.name);
        while !taken.insert(tool.name.clone()) {
            let number = last_numbers.entry(stem.clone()).or_insert(1);
            *number += 1;
            tool.name = format!("{stem}_{number}");
        }
    }
}

impl Reader<'_> {
    pub(crate) fn autonomy(&mut self, spec: &Node, document: Option<&Node>, tools: &[Tool]) -> Autonomy {
        let mut names = |path| spec.at(path).map(|node| self.names(node)).unwrap_or_default();
        let blocked = names("autonomy.blocked_actions");
        let mut approved = names("autonomy.approval_required");
        let levels = names("autonomy.level");
        let for_all = if let [(only, _)] = approved.as_slice() { as_flag(only) } else { None };
        if for_all.is_some() {
            // It was a flag, and not the name of a tool.
            approved.clear();
        }
        approved.extend(
            [Some(spec), document].into_iter().flatten().flat_map(|holder| self.tools_needing_approval(holder)),
        );
        let asks_for_all = for_all == Some(true)
            || levels.iter().any(|(level, _)| level.eq_ignore_ascii_case("supervised"))
            || spec.at("safety.human_in_loop.enabled").and_then(|flag| self.flag(flag)) == Some(true);
        for (level, span) in
            levels.iter().filter(|(level, _)| !asks_for_all && !FREE_LEVELS.contains(&&*level.to_lowercase()))
        {
            self.warn(span, format!("`autonomy.level: {level}` promises a protection that Stepkeep does not give"))
                .help("the run's mode decides what waits for approval; with `supervised`, every call does");
        }
        Autonomy {
            asks_for_all,
            approved: self.portable_names(&approved, "approved", tools),
            blocked: self.portable_names(&blocked, "blocked", tools),
        }
    }

    /// The tools that have `requires_approval` in `holder`'s `tool_permissions`.
    fn tools_needing_approval(&mut self, holder: &Node) -> Vec<(String, Span)> {
        let asks = self.list(holder.at("governance.authorization.tool_permissions")).iter().filter_map(|permission| {
            self.flag(permission.get("requires_approval")?).filter(|asks| *asks)?;
            let tool = self.required(permission, "tool")?;
            Some((self.text(tool)?, tool.span.clone()))
        });
        asks.collect()
    }

    /// The names in the form that models know and gates show. It warns of those that name no tool.
    fn portable_names(&mut self, names: &[(String, Span)], how: &str, tools: &[Tool]) -> HashSet<String> {
        let known: HashSet<_> = tools.iter().map(|tool| portable(&tool.name)).chain([SEND_MESSAGE.into()]).collect();
        let strays: Vec<_> = names.iter().filter(|(name, _)| !known.contains(&portable(name))).collect();
        if let Some((_, span)) = strays.first() {
            let has_server = tools.iter().any(Tool::is::<Mcp>);
            let unless = if has_server { ", unless an MCP server has one of that very name" } else { "" };
            let listed = strays.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
            self.warn(span, format!("these name no tool, so nothing is {how} by them{unless}: {listed}"));
        }
        names.iter().map(|(name, _)| portable(name)).collect()
    }
}
