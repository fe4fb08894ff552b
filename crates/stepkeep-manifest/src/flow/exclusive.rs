//! Finding an `all` join that is fed by branches which exclude each other.

use std::collections::{BTreeMap, BTreeSet};

use stepkeep_core::{Graph, Listen, Target};

/// The search is quadratic in the number of steps, so a huge flow is searched only in part.
const MAX_WORK: usize = 2_000_000;

pub(super) struct Conflict<'g> {
    pub(super) join: usize,
    pub(super) router: &'g str,
    pub(super) labels: [&'g str; 2],
}

pub(super) fn conflicts(graph: &Graph) -> Vec<Conflict<'_>> {
    let joins: Vec<_> =
        (0..graph.steps().len()).filter(|&at| matches!(graph.steps()[at].listen, Some(Listen::All(_)))).collect();
    if joins.is_empty() {
        return Vec::new();
    }
    let (mut found, mut work) = (BTreeMap::new(), 0);
    for (at, router) in graph.steps().iter().enumerate() {
        // Each way out, as the steps that it starts and the labels that it emits.
        let mut exits: Vec<(&[String], &[String])> = Vec::new();
        exits.extend(router.live_routes().iter().filter_map(|route| match &route.to {
            Target::Goto(steps) => Some((&steps[..], &[][..])),
            Target::Emit(labels) => Some((&[][..], &labels[..])),
            Target::Halt | Target::Fail => None,
        }));
        exits.extend(router.falls_through().then(|| (&[][..], std::slice::from_ref(&router.name))));
        exits.extend(router.on_error.as_ref().map(|rescue| (std::slice::from_ref(rescue), &[][..])));
        if exits.len() < 2 || work > MAX_WORK {
            continue;
        }
        work += exits.len() * graph.steps().len();
        let emitted_by = |steps: BTreeSet<usize>| {
            steps.into_iter().flat_map(|step| graph.steps()[step].emits()).collect::<BTreeSet<_>>()
        };
        let without_router = emitted_by(graph.reach(graph.starts(), Some(at), |_, _| true));
        for &join in &joins {
            let wanted = graph.steps()[join]
                .listen
                .iter()
                .flat_map(Listen::labels)
                .filter(|label| !without_router.contains(label));
            let wanted: Vec<_> = wanted.collect();
            if wanted.len() < 2 || work > MAX_WORK {
                continue;
            }
            work += exits.len() * (graph.steps().len() + wanted.len() * wanted.len());
            let outcomes = exits.iter().map(|(steps, labels)| {
                let heard = labels.iter().flat_map(|label| graph.listeners(label)).copied();
                let first = steps.iter().filter_map(|step| graph.position(step)).chain(heard).chain(graph.woken_by(at));
                emitted_by(graph.reach(first, Some(join), |_, _| true))
                    .into_iter()
                    .chain(*labels)
                    .collect::<BTreeSet<_>>()
            });
            let outcomes: Vec<_> = outcomes.collect();
            let together =
                |labels: &[&String]| outcomes.iter().any(|outcome| labels.iter().all(|label| outcome.contains(label)));
            let mut pairs = wanted
                .iter()
                .enumerate()
                .flat_map(|(at, one)| wanted[at + 1..].iter().map(move |other| [*one, *other]));
            if let Some([one, other]) =
                pairs.find(|[one, other]| together(&[one]) && together(&[other]) && !together(&[one, other]))
            {
                found.entry(join).or_insert(Conflict { join, router: &router.name, labels: [one, other] });
            }
        }
    }
    found.into_values().collect()
}
