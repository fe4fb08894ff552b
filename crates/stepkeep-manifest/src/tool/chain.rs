//! Tools of type `chain`.

use stepkeep_agent::{Arguments, Chain, Link, Mcp, Tool};
use stepkeep_expr::Pattern;
use stepkeep_schema::Schema;

use super::{Declaration, ToolType};
use crate::fields::Shape::{Any, Either, ListOf, Object, Text};
use crate::fields::{Expression, Table, table};
use crate::in_scope::CHAIN;
use crate::reader::Reader;
use crate::yaml::{Node, Span};

pub(super) const TYPE: ToolType = ToolType::new("chain", FIELDS, read);

const FIELDS: Table = table! {
    "calls": ListOf(&Either(&[Object(LINK), Object(table! { "parallel": ListOf(&Object(LINK)), "Links that run at once."; })])),
        "chain: its links, in order. Without them, the model writes them.";
};

const LINK: Table = table! {
    "id": Text, "Names its result, as `calls.ID`.";
    "tool": Text, "The tool to call.";
    "args": Any, "Its arguments.", Expression::Template(&[CHAIN]);
};

/// A link's use of a tool, which can be checked only when all the tools beside its chain are known.
pub(crate) struct LinkUse {
    chain: String,
    tool: String,
    span: Span,
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    reader.one_tool(fields, |reader, name| {
        reader.refuse_call_settings(fields);
        Some(reader.chain(name, fields.get("calls"), fields.get("output")))
    })
}

impl Reader<'_> {
    fn chain(&mut self, name: &str, calls: Option<&Node>, output: Option<&Node>) -> Tool {
        let (mut ids, mut stages) = (Vec::new(), Vec::new());
        for call in self.list(calls) {
            let links = call.get("parallel").map_or(std::slice::from_ref(call), |links| self.list(Some(links)));
            let before = ids.clone();
            let links = links.iter().filter_map(|link| {
                let args =
                    link.get("args").map_or(Pattern::Map(Vec::new()), |args| self.pattern_over_results(args, &before));
                let [id, tool] = ["id", "tool"].map(|field| {
                    self.required(link, field).and_then(|node| Some((self.text(node)?, node.span.clone())))
                });
                let ((id, at), (tool, span)) = (id?, tool?);
                if ids.contains(&id) {
                    self.error(&at, format!("two links have the id `{id}`"));
                }
                ids.push(id.clone());
                self.chain_links.push(LinkUse { chain: name.into(), tool: tool.clone(), span });
                Some(Link { id, tool, args: Arguments::Pattern(args) })
            });
            stages.push(links.collect());
        }
        let output = output.map(|output| {
            if calls.is_some() { self.pattern_over_results(output, &ids) } else { self.pattern(output, CHAIN) }
        });
        let tool = Tool::new(name, Chain::new(calls.map(|_| stages), output));
        match calls {
            Some(_) => tool,
            None => Tool {
                description: "Calls other tools in order, where each may use the results before it.".into(),
                parameters: Schema::new(stepkeep_agent::chain_parameters()).ok(),
                ..tool
            },
        }
    }

    /// A pattern that may read the results of the links with these ids, and no others.
    fn pattern_over_results(&mut self, node: &Node, ids: &[String]) -> Pattern {
        let mentioned = self.mentions.len();
        let pattern = self.pattern(node, CHAIN);
        for mention in self.mentions.extract_if(mentioned.., |mention| mention.path.root == "calls").collect::<Vec<_>>()
        {
            if let Some(id) = mention.path.keys.first().filter(|id| !ids.contains(id)) {
                self.unknown(&mention.span, "earlier link", id, ids.iter().map(String::as_str));
            }
        }
        pattern
    }

    pub(super) fn check_links(&mut self, tools: &[Tool]) {
        let position = |name: &str| tools.iter().position(|tool| tool.name == name);
        for LinkUse { chain, tool: name, span } in &std::mem::take(&mut self.chain_links) {
            match position(name).map(|at| (at, tools[at].action::<Chain>())) {
                None if tools.iter().any(Tool::is::<Mcp>) => {}
                None => self.unknown(span, "tool", name, tools.iter().map(|tool| tool.name.as_str())),
                Some((at, Some(other))) if other.stages.is_none() || Some(at) >= position(chain) => {
                    let help = "a chain may call only those chains that have `calls` and are declared above it, which rules out a cycle";
                    self.error(span, format!("`{chain}` cannot call the chain `{name}`")).help(help);
                }
                Some(_) => {}
            }
        }
    }
}
