//! The shape of a flow: its steps, and what can lead to each.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listen {
    Any(Vec<String>),
    All(Vec<String>),
    Settled(Vec<String>),
    First(Vec<String>),
    /// `reads` lists the keys of the state that `when` depends on; `None` stands for any.
    State {
        when: String,
        reads: Option<Vec<String>>,
    },
}

impl Listen {
    pub fn labels(&self) -> &[String] {
        match self {
            Self::Any(labels) | Self::All(labels) | Self::Settled(labels) | Self::First(labels) => labels,
            Self::State { .. } => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Goto(Vec<String>),
    Emit(Vec<String>),
    Halt,
    Fail,
}

/// One way out of a step. The fold never evaluates `when`; it is there to be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub to: Target,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub name: String,
    /// A few words on what it does, for drawings.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub action: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub start: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<Listen>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<String>,
    /// The keys of the state that it patches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<String>,
    /// In a team, whom it can send messages to. Like `action`, this is only for drawings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub talks_to: Vec<String>,
    /// The run's user is shown what its models write.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stream: bool,
}

impl Step {
    /// The path of a child run is made of steps' names, `/` and `[`.
    pub fn is_name(name: &str) -> bool {
        !name.is_empty() && !name.contains(|c: char| c.is_control() || "/[".contains(c))
    }

    /// The routes up to the first that always applies.
    pub fn live_routes(&self) -> &[Route] {
        let always = self.routes.iter().position(|route| route.when.is_none());
        always.map_or(&self.routes, |last| &self.routes[..=last])
    }

    /// Whether it can end with no route applied, and so emit its own name.
    pub fn falls_through(&self) -> bool {
        self.routes.iter().all(|route| route.when.is_some())
    }

    /// Every label that it can emit.
    pub fn emits(&self) -> impl Iterator<Item = &String> {
        let routed = self.live_routes().iter().flat_map(|route| match &route.to {
            Target::Emit(labels) => labels.as_slice(),
            _ => &[],
        });
        routed.chain(self.falls_through().then_some(&self.name))
    }

    /// Every step that it can start directly.
    pub fn gotos(&self) -> impl Iterator<Item = &String> {
        let routed = self.live_routes().iter().flat_map(|route| match &route.to {
            Target::Goto(steps) => steps.as_slice(),
            _ => &[],
        });
        routed.chain(&self.on_error)
    }
}

/// Steps are referred to by their position in [`Graph::steps`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<Step>", into = "Vec<Step>")]
pub struct Graph {
    steps: Vec<Step>,
    positions: HashMap<String, usize>,
    listeners: HashMap<String, Vec<usize>>,
    state_listeners: Vec<usize>,
}

impl From<Vec<Step>> for Graph {
    fn from(steps: Vec<Step>) -> Self {
        let positions = steps.iter().enumerate().map(|(at, step)| (step.name.clone(), at)).collect();
        let mut listeners = HashMap::<_, Vec<_>>::new();
        let mut state_listeners = Vec::new();
        for (at, step) in steps.iter().enumerate() {
            for label in step.listen.iter().flat_map(Listen::labels).collect::<BTreeSet<_>>() {
                listeners.entry(label.clone()).or_default().push(at);
            }
            if let Some(Listen::State { .. }) = step.listen {
                state_listeners.push(at);
            }
        }
        Self { steps, positions, listeners, state_listeners }
    }
}

impl From<Graph> for Vec<Step> {
    fn from(graph: Graph) -> Self {
        graph.steps
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        self.steps == other.steps
    }
}

impl Graph {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn position(&self, step: &str) -> Option<usize> {
        self.positions.get(step).copied()
    }

    pub fn listeners(&self, label: &str) -> &[usize] {
        self.listeners.get(label).map_or(&[], Vec::as_slice)
    }

    pub fn starts(&self) -> impl Iterator<Item = usize> {
        (0..self.steps.len()).filter(|&at| self.steps[at].start)
    }

    /// The `state` listeners that a patch by `step` can fire.
    pub fn woken_by(&self, step: usize) -> impl Iterator<Item = usize> {
        let writes = &self.steps[step].writes;
        self.state_listeners.iter().copied().filter(move |&at| match &self.steps[at].listen {
            Some(Listen::State { reads: Some(reads), .. }) => reads.iter().any(|key| writes.contains(key)),
            _ => !writes.is_empty(),
        })
    }

    /// Every step that `step` can lead to in one move, with the label that carries it there, if any.
    pub fn successors(&self, step: usize) -> impl Iterator<Item = (usize, Option<&str>)> {
        let from = &self.steps[step];
        let direct = from.gotos().filter_map(|name| self.position(name)).chain(self.woken_by(step));
        let heard = from.emits().flat_map(|label| self.listeners(label).iter().map(|&at| (at, Some(label.as_str()))));
        direct.map(|at| (at, None)).chain(heard)
    }

    /// The steps that can still run after `sources`, which are included, without a way through
    /// `except`. An `all` join is passed only when each of its labels can come or has `arrived`.
    pub fn reach(
        &self,
        sources: impl IntoIterator<Item = usize>,
        except: Option<usize>,
        arrived: impl Fn(usize, &str) -> bool,
    ) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        let mut emitted = BTreeSet::new();
        let mut open: Vec<_> = sources.into_iter().collect();
        while let Some(step) = open.pop() {
            if Some(step) == except || !reached.insert(step) {
                continue;
            }
            emitted.extend(self.steps[step].emits());
            open.extend(self.successors(step).filter_map(|(next, label)| match &self.steps[next].listen {
                Some(Listen::All(labels)) if label.is_some() => {
                    labels.iter().all(|label| emitted.contains(label) || arrived(next, label)).then_some(next)
                }
                _ => Some(next),
            }));
        }
        reached
    }

    /// All steps, each before those that it leads to except where a loop closes.
    pub(crate) fn in_flow_order(&self) -> Vec<usize> {
        let mut seen = vec![false; self.steps.len()];
        let mut order = Vec::new();
        let roots: Vec<_> = self.starts().chain(0..self.steps.len()).collect();
        for root in roots {
            let mut stack = vec![(root, false)];
            while let Some((step, leaving)) = stack.pop() {
                if leaving {
                    order.push(step);
                } else if !std::mem::replace(&mut seen[step], true) {
                    stack.push((step, true));
                    // Where a loop can be entered at several steps, the one declared first leads.
                    let next: BTreeSet<_> = self.successors(step).map(|(next, _)| next).collect();
                    stack.extend(next.into_iter().rev().map(|next| (next, false)));
                }
            }
        }
        order.reverse();
        order
    }
}
