//! What an expression can read.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};
use serde_json::json;
use stepkeep_core::{Data, Graph, Slot, Start, Timestamp, View};

use crate::values::{Appended, from_data};

/// The names that an expression can read. Most expressions read only one or two, so a value is made only when it is read.
#[derive(Clone, Debug, Default)]
pub struct Names {
    scope: Option<Arc<Scope>>,
    run: Option<Arc<Start>>,
    given: Vec<(&'static str, Data)>,
}

#[derive(Debug)]
struct Scope {
    view: View,
    graph: Arc<Graph>,
    now: Timestamp,
}

impl Names {
    /// `input`, `state`, `steps`, `visits` and `now`.
    pub fn of(view: &View, graph: &Arc<Graph>, now: Timestamp) -> Self {
        Self { scope: Some(Arc::new(Scope { view: view.clone(), graph: graph.clone(), now })), ..Self::default() }
    }

    /// Adds `run` and `context`.
    pub fn in_run(self, run: &Arc<Start>) -> Self {
        Self { run: Some(run.clone()), ..self }
    }

    pub fn with(mut self, name: &'static str, value: &Data) -> Self {
        self.given.push((name, value.clone()));
        self
    }

    /// What was given under this name, or else null.
    pub fn get(&self, name: &str) -> Data {
        self.given.iter().rfind(|(given, _)| *given == name).map(|(_, value)| value.clone()).unwrap_or_default()
    }

    pub(crate) fn to_value(&self) -> Value {
        Value::from_object(self.clone())
    }
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        if let Some((_, value)) = self.given.iter().rfind(|(name, _)| *name == key) {
            return Some(from_data(value));
        }
        let table = |kind| Some(Value::from_object(Table { kind, scope: self.scope.clone()? }));
        match key {
            "state" => table(Kind::State),
            "steps" => table(Kind::Steps),
            "visits" => table(Kind::Visits),
            "input" => Some(from_data(&self.scope.as_ref()?.view.input)),
            "now" => Some(self.scope.as_ref()?.now.to_string().into()),
            "context" => Some(from_data(&self.run.as_ref()?.settings.context())),
            "run" => {
                let Start { id, settings, .. } = &**self.run.as_ref()?;
                Some(from_data(&Arc::new(json!({"id": id, "user": settings.user(), "topic": settings.topic}))))
            }
            _ => None,
        }
    }
}

#[derive(Debug)]
enum Kind {
    State,
    Steps,
    Visits,
}

#[derive(Debug)]
struct Table {
    kind: Kind,
    scope: Arc<Scope>,
}

impl Object for Table {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        match self.kind {
            Kind::State => self.scope.view.state.get(key).map(|slot| match slot {
                Slot::Value(value) => from_data(value),
                Slot::List(items) => Value::from_object(Appended(items.clone())),
            }),
            Kind::Steps => self.scope.view.steps.get(key).map(|(_, output)| from_data(output)),
            Kind::Visits => self.scope.graph.position(key).map(|_| self.scope.view.visits(key).into()),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(match self.kind {
            Kind::State => self.scope.view.state.keys().map(Value::from).collect(),
            Kind::Steps => self.scope.view.steps.keys().map(Value::from).collect(),
            Kind::Visits => self.scope.graph.steps().iter().map(|step| Value::from(&step.name)).collect(),
        })
    }
}
