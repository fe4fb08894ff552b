//! Reading a call of a tool: a step's, or one that the runtime makes when its time comes.

use std::sync::Arc;

use stepkeep_agent::{Links, PlannedCall, Reminder, Tool, tool_for_step};
use stepkeep_core::format_duration;
use stepkeep_engine::GateLink;
use stepkeep_expr::Pattern;

use crate::in_scope::{LINK, NOTICE};
use crate::reader::Reader;
use crate::yaml::Node;

impl Reader<'_> {
    /// `on_gate`.
    pub(crate) fn notice(&mut self, node: &Node, tools: &[Tool]) -> Option<PlannedCall> {
        self.message(node, tools, NOTICE)
    }

    pub(crate) fn reminders(&mut self, node: Option<&Node>, tools: &[Tool], scope: &[&str]) -> Vec<Reminder> {
        let reminders = self.list(node).iter().filter_map(|reminder| {
            let after = self.required(reminder, "after").and_then(|after| self.duration(after));
            Some(Reminder { call: Arc::new(self.message(reminder, tools, scope)?), after: after? })
        });
        reminders.collect()
    }

    /// A notice or a reminder.
    fn message(&mut self, node: &Node, tools: &[Tool], scope: &[&str]) -> Option<PlannedCall> {
        let when = node.get("if").and_then(|when| self.condition(when, scope));
        let mut call = self.call_with_links(node, tools, scope)?;
        if let Some(when) = when {
            call.when = Some(Arc::new(move |names| Ok(when.holds(names)?)));
        }
        Some(call)
    }

    fn call_with_links(&mut self, node: &Node, tools: &[Tool], scope: &[&str]) -> Option<PlannedCall> {
        let Some(people) = node.get("link_for") else {
            if let Some(stray) = node.entry("link_expires") {
                self.error(&stray.span, "`link_expires` has no effect without `link_for`");
            }
            return self.planned_call(node, tools, scope);
        };
        self.loader.needs.missing.extend(self.loader.host.link_base().err());
        let lifetime = match node.get("link_expires") {
            Some(node) => match self.duration(node)? {
                lifetime if lifetime <= GateLink::MAX_LIFETIME => lifetime,
                _ => return self.expected(node, &format!("at most {}", format_duration(GateLink::MAX_LIFETIME))),
            },
            None => GateLink::DEFAULT_LIFETIME,
        };
        let people = self.pattern(people, scope);
        let mut call = self.planned_call(node, tools, &[scope, LINK].concat())?;
        call.links = Some(Links { names: Arc::new(move |names| Ok(people.value(names)?)), lifetime });
        Some(call)
    }

    pub(super) fn planned_call(&mut self, node: &Node, tools: &[Tool], scope: &[&str]) -> Option<PlannedCall> {
        let name = self.required(node, "tool")?;
        let (tool, args) = self.tool_call(name, node.get("args"), tools, scope)?;
        self.loader.called.insert(tool.name.clone());
        let call = PlannedCall::new(tool, args);
        if let Err(why) = call.check() {
            self.error(&name.span, why).help("declare the tool again under another name, without `approvers`");
        }
        Some(call)
    }

    /// The tool that `name` names, and its arguments, checked against its schema as far as is possible before a run.
    pub(crate) fn tool_call(
        &mut self,
        name: &Node,
        args: Option<&Node>,
        tools: &[Tool],
        scope: &[&str],
    ) -> Option<(Tool, Option<Pattern>)> {
        let wanted = self.text(name)?;
        let pattern = args.map(|args| self.pattern(args, scope));
        let Some(tool) = tool_for_step(tools, &wanted) else {
            self.unknown(&name.span, "tool", &wanted, tools.iter().map(|tool| tool.name.as_str()));
            return None;
        };
        if let Some(schema) = tool.parameters.as_ref().map(|schema| schema.source())
            && args.is_none_or(Node::is_map)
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
