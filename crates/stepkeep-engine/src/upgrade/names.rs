//! Changes to the names of steps by which a run would lose a result, or repeat a write.

use stepkeep_core::{Entry, Record, Run, Scope, ScopeId, Shape, Step};

use super::{NewDefinition, refuse};
use crate::EngineError;

/// The scopes that these records of an upgrade move, as they were before.
pub(super) fn moved_scopes<'a>(run: &'a Run, records: &'a [Record]) -> impl Iterator<Item = (&'a Scope, &'a Shape)> {
    records.iter().filter_map(|record| match &record.entry {
        Entry::RunUpgraded(upgrade) => Some((run.scope(ScopeId::ROOT)?, &upgrade.shape)),
        Entry::ChildUpgraded { scope, shape } => Some((run.scope(*scope)?, shape)),
        _ => None,
    })
}

/// Two steps of the same shape may have changed names, and the graph not show it.
pub(super) fn check_swaps(run: &Run, new: &NewDefinition) -> Result<(), EngineError> {
    let graph = &run.root().graph;
    if new.old_flow.is_none() || new.definition == run.start().definition || new.flow.graph() != *graph {
        return Ok(());
    }
    let is_swapped = |(one, other): &(&String, &String)| one != other && new.renames.get(*other) == Some(one);
    match new.renames.iter().filter(is_swapped).find(|(one, _)| graph.position(one).is_some()) {
        Some((one, other)) => refuse(format!(
            "its steps are joined as the new ones are, so `{one}` and `{other}` may have changed names already; if so, \
             leave `--rename` out, and otherwise give them names that it does not have"
        )),
        None => Ok(()),
    }
}

pub(super) fn changes_names(run: &Run, records: &[Record]) -> bool {
    moved_scopes(run, records).any(|(old, shape)| !shape.renames.is_empty() || gone(old, shape).next().is_some())
}

pub(super) fn check(run: &Run, records: &[Record], has_family: bool) -> Result<(), EngineError> {
    for (old, shape) in moved_scopes(run, records) {
        let path = &old.path;
        let is_new = |step: &&Step| old.graph.steps().iter().all(|was| shape.name_of(&was.name) != step.name);
        let added: Vec<_> = shape.graph.steps().iter().filter(is_new).collect();
        let successor = |step: &Step| added.iter().find(|new| new.action == step.action);
        for step in gone(old, shape).filter(|step| old.has_begun(&step.name) && !step.action.is_empty()) {
            if let Some(Step { name, .. }) = successor(step) {
                let was = &step.name;
                return refuse(format!(
                    "it has run the step `{path}{was}`, which is gone, and the new step `{name}` is much like it; to let \
                     that count as done, say `--rename {was}={name}`"
                ));
            }
        }
        if !has_family {
            continue;
        }
        for step in old.steps_ahead().into_iter().map(|at| &old.graph.steps()[at]) {
            let is_gone = shape.graph.position(shape.name_of(&step.name)).is_none();
            let is_renamed = shape.renames.contains_key(&step.name) || (is_gone && successor(step).is_some());
            if is_renamed && may_write(step) {
                return refuse(format!(
                    "it is a fork or has been forked, and forks know each other's writes by their steps' names; keep the \
                     name `{path}{}` until it is past that step",
                    step.name
                ));
            }
        }
    }
    Ok(())
}

fn gone<'a>(old: &'a Scope, shape: &'a Shape) -> impl Iterator<Item = &'a Step> {
    old.graph.steps().iter().filter(|step| shape.graph.position(shape.name_of(&step.name)).is_none())
}

/// A step in code does not say what it does.
fn may_write(step: &Step) -> bool {
    !step.action.split([' ', ',']).next().is_some_and(|action| ["approve", "ask", "wait", "value"].contains(&action))
}
