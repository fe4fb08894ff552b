//! Reading the tools that are made of other things: `chain` and `agent`.

use serde_json::json;
use stepkeep_agent::{Action, Arguments, Chain, Link, Tool};
use stepkeep_expr::Pattern;
use stepkeep_schema::Schema;

use crate::reader::Reader;
use crate::yaml::{Node, Span};

const SCOPE: &[&str] = &["args", "calls"];

impl Reader<'_> {
    /// The places of the tools that its links name go to `named`, to be checked when all are known.
    pub(crate) fn chain(
        &mut self,
        name: &str,
        calls: Option<&Node>,
        output: Option<&Node>,
        named: &mut Vec<(String, String, Span)>,
    ) -> Tool {
        let (mut ids, mut stages) = (Vec::new(), Vec::new());
        for call in self.list(calls) {
            let links = call.get("parallel").map_or(std::slice::from_ref(call), |links| self.list(Some(links)));
            let before = ids.clone();
            let links = links.iter().filter_map(|link| {
                let args = link.get("args").map_or(Pattern::Map(Vec::new()), |args| self.over_results(args, &before));
                let [id, tool] = ["id", "tool"].map(|field| {
                    self.required(link, field).and_then(|node| Some((self.text(node)?, node.span.clone())))
                });
                let ((id, at), (tool, span)) = (id?, tool?);
                if ids.contains(&id) {
                    self.error(&at, format!("two links have the id `{id}`"));
                }
                ids.push(id.clone());
                named.push((name.into(), tool.clone(), span));
                Some(Link { id, tool, args: Arguments::Pattern(args) })
            });
            stages.push(links.collect());
        }
        let output = output
            .map(|output| if calls.is_some() { self.over_results(output, &ids) } else { self.pattern(output, SCOPE) });
        let tool = Tool::new(name, Action::Chain(Chain::new(calls.map(|_| stages), output)));
        match calls {
            Some(_) => tool,
            None => Tool {
                description: "Calls other tools in order, where each may use the results before it.".into(),
                parameters: Schema::new(stepkeep_agent::chain_parameters()).ok(),
                ..tool
            },
        }
    }

    fn over_results(&mut self, node: &Node, ids: &[String]) -> Pattern {
        let (mentioned, pattern) = (self.mentions.len(), self.pattern(node, SCOPE));
        for mention in self.mentions.extract_if(mentioned.., |mention| mention.path.root == "calls").collect::<Vec<_>>()
        {
            if let Some(id) = mention.path.keys.first().filter(|id| !ids.contains(id)) {
                self.unknown(&mention.span, "earlier link", id, ids.iter().map(String::as_str));
            }
        }
        pattern
    }

    /// `named` has each link's chain, its tool and its place.
    pub(crate) fn check_links(&mut self, tools: &[Tool], named: &[(String, String, Span)]) {
        let position = |name: &str| tools.iter().position(|tool| tool.name == name);
        for (chain, name, span) in named {
            match position(name).map(|at| (at, &tools[at].action)) {
                None if tools.iter().any(|tool| matches!(tool.action, Action::McpServer(_))) => {}
                None => self.unknown(span, "tool", name, tools.iter().map(|tool| tool.name.as_str())),
                Some((at, Action::Chain(other))) if other.stages.is_none() || Some(at) >= position(chain) => {
                    let help = "a chain may call only those chains that have `calls` and are declared above it, which rules out a cycle";
                    self.error(span, format!("`{chain}` cannot call the chain `{name}`")).help(help);
                }
                Some(_) => {}
            }
        }
    }

    pub(crate) fn child_tool(&mut self, name: &str, file: Option<&Node>, holder: &Node) -> Option<Tool> {
        let Some(file) = file else {
            self.object(&holder.span, "this `agent` tool has no `file`, and so no implementation");
            return None;
        };
        let unit = self.include(file)?;
        let message = json!({"type": "object", "required": ["message"], "properties": {"message": {"type": "string"}}});
        let parameters = if unit.converses() { Schema::new(message).ok() } else { unit.input };
        Some(Tool { parameters, description: unit.description, ..Tool::new(name, Action::Child(unit.flow)) })
    }
}
