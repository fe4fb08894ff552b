//! Reading one step.

use std::sync::Arc;

use stepkeep_agent::{Agent, Tool};
use stepkeep_core::{Attachment, Listen, Op, Route, Step, Target, Timestamp, json, parse_duration};
use stepkeep_engine::GRACE;
use stepkeep_expr::{Condition, Names};

use super::act::{Action, AgentTask, Attached};
use super::check::{Places, Reads};
use super::read::Declared;
use super::{StepBody, Then};
use crate::in_scope::{AFTER, ITEM, LISTENER, VISIT};
use crate::reader::Reader;
use crate::yaml::{Entry, Kind, Node, Span};

const DEFAULT_CONCURRENCY: usize = 16;

const ACTIONS: &[&str] = &["agent", "tool", "command", "approve", "ask", "wait", "flow", "value"];

/// The fields that mean something only beside one of these others.
const COMPANIONS: &[(&str, &[&str])] = &[
    ("prompt", &["agent"]),
    ("expected_output", &["agent"]),
    ("attachments", &["agent"]),
    ("escalate", &["agent"]),
    ("schema", &["agent", "ask"]),
    ("args", &["tool", "command"]),
    ("effect", &["command"]),
    ("idempotent", &["command"]),
    ("env", &["command"]),
    ("parse", &["command"]),
    ("exit_codes", &["command"]),
    ("sandbox", &["command"]),
    ("network", &["command"]),
    ("readable", &["command"]),
    ("writable", &["command"]),
    ("input", &["flow"]),
    ("concurrency", &["for_each"]),
    ("approvers", &["approve", "ask", "tool", "command"]),
    ("stream", &["agent"]),
    ("remind", &["agent", "tool", "command", "approve", "ask", "wait", "flow"]),
];

impl Reader<'_> {
    pub(super) fn step(&mut self, entry: &Entry, declared: &Declared, places: &mut Places) -> (Step, StepBody) {
        let (node, first_mention) = (&entry.value, self.mentions.len());
        places.steps.push(entry.span.clone());
        if &*entry.name == "continue" || !Step::is_name(&entry.name) {
            self.error(&entry.span, "a step's name cannot be empty or `continue`, or hold `/` or `[`");
        }
        for (field, needed) in COMPANIONS {
            self.only_with(node, &[*field], needed);
        }
        let mut step = Step { name: entry.name.to_string(), ..Step::default() };
        step.start = node.get("start").and_then(|flag| self.flag(flag)) == Some(true);
        step.stream = node.get("stream").and_then(|flag| self.flag(flag)) == Some(true);
        let mut body = StepBody {
            approvers: node.get("approvers").and_then(|approvers| self.approvers(approvers)),
            retry: node.get("retry").map(|retry| self.retry(retry)),
            timeout: node.get("timeout").and_then(|timeout| self.duration(timeout)),
            ..StepBody::default()
        };
        let mut scope = VISIT.to_vec();
        if let Some(list) = node.get("for_each") {
            body.for_each = Some(self.for_each(list, node.get("concurrency")));
            scope.extend(ITEM);
        }
        body.reminders = self.reminders(node.get("remind"), &declared.tools, &[&scope[..], &["gate"]].concat());
        let mentioned = self.mentions.len();
        if let Some(action) = self.one_of(node, ACTIONS, "a step") {
            body.action = self.action(action, entry, &body, declared, &scope).unwrap_or_default();
            step.action = summary(action, body.for_each.is_some());
        }
        if let Some(listen) = node.get("listen") {
            step.listen = self.listen(listen, &mut body, places);
        }
        if let Some((target, span)) = node.get("on_error").and_then(|node| Some((self.text(node)?, node.span.clone())))
        {
            body.continues_on_error = target == "continue";
            step.on_error = (!body.continues_on_error).then_some(target);
            places.targets.extend(step.on_error.clone().map(|target| (target, span)));
        }
        for op in Op::ALL {
            for change in self.map(node.get(op.name())) {
                body.patch.push((op, change.name.to_string(), self.pattern(&change.value, AFTER)));
                step.writes.push(change.name.to_string());
            }
        }
        self.routes(node.get("route"), &mut step, &mut body, places);
        self.check_output_keys(mentioned, &body);
        let mentions = |root| self.mentions[first_mention..].iter().any(|mention| mention.path.root == root);
        body.reads_decisions = mentions("decisions");
        let approval = |root| self.mentions[first_mention..].iter().any(|mention| mention.is_of(root, &["approved"]));
        places.reads.push(Reads {
            output: mentions("output"),
            last: mentions("last"),
            output_approved: approval("output"),
            last_approved: approval("last"),
        });
        (step, body)
    }

    fn for_each(&mut self, list: &Node, concurrency: Option<&Node>) -> (stepkeep_expr::Pattern, usize) {
        if list.is_map() || list.text().is_some_and(|text| !text.contains("{{")) {
            self.expected::<()>(list, "a list, or a template such as \"{{ input.items }}\"");
        }
        let concurrency = concurrency.and_then(|count| self.count(count, 1)?.try_into().ok());
        (self.pattern(list, VISIT), concurrency.unwrap_or(DEFAULT_CONCURRENCY))
    }

    fn action(
        &mut self,
        action: &Entry,
        step: &Entry,
        body: &StepBody,
        declared: &Declared,
        scope: &[&str],
    ) -> Option<Action> {
        let (node, value) = (&step.value, &action.value);
        let schema = node.get("schema").and_then(|schema| self.schema(schema));
        Some(match &*action.name {
            "agent" => {
                let prompt = self.required(node, "prompt").and_then(|prompt| self.template(prompt, scope));
                let expected_output = node.get("expected_output").and_then(|text| self.template(text, scope));
                let escalate = node.get("escalate").and_then(|escalate| {
                    let when = escalate.get("if").and_then(|when| self.condition(when, &[scope, &["output"]].concat()));
                    let second = self.required(escalate, "to")?;
                    Some((self.named_agent(second, declared)?, when))
                });
                let attachments = node.get("attachments").map(|node| self.attachments(node, scope)).unwrap_or_default();
                let agent = self.named_agent(value, declared)?;
                Action::Agent(Box::new(AgentTask {
                    agent,
                    prompt: prompt?,
                    attachments,
                    expected_output,
                    schema,
                    escalate,
                }))
            }
            "tool" => {
                let (tool, args) = self.tool_call(value, node.get("args"), &declared.tools, scope)?;
                Action::Tool(Box::new(self.with_step_approvers(tool, node, body)?), args)
            }
            "command" => {
                let mut tool = self.step_command(&step.name, node);
                tool.parse = node.get("parse").and_then(|flag| self.flag(flag)).unwrap_or(tool.parse);
                // The tool's timeout is set past the step's, so that the step's own is the one that fires.
                tool.timeout = body.timeout.map_or(tool.timeout, |timeout| timeout.saturating_add(2 * GRACE));
                let args = node.get("args").map(|args| self.pattern(args, scope));
                let tool = self.with_step_approvers(tool, node, body)?;
                Action::Command(Box::new(tool), self.argv(Some(value), node, &[scope, &["args"]].concat())?, args)
            }
            "approve" => Action::Approve(self.template(value, scope)?),
            "ask" => Action::Ask(self.template(value, scope)?, schema),
            "wait" => self.wait(value, scope)?,
            "flow" => {
                let input = node.get("input").map(|input| self.pattern(input, scope));
                Action::Child(Box::new(self.include(value)?), input)
            }
            _ => Action::Value(self.pattern(value, scope)),
        })
    }

    /// A template gives a path only under `file`. Otherwise a run's input could name any file.
    fn attachments(&mut self, node: &Node, scope: &[&str]) -> Vec<Attached> {
        let read = |item: &Node| {
            let is_path = item.text().is_some_and(|text| !text.contains("{{") && !text.starts_with("data:"));
            let is_missing = |path: &str| !path.contains("${") && !self.folder.join(path).is_file();
            if is_path && !self.loader.definition.is_of_run && item.text().is_some_and(is_missing) {
                self.warn(&item.span, "there is no such file now, and the step fails if there is none when it runs");
            }
            if item.is_map() && ["file", "base64", Attachment::KEY].iter().all(|name| item.get(name).is_none()) {
                return self.expected(item, "a path, a template or {file: TEMPLATE}");
            }
            match if is_path { Some(item) } else { item.get("file") } {
                Some(path) => Some(Attached::File { path: self.template(path, scope)?, folder: self.folder.clone() }),
                None => Some(Attached::Value(self.pattern(item, scope))),
            }
        };
        node.one_or_many().iter().filter_map(read).collect()
    }

    fn with_step_approvers(&mut self, tool: Tool, step: &Node, body: &StepBody) -> Option<Tool> {
        let (Some(approvers), Some(node)) = (body.approvers.clone(), step.get("approvers")) else { return Some(tool) };
        tool.with_step_approvers(approvers).map_err(|fault| self.error(&node.span, fault.message)).ok()
    }

    fn named_agent(&mut self, name: &Node, declared: &Declared) -> Option<Arc<Agent>> {
        let wanted = self.text(name)?;
        if !declared.agents.contains_key(&wanted) {
            self.unknown(&name.span, "agent", &wanted, declared.agents.keys().map(String::as_str));
        }
        declared.agents.get(&wanted)?.clone()
    }

    fn wait(&mut self, node: &Node, scope: &[&str]) -> Option<Action> {
        let Some(Entry { name, value, .. }) = self.one_of(node, &["for", "until", "event"], "a wait") else {
            self.error(&node.span, "a wait needs `for`, `until` or `event`, as in {for: 5m}");
            return None;
        };
        let template = self.template(value, scope)?;
        if template.paths().is_empty()
            && let Ok(literal) = template.text(&Names::default())
        {
            let fault = match &**name {
                "for" => parse_duration(&literal).err().map(|fault| fault.to_string()),
                "until" => literal.parse::<Timestamp>().err().map(|fault| fault.to_string()),
                _ => literal.is_empty().then(|| "an event needs a name".into()),
            };
            if let Some(fault) = fault {
                self.error(&value.span, fault);
            }
        }
        Some(match &**name {
            "for" => Action::WaitFor(template),
            "until" => Action::WaitUntil(template),
            _ => Action::Event(template),
        })
    }

    fn listen(&mut self, node: &Node, body: &mut StepBody, places: &mut Places) -> Option<Listen> {
        let (kind, value) = match self.one_of(node, &["any", "all", "settled", "first", "state"], "`listen`") {
            Some(entry) => (&*entry.name, &entry.value),
            None if node.is_map() => return self.expected(node, "one of any, all, settled, first or state"),
            None => ("any", node),
        };
        if kind == "state" {
            let when = body.wakes_when.insert(self.condition(value, LISTENER)?);
            let changing =
                when.0.paths().iter().filter(|path| !["input", "run", "context"].contains(&path.root.as_str()));
            let reads = changing.map(|path| path.keys.first().filter(|_| path.root == "state").cloned()).collect();
            return Some(Listen::State { when: when.0.written().into(), reads });
        }
        let labels = self.some_names(value, &mut places.heard);
        Some(match kind {
            "all" => Listen::All(labels),
            "settled" => Listen::Settled(labels),
            "first" => Listen::First(labels),
            _ => Listen::Any(labels),
        })
    }

    /// At least one name, each once. Their places go to `noted`, to be checked when all steps are known.
    fn some_names(&mut self, node: &Node, noted: &mut Vec<(String, Span)>) -> Vec<String> {
        let names = self.names(node);
        let mut seen = std::collections::HashSet::new();
        if matches!(&node.kind, Kind::List(items) if items.is_empty()) {
            self.error(&node.span, "this list needs at least one name");
        }
        for (name, span) in names.iter().filter(|(name, _)| !seen.insert(name)) {
            self.error(span, format!("`{name}` is named twice here"));
        }
        noted.extend(names.iter().cloned());
        names.into_iter().map(|(name, _)| name).collect()
    }

    fn routes(&mut self, node: Option<&Node>, step: &mut Step, body: &mut StepBody, places: &mut Places) {
        let rules = node.filter(|node| node.is_map()).map_or_else(|| self.list(node), std::slice::from_ref);
        for rule in rules.iter().filter(|rule| rule.is_map()) {
            if !step.falls_through() {
                self.warn(&rule.span, "this rule never applies, since one before it has no `if`");
            }
            let written = rule.entry("if").map(|when| &when.value);
            let when: Option<Condition> = written.and_then(|when| self.condition(when, AFTER));
            let Some(Entry { name, value, .. }) = self.one_of(rule, &["goto", "emit", "halt", "fail"], "a rule") else {
                self.error(&rule.span, "a rule needs `goto`, `emit`, `halt` or `fail`");
                continue;
            };
            let then = match &**name {
                "goto" => Then::Goto(self.some_names(value, &mut places.targets)),
                "emit" => Then::Emit(self.some_names(value, &mut places.emitted)),
                "halt" => Then::Halt(self.pattern(value, AFTER)),
                _ => match self.template(value, AFTER) {
                    Some(message) => Then::Fail(message),
                    None => continue,
                },
            };
            let to = match &then {
                Then::Goto(steps) => Target::Goto(steps.clone()),
                Then::Emit(labels) => Target::Emit(labels.clone()),
                Then::Halt(_) => Target::Halt,
                Then::Fail(_) => Target::Fail,
            };
            step.routes.push(Route { when: written.map(|when| when.text().unwrap_or_default().trim().into()), to });
            body.rules.push((when, then));
        }
    }

    /// Checks each `output.x` against the step's schema, for the mentions from position `from` on.
    fn check_output_keys(&mut self, from: usize, body: &StepBody) {
        let Action::Agent(task) = &body.action else { return };
        let Some(schema) = &task.schema else { return };
        // The output is then a list, or may be an error.
        if body.for_each.is_some() || body.continues_on_error {
            return;
        }
        let outputs = self.mentions[from..].iter().filter(|mention| mention.path.root == "output");
        let keys: Vec<_> = outputs.map(|mention| (mention.span.clone(), mention.path.keys.first().cloned())).collect();
        for (span, key) in keys {
            self.check_key(&span, "output", key.as_ref(), schema.source());
        }
    }
}

/// A few words for drawings.
fn summary(action: &Entry, for_each: bool) -> String {
    let object = match (&*action.name, &action.value.kind) {
        ("approve" | "ask" | "value", _) => None,
        (_, Kind::List(argv)) => argv.first().and_then(Node::text).map(String::from),
        (_, Kind::Map(fields)) => {
            fields.first().map(|field| format!("{} {}", field.name, field.value.text().unwrap_or_default()))
        }
        (_, Kind::Scalar { text, .. }) => Some(text.to_string()),
    };
    let summary = json::excerpt(&format!("{} {}", action.name, object.unwrap_or_default()), 36);
    if for_each { format!("{summary}, for each") } else { summary }
}
