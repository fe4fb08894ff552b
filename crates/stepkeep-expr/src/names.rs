//! What an expression can read.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};
use stepkeep_core::{Data, Graph, Slot, View};

use crate::values::{Appended, from_data};

#[derive(Clone, Debug, Default)]
pub struct Names(Vec<(&'static str, Value)>);

impl Names {
    /// `input`, `state`, `steps` and `visits`.
    pub fn of(view: &View, graph: &Arc<Graph>) -> Self {
        let view = Arc::new(view.clone());
        let table = |kind| Value::from_object(Table { kind, view: view.clone(), graph: graph.clone() });
        let tables = [("state", table(Kind::State)), ("steps", table(Kind::Steps)), ("visits", table(Kind::Visits))];
        Self(tables.into()).with("input", &view.input)
    }

    pub fn with(mut self, name: &'static str, value: &Data) -> Self {
        self.0.push((name, from_data(value)));
        self
    }

    pub(crate) fn to_value(&self) -> Value {
        Value::from_object(self.clone())
    }
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.iter().rfind(|(name, _)| key.as_str() == Some(name)).map(|(_, value)| value.clone())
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
    view: Arc<View>,
    graph: Arc<Graph>,
}

impl Object for Table {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        match self.kind {
            Kind::State => self.view.state.get(key).map(|slot| match slot {
                Slot::Value(value) => from_data(value),
                Slot::List(items) => Value::from_object(Appended(items.clone())),
            }),
            Kind::Steps => self.view.steps.get(key).map(|(_, output)| from_data(output)),
            Kind::Visits => self.graph.position(key).map(|_| self.view.visits(key).into()),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(match self.kind {
            Kind::State => self.view.state.keys().map(Value::from).collect(),
            Kind::Steps => self.view.steps.keys().map(Value::from).collect(),
            Kind::Visits => self.graph.steps().iter().map(|step| Value::from(&step.name)).collect(),
        })
    }
}
