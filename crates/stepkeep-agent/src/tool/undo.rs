//! A tool's `undo`, and finding it again when its run fails, perhaps days later and in another process.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use stepkeep_core::{Failure, FailureKind, Start, Undoable};
use stepkeep_engine::{self as engine, Approval, Context, Undoer};
use stepkeep_expr::Names;

use super::Tool;
use crate::names::call_names;
use crate::{Host, Mcp, PlannedCall, Reminder, portable};

pub struct Undo {
    /// Its arguments see `args`, `output` and `run`.
    pub(super) call: PlannedCall,
    /// Tells its tool from others of the same name: `PLACE @ FILE`.
    pub(super) declared_in: String,
}

impl Undo {
    /// `place` says where in `file` its tool is declared.
    pub fn new(mut call: PlannedCall, place: &str, file: &str) -> Self {
        call.tool.approval = Approval::Never;
        Self { call, declared_in: format!("{place} @ {file}") }
    }
}

fn place(declared_in: &str) -> &str {
    declared_in.split_once(" @ ").map_or(declared_in, |(place, _)| place)
}

/// The tools that have an undo.
#[derive(Clone, Default)]
pub struct Undos {
    /// By where they were declared.
    tools: HashMap<String, Arc<Tool>>,
    /// The names of the writes that have none.
    writes_without_undo: HashSet<String>,
}

impl Undos {
    pub fn add<'a>(&mut self, tools: impl IntoIterator<Item = &'a Tool>) {
        for tool in tools {
            if let Some(undo) = &tool.undo {
                self.tools.insert(undo.declared_in.clone(), Arc::new(tool.clone()));
            } else if !tool.effect.is_read() {
                self.writes_without_undo.insert(tool.name.clone());
            }
        }
    }

    pub fn merge(&mut self, others: &Self) {
        self.tools.extend(others.tools.clone());
    }

    /// The undoer for a program's runs. It looks in these undos first, and then in the host's.
    pub fn undoer(self: Arc<Self>, host: Arc<Host>) -> Arc<dyn Undoer> {
        Arc::new(HostedUndos { own: self, host })
    }

    fn named(&self, name: &str) -> Vec<Arc<Tool>> {
        let has_name = |tool: &&Arc<Tool>| match tool.action::<Mcp>() {
            Some(server) => server.include.iter().any(|included| portable(included) == name),
            None => tool.name == name,
        };
        self.tools.values().filter(has_name).cloned().collect()
    }
}

struct HostedUndos {
    own: Arc<Undos>,
    host: Arc<Host>,
}

impl HostedUndos {
    /// A declaration that has moved is found by its place or else its name, unless that could be another tool's.
    fn find(&self, name: &str, declared_in: Option<&str>) -> Option<Arc<Tool>> {
        let of_host = self.host.undos.lock();
        if let Some(tool) = declared_in.and_then(|exact| self.own.tools.get(exact).or(of_host.tools.get(exact))) {
            return Some(tool.clone());
        }
        let mut named = self.own.named(name);
        if named.is_empty() {
            named = of_host.named(name);
        }
        if named.len() > 1 || self.own.writes_without_undo.contains(name) {
            named.retain(|tool| tool.undo.as_ref().map(|undo| place(&undo.declared_in)) == declared_in.map(place));
        }
        if named.len() == 1 { named.pop() } else { None }
    }
}

#[async_trait]
impl Undoer for HostedUndos {
    fn is_empty(&self) -> bool {
        self.own.tools.is_empty() && self.host.undos.lock().tools.is_empty()
    }

    fn declared_in(&self, tool: &str, hint: Option<&str>) -> Option<String> {
        Some(self.find(tool, hint)?.undo.as_ref()?.declared_in.clone())
    }

    fn business_key(&self, run: &Arc<Start>, call: &Undoable) -> Option<String> {
        let rule = self.find(&call.tool, Some(&call.declared_in))?.once.clone()?;
        rule(&Names::default().in_run(run).with("args", &call.arguments)).ok()
    }

    async fn undo(&self, cx: &Context, call: &Undoable) -> Result<(), Failure> {
        let tool = self.find(&call.tool, Some(&call.declared_in));
        let Some((tool, undo)) = tool.as_ref().and_then(|tool| Some((tool, tool.undo.as_ref()?))) else {
            return Err(Failure::new(FailureKind::Tool, "it has no `undo` any more"));
        };
        let names = call_names(cx, &call.arguments).with("output", &tool.for_step(call.output.clone()));
        undo.call.make(cx, &self.host, "call", &names).await.map(drop)
    }

    fn reminders(&self, cx: &Context, call: &Undoable) -> Vec<engine::Reminder> {
        let Some(tool) = self.find(&call.tool, Some(&call.declared_in)) else { return Vec::new() };
        Reminder::bind(&tool.reminders, &self.host, &call_names(cx, &call.arguments))
    }
}
