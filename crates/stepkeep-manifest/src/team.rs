//! Reading a team's `spec`.

use std::collections::BTreeSet;
use std::sync::Arc;

use stepkeep_agent::{INBOX, InboxRule, Judge, Peer, Role, SEND_MESSAGE, Team};
use stepkeep_expr::Names;

use crate::in_scope::INBOX_RULE;
use crate::reader::Reader;
use crate::unit::Unit;
use crate::yaml::{Entry, Node};

impl Reader<'_> {
    pub(crate) fn team(&mut self, name: &str, spec: &Node) -> Team {
        let roles = self.required(spec, "roles");
        if let Some(empty) = roles.filter(|roles| roles.is_map() && roles.entries().is_empty()) {
            self.error(&empty.span, "a team needs at least one role");
        }
        let (roles, peers) = (self.map(roles), self.map(spec.get("peers")));
        let own: BTreeSet<_> = roles.iter().map(|entry| &*entry.name).collect();
        let known = roles.iter().chain(peers).map(|entry| &*entry.name).collect();
        let mut taken = BTreeSet::from([name.to_owned()]);
        for peer in peers.iter().filter(|peer| own.contains(&*peer.name)) {
            self.error(&peer.span, format!("`{}` is already a role", peer.name));
        }
        let (rules, tools) = (self.list(spec.get("inbox")), self.list(spec.get("tools")));
        let tools = self.tools(tools, "", None);
        let team = Team {
            name: name.into(),
            roles: roles.iter().filter_map(|role| self.role(role, &known)).collect(),
            peers: peers.iter().filter_map(|peer| self.peer(peer, &mut taken)).collect(),
            inbox: rules.iter().filter_map(|rule| self.inbox_rule(rule, &own)).collect(),
            limits: self.limits(spec.get("limits")),
            notice: spec.get("on_gate").and_then(|notice| self.notice(notice, &tools)).map(Arc::new),
            host: self.loader.host.clone(),
        };
        for rule in rules.iter().skip_while(|rule| rule.entry("if").is_some()).skip(1) {
            self.warn(&rule.span, "this rule never applies, since one before it has no `if`");
        }
        let first = roles.first().filter(|_| rules.is_empty()).map(|role| &*role.name);
        let named = team.inbox.iter().map(|rule| &rule.to).chain(team.roles.iter().flat_map(|role| &role.talks_to));
        let reached: BTreeSet<_> = named.map(String::as_str).chain(first).collect();
        // A role that could not be read might have reached the others.
        if team.roles.len() == roles.len() {
            for party in roles.iter().chain(peers).filter(|party| !reached.contains(&*party.name)) {
                self.warn(&party.span, format!("no message can reach `{}`", party.name))
                    .help("name it in a role's `talks_to`, or in `inbox`");
            }
        }
        team
    }

    fn role(&mut self, entry: &Entry, known: &BTreeSet<&str>) -> Option<Role> {
        if &*entry.name == INBOX || !stepkeep_core::Step::is_name(&entry.name) {
            self.error(&entry.span, format!("a role's name cannot be empty or `{INBOX}`, or hold `/` or `[`"));
        }
        let talks_to = entry.value.get("talks_to").map(|names| self.names(names)).unwrap_or_default();
        for (name, span) in &talks_to {
            if *name == *entry.name {
                self.error(span, "a role cannot talk to itself");
            } else if !known.contains(name.as_str()) {
                self.unknown(span, "role or peer", name, known.iter().copied());
            }
        }
        let agent = self.declared_agent(entry, &["talks_to"])?;
        if !talks_to.is_empty() && agent.tools.iter().any(|tool| tool.name == SEND_MESSAGE) {
            self.error(&entry.span, format!("`talks_to` gives this role the tool `{SEND_MESSAGE}`; rename its own"));
        }
        let talks_to = talks_to.into_iter().map(|(name, _)| name).collect();
        Some(Role { name: entry.name.to_string(), agent: Arc::unwrap_or_clone(agent), talks_to })
    }

    /// Conversations are kept by name, so no two parties may have the same.
    fn peer(&mut self, entry: &Entry, taken: &mut BTreeSet<String>) -> Option<Peer> {
        let unit = self.include(&entry.value)?;
        if !taken.insert(unit.flow.name().into()) {
            self.error(&entry.value.span, format!("this team or another peer is also called `{}`", unit.flow.name()))
                .help("give it a `metadata.name` of its own");
        }
        let peer = Peer {
            name: entry.name.to_string(),
            description: unit.description.clone(),
            flow: unit.flow.clone(),
            input: Peer::as_message,
            schema: unit.input.clone(),
            converses: unit.converses(),
        };
        self.check_takes_message(&entry.value, &unit);
        Some(peer)
    }

    fn check_takes_message(&mut self, node: &Node, unit: &Unit) {
        let required = unit.input.iter().filter_map(|schema| schema.source()["required"].as_array()).flatten();
        for field in required.filter(|field| *field != "message") {
            self.error(&node.span, format!("this flow's input needs {field}, and a peer is given only `message`"));
        }
    }

    fn inbox_rule(&mut self, rule: &Node, roles: &BTreeSet<&str>) -> Option<InboxRule> {
        let when = rule.get("if").and_then(|when| self.condition(when, INBOX_RULE)).map(|condition| {
            let written = condition.0.written().to_owned();
            let judge: Arc<Judge> = Arc::new(move |input, _, sender| {
                Ok(condition.holds(&Names::default().with("input", input).with("sender", &Arc::new(sender.into())))?)
            });
            (written, judge)
        });
        let node = self.required(rule, "to")?;
        let to = self.text(node)?;
        if !roles.contains(to.as_str()) {
            self.unknown(&node.span, "role", &to, roles.iter().copied());
        }
        Some(InboxRule { when, to })
    }
}
