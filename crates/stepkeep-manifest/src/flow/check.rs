//! What can be found wrong with a flow before it runs.

use std::collections::BTreeSet;

use stepkeep_engine::GateReport;

use super::{FileFlow, exclusive, questions};
use crate::reader::{Mention, Reader};
use crate::yaml::Span;

/// Where a flow's steps and the names in them are written.
#[derive(Default)]
pub(super) struct Places {
    pub(super) steps: Vec<Span>,
    /// Of `goto` and `on_error`.
    pub(super) targets: Vec<(String, Span)>,
    pub(super) heard: Vec<(String, Span)>,
    pub(super) emitted: Vec<(String, Span)>,
    pub(super) reads: Vec<Reads>,
}

/// Whether a step's expressions have these names.
pub(super) struct Reads {
    pub(super) output: bool,
    pub(super) last: bool,
    pub(super) output_approved: bool,
    pub(super) last_approved: bool,
}

impl Reader<'_> {
    pub(super) fn check(&mut self, flow: &FileFlow, places: &Places, steps_key: &Span) {
        let graph = &flow.graph;
        let steps: BTreeSet<_> = graph.steps().iter().map(|step| step.name.as_str()).collect();
        let labels: BTreeSet<_> =
            places.emitted.iter().map(|(label, _)| label.as_str()).chain(steps.iter().copied()).collect();
        let mut is_well_formed = graph.starts().next().is_some();
        if !is_well_formed {
            self.error(steps_key, "the flow has no start").help("add `start: true` to its first step");
        }
        for (what, names, known) in [("step", &places.targets, &steps), ("step or label", &places.heard, &labels)] {
            for (name, span) in names.iter().filter(|(name, _)| !known.contains(name.as_str())) {
                self.unknown(span, what, name, known.iter().copied());
                is_well_formed = false;
            }
        }
        let unread = questions::unread(flow, &places.reads, &self.mentions);
        self.check_mentions(flow, &steps);
        // Around a name that is wrong, these would only be noise.
        if is_well_formed {
            self.check_paths(flow, places);
            for at in unread {
                let message =
                    format!("nothing reads the answer of `{}`, so a rejection stops nothing", graph.steps()[at].name);
                self.warn(&places.steps[at], message)
                    .help("to go on only if a person agrees, write `approve` in place of `ask`");
            }
        }
    }

    fn check_mentions(&mut self, flow: &FileFlow, steps: &BTreeSet<&str>) {
        let initial = flow.state.as_object().into_iter().flatten().map(|(key, _)| key);
        let state =
            initial.chain(flow.graph.steps().iter().flat_map(|step| &step.writes)).map(String::as_str).collect();
        let (run, gate) = (BTreeSet::from(["id", "user", "topic"]), GateReport::FIELDS.iter().copied().collect());
        for Mention { path, span } in std::mem::take(&mut self.mentions) {
            let (what, known) = match (path.root.as_str(), &flow.input) {
                ("steps" | "visits", _) => ("step", steps),
                ("state", _) => ("key of the state", &state),
                ("run", _) => ("`run` field", &run),
                ("gate", _) => ("`gate` field", &gate),
                ("input", Some(schema)) => {
                    self.check_key(&span, "input", path.keys.first(), schema.source());
                    continue;
                }
                _ => continue,
            };
            if let Some(key) = path.keys.first().filter(|key| !known.contains(key.as_str())) {
                self.unknown(&span, what, key, known.iter().copied());
            }
        }
    }

    fn check_paths(&mut self, flow: &FileFlow, places: &Places) {
        let graph = &flow.graph;
        let reached = graph.reach(graph.starts(), None, |_, _| false);
        for (at, step) in graph.steps().iter().enumerate().filter(|(at, _)| !reached.contains(at)) {
            let help = match step.listen {
                Some(_) => "what it listens for never comes",
                None => "give it `start: true` or `listen`, or name it in a `goto`",
            };
            self.warn(&places.steps[at], format!("`{}` can never run", step.name)).help(help);
        }
        for (label, span) in places.emitted.iter().filter(|(label, _)| graph.listeners(label).is_empty()) {
            let help = if graph.position(label).is_some() {
                "to start that step, write `goto`"
            } else {
                "the branch ends here"
            };
            self.warn(span, format!("nobody listens for `{label}`")).help(help);
        }
        let emitted: BTreeSet<_> = graph
            .steps()
            .iter()
            .flat_map(|step| step.emits().chain(step.on_error.as_ref().map(|_| &step.name)))
            .collect();
        for (label, span) in places.heard.iter().filter(|(label, _)| !emitted.contains(label)) {
            self.warn(span, format!("`{label}` is never emitted"))
                .help("a step emits its own name only when none of its rules applies");
        }
        for exclusive::Conflict { join, router, labels: [one, other] } in exclusive::conflicts(graph) {
            let message = format!(
                "`{}` waits for both `{one}` and `{other}`, and `{router}` leads to only one of them",
                graph.steps()[join].name
            );
            self.warn(&places.steps[join], message)
                .help("to wait only for the branches that were taken, listen with `settled`");
        }
    }
}
