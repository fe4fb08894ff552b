//! What an upgrade changes for one run, in words.

use std::collections::BTreeSet;

use stepkeep_core::{Corrupt, EffectId, EffectKind, Entry, Progress, Record, Run, Scope, ScopeId, Shape};

use super::NewDefinition;
use super::names::moved_scopes;

/// `records` are the upgrade's own.
pub(super) fn describe(before: &Run, records: &[Record], new: &NewDefinition) -> Result<Vec<String>, Corrupt> {
    let (mut run, mut changes) = (before.clone(), Vec::new());
    for record in records {
        match &record.entry {
            Entry::RunUpgraded(upgrade) => {
                changes.extend(of_scope(&run, ScopeId::ROOT, &upgrade.shape));
                if upgrade.input.is_some() {
                    changes.push("its input gets the new defaults".into());
                }
            }
            Entry::ChildUpgraded { scope, shape } => changes.extend(of_scope(&run, *scope, shape)),
            Entry::EffectDropped { id } => changes.extend(of_dropped(&run, id)),
            Entry::EffectKept { id, purpose }
                if run.effect(id).is_some_and(|old| old.purpose.hash != purpose.hash) && !purpose.name.is_empty() =>
            {
                let step = run.place(id.visit);
                changes.push(format!("`{}` in `{step}` has been called, and keeps its arguments", purpose.name));
            }
            Entry::UndoRegistered(call) => {
                changes.push(format!("the call of `{}` that `{}` has made can now be undone", call.tool, call.step));
            }
            _ => {}
        }
        run.apply(record)?;
    }
    for call in run.undoables() {
        if new.undoer.as_ref().is_none_or(|undoer| undoer.declared_in(&call.tool, Some(&call.declared_in)).is_none()) {
            changes
                .push(format!("`{}` has no `undo` any more, so a person would be asked to undo its call", call.tool));
        }
    }
    for (old, name) in &new.renames {
        if !moved_scopes(before, records).any(|(_, shape)| shape.renames.contains_key(old)) {
            changes.push(format!("`--rename {old}={name}` has no effect on it"));
        }
    }
    let mut said = BTreeSet::new();
    changes.retain(|change| said.insert(change.clone()));
    Ok(changes)
}

fn of_scope(run: &Run, id: ScopeId, shape: &Shape) -> Vec<String> {
    let Some((old, Ok(new))) = run.scope(id).map(|old| (old, old.moved_to(shape))) else { return Vec::new() };
    let (path, ahead) = (&old.path, new.steps_ahead());
    let mut changes: Vec<_> =
        shape.renames.iter().map(|(from, to)| format!("step `{path}{from}` becomes `{to}`")).collect();
    let kept: BTreeSet<_> = old.graph.steps().iter().map(|step| shape.name_of(&step.name)).collect();
    for (at, step) in shape.graph.steps().iter().enumerate().filter(|(_, step)| !kept.contains(&*step.name)) {
        let note = if ahead.contains(&at) { "" } else { ", and the run is past it" };
        changes.push(format!("step `{path}{}` is new{note}", step.name));
    }
    let gone = kept.iter().filter(|name| shape.graph.position(name).is_none());
    for name in gone {
        let note = if old.has_begun(name) { "; if it was renamed, say so, or its output is lost" } else { "" };
        changes.push(format!("step `{path}{name}` is gone{note}"));
    }
    changes.extend(new_state(old, &new).map(|key| format!("`state.{key}` is new, and gets its first value")));
    changes
}

fn new_state<'a>(old: &'a Scope, new: &'a Scope) -> impl Iterator<Item = &'a str> {
    new.view.state.keys().filter(|key| old.view.state.get(key).is_none())
}

fn of_dropped(run: &Run, id: &EffectId) -> Option<String> {
    let (effect, step) = (run.effect(id)?, run.place(id.visit));
    let name = &effect.purpose.name;
    let is_done = matches!(effect.progress, Progress::Done(_));
    Some(match (effect.gate, effect.purpose.kind) {
        (Some(gate), _) => format!("gate {gate} in `{step}` is withdrawn, since what it is for has changed"),
        (_, kind) if effect.decision.is_some() || kind == EffectKind::Question => {
            format!("the decision in `{step}` is asked for anew, since what it was for has changed")
        }
        (_, EffectKind::Child) => format!("the child run `{name}` in `{step}` starts again, with its new input"),
        (_, EffectKind::Tool) if is_done => format!("`{name}` in `{step}` is called again, with its new arguments"),
        (_, EffectKind::Tool) => format!("`{name}` in `{step}` gets its new arguments"),
        _ => return None,
    })
}
