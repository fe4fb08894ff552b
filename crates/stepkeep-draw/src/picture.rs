//! What is drawn, in no format's terms.

use stepkeep_core::{Ending, Graph, Listen, Run, Target, json};

pub struct Picture {
    pub(crate) nodes: Vec<Node>,
    pub(crate) edges: Vec<Edge>,
}

pub(crate) struct Node {
    pub(crate) title: String,
    pub(crate) detail: String,
    /// The start or an end, and not a step.
    pub(crate) is_terminal: bool,
    pub(crate) mark: Option<Mark>,
}

pub(crate) struct Edge {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) label: String,
    /// Taken on an error or a change of state.
    pub(crate) is_dashed: bool,
}

/// How a step stands in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Finished,
    Open,
    Failed,
}

impl Mark {
    pub(crate) fn fill(self) -> &'static str {
        match self {
            Self::Finished => "#d3f0d9",
            Self::Open => "#fff0bf",
            Self::Failed => "#fbd3d0",
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Open => "open",
            Self::Failed => "failed",
        }
    }
}

impl Picture {
    /// The run's flow, with each step marked by how far the run has come.
    pub fn of_run(run: &Run) -> Self {
        let open: Vec<_> =
            run.root().visits().filter_map(|id| run.visit(id)).map(|visit| visit.step.as_str()).collect();
        Self::marked(&run.root().graph, |step| match run.ended() {
            Some(Ending::Failed(failure)) if failure.step.as_deref() == Some(step) => Some(Mark::Failed),
            None if open.contains(&step) => Some(Mark::Open),
            _ => (run.root().view.visits(step) > 0).then_some(Mark::Finished),
        })
    }

    pub fn new(graph: &Graph) -> Self {
        Self::marked(graph, |_| None)
    }

    fn marked(graph: &Graph, mark_of: impl Fn(&str) -> Option<Mark>) -> Self {
        let nodes = graph.steps().iter().map(|step| {
            let join = match &step.listen {
                Some(Listen::All(_)) => "after all",
                Some(Listen::Settled(_)) => "when settled",
                Some(Listen::First(_)) => "at the first",
                _ => "",
            };
            let mark = mark_of(&step.name);
            let detail: Vec<_> =
                [join, &step.action, mark.map_or("", Mark::word)].into_iter().filter(|part| !part.is_empty()).collect();
            Node { title: printable(&step.name), detail: printable(&detail.join(" · ")), is_terminal: false, mark }
        });
        let mut picture = Self { nodes: nodes.collect(), edges: Vec::new() };
        let start = picture.add_terminal("start");
        for step in graph.starts() {
            picture.add_edge(start, step, "", false);
        }
        for step in 0..graph.steps().len() {
            picture.add_edges_from(graph, step);
        }
        picture
    }

    fn add_edges_from(&mut self, graph: &Graph, from: usize) {
        let step = &graph.steps()[from];
        let otherwise = if step.routes.iter().any(|route| route.when.is_some()) { "else" } else { "" };
        for route in step.live_routes() {
            let when = route.when.as_deref().unwrap_or(otherwise);
            match &route.to {
                Target::Goto(steps) => {
                    for to in steps.iter().filter_map(|name| graph.position(name)) {
                        self.add_edge(from, to, when, false);
                    }
                }
                Target::Emit(labels) => {
                    for label in labels {
                        let text = if when.is_empty() { label.clone() } else { format!("{label}: {when}") };
                        for &to in graph.listeners(label) {
                            self.add_edge(from, to, &text, false);
                        }
                    }
                }
                end => {
                    let to = self.add_terminal(if *end == Target::Halt { "halt" } else { "fail" });
                    self.add_edge(from, to, when, false);
                }
            }
        }
        if step.falls_through() {
            for &to in graph.listeners(&step.name) {
                self.add_edge(from, to, otherwise, false);
            }
        }
        if let Some(to) = step.on_error.as_ref().and_then(|name| graph.position(name)) {
            self.add_edge(from, to, "on error", true);
        }
        for name in &step.talks_to {
            let to = graph.position(name).unwrap_or_else(|| self.add_terminal(&printable(name)));
            self.add_edge(from, to, "message", true);
        }
        for to in graph.woken_by(from) {
            if let Some(Listen::State { when, .. }) = &graph.steps()[to].listen {
                self.add_edge(from, to, when, true);
            }
        }
    }

    fn add_terminal(&mut self, title: &str) -> usize {
        self.nodes.push(Node { title: title.into(), detail: String::new(), is_terminal: true, mark: None });
        self.nodes.len() - 1
    }

    fn add_edge(&mut self, from: usize, to: usize, label: &str, is_dashed: bool) {
        self.edges.push(Edge { from, to, label: printable(label), is_dashed });
    }
}

fn printable(text: &str) -> String {
    json::excerpt(text, 60).replace(char::is_control, " ")
}
