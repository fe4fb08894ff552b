//! One tool made of others. Each link is a call of its own: recorded, gated and retried by itself.

mod written;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use serde_json::{Map, Value};
use stepkeep_core::{Data, Failure, FailureKind};
use stepkeep_expr::{Names, Pattern};

pub use self::written::parameters;
use crate::tool::find;
use crate::{Action, Invocation, Tool, mcp};

#[derive(Clone, Default)]
pub struct Chain {
    /// In order; the links of one stage run at once. With none, the caller writes them as its argument.
    pub stages: Option<Vec<Vec<Link>>>,
    /// The default is the results of all links.
    pub output: Option<Pattern>,
    /// What its links may name. [`Chain::connect`] fills it in.
    tools: Arc<Vec<Tool>>,
}

#[derive(Clone)]
pub struct Link {
    pub id: String,
    pub tool: String,
    pub args: Arguments,
}

#[derive(Clone)]
pub enum Arguments {
    /// Written by an author, with templates.
    Pattern(Pattern),
    /// Written by a model. They are never compiled as templates.
    Written(Value),
}

impl Chain {
    pub fn new(stages: Option<Vec<Vec<Link>>>, output: Option<Pattern>) -> Self {
        Self { stages, output, tools: Arc::default() }
    }

    /// Gives each chain the tools beside it. It can reach only chains that were connected before it,
    /// so there is no cycle: an author's in the order declared, and then those that a model writes.
    pub fn connect(tools: &mut [Tool]) {
        let mut reachable: Vec<_> = tools.iter().filter(|tool| !tool.is::<Self>()).cloned().collect();
        for is_authored in [true, false] {
            for tool in tools.iter_mut() {
                let Some(chain) = tool.action::<Self>().filter(|chain| chain.stages.is_some() == is_authored) else {
                    continue;
                };
                let chain = Self { tools: Arc::new(reachable.clone()), ..chain.clone() };
                let links = chain.stages.iter().flatten().flatten();
                let effects = links.filter_map(|link| Some(find(&chain.tools, &link.tool).ok()?.effect));
                tool.effect = effects.max().unwrap_or_default();
                tool.action = Arc::new(chain);
                if is_authored {
                    reachable.push(tool.clone());
                }
            }
        }
    }
}

#[async_trait]
impl Action for Chain {
    async fn call(&self, invocation: Invocation<'_>) -> Result<Data, Failure> {
        let (cx, arguments) = &invocation.approved().await?;
        let (host, caller) = (invocation.host, invocation.caller.of_links());

        let stages = match &self.stages {
            Some(stages) => stages.clone(),
            None => written::stages(&arguments["calls"])?,
        };
        let tools = &mcp::expand(cx, host, &self.tools).await?;
        let unknown = |failure: Failure| Failure { message: format!("none of the chain ran: {failure}"), ..failure };
        for link in stages.iter().flatten() {
            find(tools, &link.tool).map_err(unknown)?;
        }
        let names = |results: &Data| Names::default().with("args", arguments).with("calls", results);
        let mut results: Data = Arc::new(Map::new().into());
        for (number, stage) in stages.iter().enumerate() {
            let earlier = &results;
            let calls = stage.iter().enumerate().map(|(position, link)| async move {
                let args = match &link.args {
                    Arguments::Pattern(args) => args.value(&names(earlier))?,
                    Arguments::Written(args) => Arc::new(written::fill(args, earlier)?),
                };
                find(tools, &link.tool)?.call(cx, host, &format!("{number}.{position}"), args, caller).await
            });
            let mut failures = Vec::new();
            for (link, result) in stage.iter().zip(join_all(calls).await) {
                match result {
                    Ok(output) => Arc::make_mut(&mut results)[&link.id] = Arc::unwrap_or_clone(output),
                    Err(failure) => failures.push(Failure {
                        message: format!("link `{}` failed: {}", link.id, failure.message),
                        ..failure
                    }),
                }
            }
            // No model may hear of this one, and go on as if a tool had failed.
            if let Some(changed) = failures.iter().find(|failure| failure.kind == FailureKind::Changed) {
                return Err(changed.clone());
            }
            if let Some(first) = failures.first() {
                // Whoever tries again must know what has already happened.
                let messages: Vec<_> = failures.iter().map(|failure| failure.message.as_str()).collect();
                let message = format!("{}\nThe links that succeeded gave {results}", messages.join("\n"));
                return Err(Failure {
                    message,
                    causes: failures.iter().flat_map(|failure| failure.causes.clone()).collect(),
                    ..first.clone()
                });
            }
        }
        match &self.output {
            Some(output) => Ok(output.value(&names(&results))?),
            None => Ok(results),
        }
    }
}
