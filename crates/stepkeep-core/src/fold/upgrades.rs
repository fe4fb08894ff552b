//! Moving a scope to another graph, with all that is open in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::joins::Round;
use super::{InvalidEntry, Lineage, Progress, Run, Scope, View, unknown};
use crate::{Change, Data, EffectId, EffectInfo, Entry, Graph, Listen, Op, Renames, ScopeId, Shape, Upgrade};

/// Why a scope cannot move to a graph. A step is named with the path to it.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "it is at the step `{path}{step}`, which the flow no longer has; if that was renamed, say so, as with \
         `--rename {step}=NEW`"
    )]
    StepGone { path: String, step: String },
    #[error("two of its steps would both be called `{0}`")]
    SameName(String),
    #[error("`{step}` would wait for ever for `{label}`, since the run is past all that could send it")]
    Unreachable { step: String, label: String },
}

impl Run {
    /// Whether what was requested at this position is from an earlier definition than the run has now.
    pub fn predates_upgrade(&self, requested: u64) -> bool {
        requested < self.upgraded
    }

    pub fn is_upgraded(&self) -> bool {
        self.upgraded > 0
    }

    /// What a child run of an upgraded run must move to, if its flow is not as it was.
    pub fn new_shape(&self, child: ScopeId, graph: Arc<Graph>, state: Data) -> Option<Shape> {
        if !self.is_upgraded() {
            return None;
        }
        let scope = self.scope(child)?;
        let has_new_keys = new_keys(&scope.view, &state).next().is_some();
        // A name that the child's flow still has may be meant for another flow, unless another step takes it.
        let is_meant =
            |old: &String| graph.position(old).is_none() || self.child_renames.values().any(|new| new == old);
        let mut renames = self.child_renames.clone();
        renames.retain(|old, _| self.predates_upgrade(scope.shaped_at) && is_meant(old));
        let is_same = !has_new_keys && scope.graph == graph;
        let shape = scope.shape(graph, state, &renames);
        if is_same && shape.renames.is_empty() { None } else { Some(shape) }
    }

    /// The path of the scope whose steps this entry renames, before it is applied.
    pub(crate) fn reshaped_by<'a>(&'a self, entry: &'a Entry) -> Option<(&'a str, &'a Shape)> {
        let (scope, shape) = match entry {
            Entry::RunUpgraded(upgrade) => (ScopeId::ROOT, &upgrade.shape),
            Entry::ChildUpgraded { scope, shape } => (*scope, shape),
            _ => return None,
        };
        (!shape.renames.is_empty()).then_some((&self.scope(scope)?.path, shape))
    }

    pub(super) fn upgrade(&mut self, upgrade: &Upgrade) -> Result<(), InvalidEntry> {
        if let Some(input) = &upgrade.input {
            self.replace_input(input);
        }
        self.reshape(ScopeId::ROOT, &upgrade.shape)?;
        let start = Arc::make_mut(&mut self.start);
        start.graph = upgrade.shape.graph.clone();
        start.definition = upgrade.definition.clone();
        start.settings.edition = upgrade.edition;
        if let Some(from) = start.past.as_mut().and_then(|past| past.from.as_mut()) {
            *from = upgrade.shape.name_of(from).into();
        }
        self.upgraded = self.seq;
        self.child_renames = upgrade.child_renames.clone();
        Ok(())
    }

    fn replace_input(&mut self, input: &Data) {
        Arc::make_mut(&mut self.start).input = input.clone();
        if let Some(root) = self.scopes.get_mut(&ScopeId::ROOT) {
            root.view.input = input.clone();
        }
        for visit in self.visits.values_mut().filter(|visit| visit.scope.is_root()) {
            visit.view.input = input.clone();
        }
    }

    pub(super) fn reshape(&mut self, id: ScopeId, shape: &Shape) -> Result<(), InvalidEntry> {
        let scope = self.scopes.get_mut(&id).ok_or_else(|| unknown(id))?;
        let old = scope.graph.clone();
        **scope = scope.moved_to(shape).map_err(|obstacle| InvalidEntry(obstacle.to_string()))?;
        scope.shaped_at = self.seq;
        for id in scope.visits.keys() {
            let Some(visit) = self.visits.get_mut(id) else { continue };
            if old.position(&visit.step).is_some_and(|at| is_join(&old, at)) {
                rename_arrivals(&mut visit.last, &mut visit.failed, shape);
            }
            if let Some(name) = shape.renames.get(&visit.step) {
                let old_name = std::mem::replace(&mut visit.step, name.clone());
                visit.began_as.get_or_insert(old_name);
            }
            visit.view = moved_view(&visit.view, shape);
            move_lineage(&mut visit.lineage, &old, shape);
        }
        if !shape.renames.is_empty() {
            self.unmatched.rename(&scope.path, shape);
            self.rename_places(id, shape);
        }
        self.advance(id)
    }

    fn rename_places(&mut self, id: ScopeId, shape: &Shape) {
        for gate in self.gates.values_mut().filter(|gate| gate.scope == id) {
            gate.step = shape.name_of(&gate.step).into();
        }
        // A child's scope comes after its parent's.
        for child in self.scopes.range(id..).map(|(id, _)| *id).collect::<Vec<_>>() {
            let path = self.scope(child).and_then(|scope| scope.parent.as_ref()).map(|parent| self.path_under(parent));
            if let Some((scope, path)) = self.scopes.get_mut(&child).zip(path) {
                scope.path = path;
            }
        }
    }

    pub(super) fn keep_effect(&mut self, id: &EffectId, purpose: &EffectInfo) -> Result<(), InvalidEntry> {
        let effect = self.effect_mut(id)?;
        let old = std::mem::replace(&mut effect.purpose, purpose.clone());
        if old.hash != purpose.hash && (effect.may_have_written() || effect.child.is_some()) {
            // A call that has been changed is sent as the journal has it.
            effect.rewritten |= !matches!(effect.progress, Progress::Done(_));
            self.visit_mut(id.visit)?.superseded.insert(old.hash);
        }
        Ok(())
    }
}

impl Scope {
    /// The shape that moves this scope to `graph`, with those of `renames` that apply to it. A flow of one step, such as
    /// an agent, needs none: its step is renamed by itself.
    pub fn shape(&self, graph: Arc<Graph>, state: Data, renames: &Renames) -> Shape {
        let mut renames = self.renames_to(&graph, renames);
        if let ([old], [new]) = (self.graph.steps(), graph.steps())
            && old.action == new.action
            && old.name != new.name
        {
            renames.insert(old.name.clone(), new.name.clone());
        }
        Shape { graph, state, renames }
    }

    /// Those of the `given` renames that this scope still needs. Of runs that are upgraded together, some may have the
    /// new names already. With a chain (`a` to `b`, and `b` to `c`) or a swap, renaming those again would move them to the
    /// wrong step.
    fn renames_to(&self, graph: &Arc<Graph>, given: &Renames) -> Renames {
        let had = |name: &str| self.graph.position(name).is_some();
        let has = |name: &str| graph.position(name).is_some();
        let was_forgotten = |old: &str, new: &str| !had(old) && self.has_begun(old) && !self.has_begun(new);
        let mut renames = given.clone();
        renames.retain(|old, new| {
            old != new && has(new) && ((had(old) && self.graph != *graph) || was_forgotten(old, new))
        });
        loop {
            let before = renames.clone();
            renames.retain(|old, new| {
                let is_new_name = given.iter().any(|(earlier, name)| name == old && !before.contains_key(earlier));
                let both_stay = has(old) && had(new) && !before.contains_key(new);
                !is_new_name && !both_stay
            });
            if renames == before {
                return renames;
            }
        }
    }

    pub fn has_begun(&self, step: &str) -> bool {
        self.begun.contains_key(step)
    }

    /// This scope as it would be in that shape.
    pub fn moved_to(&self, shape: &Shape) -> Result<Self, Obstacle> {
        let mut names = BTreeSet::new();
        let visited = self.graph.steps().iter().filter(|step| self.begun.contains_key(&step.name));
        if let Some(twice) = visited.map(|step| shape.name_of(&step.name)).find(|name| !names.insert(*name)) {
            return Err(Obstacle::SameName(format!("{}{twice}", self.path)));
        }
        let position = |old: usize| {
            new_position(&self.graph, old, shape).ok_or_else(|| Obstacle::StepGone {
                path: self.path.clone(),
                step: self.graph.steps()[old].name.clone(),
            })
        };
        let mut moved = Self {
            graph: shape.graph.clone(),
            view: moved_view(&self.view, shape),
            rounds: BTreeMap::new(),
            ..self.clone()
        };
        for step in moved.visits.values_mut() {
            *step = position(*step)?;
        }
        for due_visit in &mut moved.due {
            if is_join(&self.graph, due_visit.step) {
                rename_arrivals(&mut due_visit.last, &mut due_visit.failed, shape);
            }
            due_visit.step = position(due_visit.step)?;
            move_lineage(&mut due_visit.lineage, &self.graph, shape);
        }
        // A name's count never falls, since idempotency keys are made from it.
        for (old, new) in &shape.renames {
            let begun = moved.begun.entry(new.clone()).or_default();
            *begun = self.begun.get(old).copied().unwrap_or(0).max(*begun);
        }
        moved.begun.retain(|_, begun| *begun > 0);
        for (join, round) in &self.rounds {
            if let Ok(join) = position(*join) {
                moved.adopt_round(join, round.clone(), &self.graph, shape);
            }
        }
        let stuck_before: BTreeSet<_> =
            self.stuck_joins().into_iter().map(|(step, label)| (shape.name_of(step), shape.name_of(label))).collect();
        match moved.stuck_joins().into_iter().find(|stuck| !stuck_before.contains(stuck)) {
            Some((step, label)) => {
                Err(Obstacle::Unreachable { step: format!("{}{step}", self.path), label: label.into() })
            }
            None => Ok(moved),
        }
    }

    /// The steps that are open or due, and all that they can lead to.
    pub fn steps_ahead(&self) -> BTreeSet<usize> {
        let settled = self.rounds.keys().copied().filter(|join| !is_all_join(&self.graph, *join));
        self.graph.reach(self.active_steps().chain(settled), None, |join, label| self.has_arrived(join, label))
    }

    /// Takes over what a join had heard in the `old` graph. If that is all that it now listens for, it fires.
    fn adopt_round(&mut self, join: usize, mut round: Round, old: &Graph, shape: &Shape) {
        let arrivals = round.arrivals.into_iter().map(|(label, output)| (shape.name_of(&label).to_owned(), output));
        round.arrivals = arrivals.filter(|(label, _)| self.labels(join).contains(label)).collect();
        round.failed = round.failed.iter().map(|label| shape.name_of(label).into()).collect();
        move_lineage(&mut round.lineage, old, shape);
        let Some(output) = round.arrivals.values().next().cloned() else { return };
        if !is_join(&self.graph, join) {
            return self.trigger(join, output, &round.lineage);
        }
        let is_met = is_all_join(&self.graph, join) && round.arrivals.len() == self.labels(join).len();
        self.rounds.insert(join, round);
        if is_met {
            self.fire(join);
        }
    }

    /// Each `all` join that has heard or can hear something, with each label that it can no longer hear.
    fn stuck_joins(&self) -> Vec<(&str, &str)> {
        let steps = self.graph.steps();
        let coming: BTreeSet<_> = self.steps_ahead().into_iter().flat_map(|step| steps[step].emits()).collect();
        let mut stuck = Vec::new();
        for join in (0..steps.len()).filter(|join| is_all_join(&self.graph, *join)) {
            let (possible, lost): (Vec<_>, Vec<_>) =
                self.labels(join).iter().partition(|label| coming.contains(label) || self.has_arrived(join, label));
            if !possible.is_empty() {
                stuck.extend(lost.into_iter().map(|label| (steps[join].name.as_str(), label.as_str())));
            }
        }
        stuck
    }
}

fn is_all_join(graph: &Graph, step: usize) -> bool {
    matches!(graph.steps()[step].listen, Some(Listen::All(_)))
}

fn is_join(graph: &Graph, step: usize) -> bool {
    matches!(graph.steps()[step].listen, Some(Listen::All(_) | Listen::Settled(_)))
}

fn new_position(old: &Graph, step: usize, shape: &Shape) -> Option<usize> {
    shape.graph.position(shape.name_of(&old.steps()[step].name))
}

fn move_lineage(lineage: &mut Lineage, old: &Graph, shape: &Shape) {
    let moved = |&(join, loser)| new_position(old, join, shape).zip(new_position(old, loser, shape));
    lineage.lost = lineage.lost.iter().filter_map(moved).collect();
}

fn new_keys<'a>(view: &'a View, state: &'a Value) -> impl Iterator<Item = (&'a String, &'a Value)> {
    state.as_object().into_iter().flatten().filter(|(key, _)| view.state.get(key).is_none())
}

fn moved_view(view: &View, shape: &Shape) -> View {
    let mut moved = view.clone();
    for old in shape.renames.keys() {
        moved.steps.remove_mut(old);
    }
    for (old, new) in &shape.renames {
        if let Some(finished) = view.steps.get(old) {
            moved.steps.insert_mut(new.clone(), finished.clone());
        }
    }
    for (key, value) in new_keys(view, &shape.state) {
        // A `set` cannot fail.
        let _ = moved.state.apply(&Change {
            op: Op::Set,
            key: key.clone(),
            value: Arc::new(value.clone()),
            literal: false,
        });
    }
    moved
}

/// What a join passes on is a map by label.
fn rename_arrivals(last: &mut Data, failed: &mut BTreeSet<String>, shape: &Shape) {
    if !shape.renames.is_empty()
        && let Some(arrivals) = last.as_object()
    {
        *last = Arc::new(arrivals.iter().map(|(label, output)| (shape.name_of(label), output.clone())).collect());
        *failed = failed.iter().map(|label| shape.name_of(label).into()).collect();
    }
}
