//! A tool's `once` and limits, and the settings that name other tools: `verify`, `undo` and `remind`.

use std::sync::Arc;

use stepkeep_agent::{Chain, ChildRun, Mcp, PlannedCall, Rule, Tool, Undo, Verify, key_rule};
use stepkeep_engine::Rate;

use super::{Declaration, files};
use crate::in_scope::{CALL, TOOL_REMINDER, UNDO, VERIFIED, VERIFY};
use crate::reader::{Reader, has_template_tags};
use crate::yaml::Node;

const FOR_WRITES: [&str; 3] = ["once", "undo", "verify"];
const LIMITS: [&str; 2] = ["rate_limit", "max_concurrency"];

/// The settings of one tool that can be read only when all the tools beside it are known.
pub(super) struct Deferred {
    /// The tool's position among those tools.
    at: usize,
    undo: Option<Node>,
    verify: Option<Node>,
    remind: Option<Node>,
}

impl Deferred {
    pub(super) fn of(at: usize, tool: &Tool, fields: Declaration<'_>) -> Option<Self> {
        let of_write = |name| fields.get(name).filter(|node| may_write(tool) && node.is_map()).cloned();
        let undo = of_write("undo");
        let verify = of_write("verify");
        let remind = fields.get("remind").cloned();
        (undo.is_some() || verify.is_some() || remind.is_some()).then_some(Self { at, undo, verify, remind })
    }
}

/// Only a run learns what the tools of an MCP server do.
fn may_write(tool: &Tool) -> bool {
    tool.is::<Mcp>() || !(tool.effect.is_read() || tool.is_composite())
}

impl Reader<'_> {
    pub(super) fn with_write_settings(&mut self, mut tool: Tool, fields: Declaration<'_>) -> Tool {
        let stands_for_several = tool.is::<files::FileAction>() || fields.get("spec").is_some();
        for name in FOR_WRITES.into_iter().chain(LIMITS) {
            let Some(stray) = fields.get(name) else { continue };
            if tool.is_composite() {
                self.error_if_strict(
                    &stray.span,
                    format!("`{name}` has no effect here: give it to the tools inside this one"),
                );
            } else if FOR_WRITES.contains(&name) && !may_write(&tool) && !stands_for_several {
                self.error_if_strict(&stray.span, format!("`{name}` has no effect on a tool whose `effect` is `read`"));
            }
        }
        if tool.is_composite() {
            return tool;
        }
        if let Some(node) = fields.get("once").filter(|_| may_write(&tool)) {
            tool.once = self.business_key(node);
        }
        if let Some(node) = fields.get("rate_limit") {
            tool.rate_limit = self.leniently(|reader| reader.rate(node));
        }
        if let Some(node) = fields.get("max_concurrency") {
            tool.max_concurrency = self.leniently(|reader| reader.nonzero_count(node));
        }
        tool
    }

    fn business_key(&mut self, node: &Node) -> Option<Rule<String>> {
        if !node.text().is_some_and(has_template_tags) {
            self.error_if_strict(&node.span, "`once` needs a template, or all calls would have the same key")
                .help("write it as in \"{{ args.invoice }}\"");
            return None;
        }
        self.template(node, CALL).map(key_rule)
    }

    fn rate(&mut self, node: &Node) -> Option<Rate> {
        self.parsed(node, "a rate such as 5/s, 100/m or 3/10s", |text| text.parse().ok())
    }

    /// Undos come last, so that the tool which one names has its own `verify`. Chains hold copies of tools, and so are
    /// connected again after each change.
    pub(super) fn read_deferred(&mut self, tools: &mut [Tool], deferred: &[Deferred], agent_name: &str) {
        if deferred.is_empty() {
            return;
        }
        for Deferred { at, verify, remind, .. } in deferred {
            let mentioned = self.mentions.len();
            if let Some(node) = verify {
                tools[*at].verify = self.verify(node, tools).map(Arc::new);
            }
            if remind.is_some() {
                tools[*at].reminders = self
                    .leniently(|reader| Some(reader.reminders(remind.as_ref(), tools, TOOL_REMINDER)))
                    .unwrap_or_default();
            }
            self.check_argument_mentions(mentioned, &tools[*at]);
        }
        Chain::connect(tools);
        let with_undo: Vec<_> = deferred.iter().filter_map(|tool| Some((tool.at, tool.undo.as_ref()?))).collect();
        let names: Vec<_> = with_undo.iter().map(|(at, _)| tools[*at].name.clone()).collect();
        for (at, node) in with_undo {
            let mentioned = self.mentions.len();
            let included = tools[at].action::<Mcp>().map(|server| format!("/{}", server.include.join(",")));
            let place = format!("{}/{agent_name}/{}{}", self.name, tools[at].name, included.unwrap_or_default());
            let call = self.undo(node, tools, &names);
            tools[at].undo = call.map(|call| Arc::new(Undo::new(call, &place, &self.path.to_string_lossy())));
            self.check_argument_mentions(mentioned, &tools[at]);
        }
        Chain::connect(tools);
    }

    fn verify(&mut self, node: &Node, tools: &[Tool]) -> Option<Verify> {
        let call = self.single_call(node, tools, VERIFY, "verify");
        let condition = self.required(node, "if").and_then(|when| self.condition(when, VERIFIED));
        let resends = node.get("else").and_then(|choice| self.choice(choice, &["ask", "resend"])) == Some("resend");
        let (call, condition) = (call?, condition?);
        if !call.tool.effect.is_read() {
            self.error(&node.get("tool")?.span, format!("a `verify` must be a read, and `{}` is not", call.tool.name))
                .help("if it changes nothing, give it `effect: read`");
        }
        Some(Verify { call, has_happened: Arc::new(move |names| Ok(condition.holds(names)?)), resends })
    }

    /// `with_undo` names the tools that declare one.
    fn undo(&mut self, node: &Node, tools: &[Tool], with_undo: &[String]) -> Option<PlannedCall> {
        let call = self.single_call(node, tools, UNDO, "undo")?;
        if call.tool.undo.is_some() || with_undo.contains(&call.tool.name) {
            self.error(
                &node.get("tool")?.span,
                format!("`{}` has an `undo` itself, so it cannot be one", call.tool.name),
            )
            .help("an undo is never undone; declare the tool again under another name, without `undo`");
        }
        Some(call)
    }

    fn single_call(&mut self, node: &Node, tools: &[Tool], scope: &[&str], what: &str) -> Option<PlannedCall> {
        let call = self.planned_call(node, tools, scope)?;
        if call.tool.is::<ChildRun>() {
            self.error(&node.get("tool")?.span, format!("`{what}` cannot start a child run; name a tool or a chain"));
        }
        Some(call)
    }

    fn check_argument_mentions(&mut self, from: usize, tool: &Tool) {
        for mention in self.mentions.split_off(from).iter().filter(|mention| mention.path.root == "args") {
            if let Some(schema) = &tool.parameters {
                self.check_key(&mention.span, "args", mention.path.keys.first(), schema.source());
            }
        }
    }
}
