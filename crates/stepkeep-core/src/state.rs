//! A run's state, and the patches that change it.
//!
//! The structures are persistent: a clone is a snapshot, and shares all that it has not changed.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::sync::Arc;

use rpds::{RedBlackTreeMapSync, VectorSync};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::{Data, Failure, FailureKind, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Set,
    Append,
    Extend,
    Add,
}

impl Op {
    pub const ALL: [Self; 4] = [Self::Set, Self::Append, Self::Extend, Self::Add];

    pub fn name(self) -> &'static str {
        match self {
            Self::Set => "set",
            Self::Append => "append",
            Self::Extend => "extend",
            Self::Add => "add",
        }
    }
}

/// One operation of a patch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub op: Op,
    pub key: String,
    pub value: Data,
    /// The value was not computed from the state, so setting it twice loses nothing.
    #[serde(skip)]
    pub literal: bool,
}

impl Change {
    /// What turns one value of a field into another. Of a list that has grown, it holds only the new items, so that
    /// it merges with what parallel visits add.
    pub fn between(key: &str, old: &Value, new: &Value) -> Self {
        let (op, value) = match (old.as_array(), new.as_array()) {
            (Some(old), Some(new)) if new.starts_with(old) => (Op::Extend, new[old.len()..].into()),
            _ => (Op::Set, new.clone()),
        };
        Self { op, key: key.into(), value: Arc::new(value), literal: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Slot {
    Value(Data),
    /// A list that has been appended to, held by element so that the next append is cheap.
    List(VectorSync<Data>),
}

impl Slot {
    pub fn to_value(&self) -> Value {
        match self {
            Self::Value(value) => Value::clone(value),
            Self::List(items) => items.iter().map(|item| Value::clone(item)).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State(RedBlackTreeMapSync<String, Slot>);

impl State {
    pub fn new(initial: &Value) -> Self {
        let fields = initial.as_object().into_iter().flatten();
        Self(fields.map(|(key, value)| (key.clone(), Slot::Value(Arc::new(value.clone())))).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Slot> {
        self.0.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn to_value(&self) -> Value {
        self.0.iter().map(|(key, slot)| (key.clone(), slot.to_value())).collect()
    }

    pub fn apply(&mut self, change: &Change) -> Result<(), Failure> {
        let patch_error = |why: String| {
            Failure::new(FailureKind::Patch, format!("cannot {} `state.{}`: {why}", change.op.name(), change.key))
        };
        let current = self.0.get(&change.key);
        let slot = match change.op {
            Op::Set => Slot::Value(change.value.clone()),
            Op::Append => Slot::List(list(current).map_err(patch_error)?.push_back(change.value.clone())),
            Op::Extend => {
                let Value::Array(more) = &*change.value else {
                    return Err(patch_error(format!("the value is {}, not a list", json::kind(&change.value))));
                };
                let mut items = list(current).map_err(patch_error)?;
                items.extend(more.iter().cloned().map(Arc::new));
                Slot::List(items)
            }
            Op::Add => {
                let current = current.map_or(0.into(), Slot::to_value);
                Slot::Value(Arc::new(sum(&current, &change.value).map_err(patch_error)?.into()))
            }
        };
        self.0.insert_mut(change.key.clone(), slot);
        Ok(())
    }
}

fn list(slot: Option<&Slot>) -> Result<VectorSync<Data>, String> {
    match slot {
        None => Ok(VectorSync::new_sync()),
        Some(Slot::List(items)) => Ok(items.clone()),
        Some(Slot::Value(value)) => match &**value {
            Value::Array(items) => Ok(items.iter().cloned().map(Arc::new).collect()),
            other => Err(format!("it holds {}, not a list", json::kind(other))),
        },
    }
}

fn sum(current: &Value, amount: &Value) -> Result<Number, String> {
    let (Value::Number(a), Value::Number(b)) = (current, amount) else {
        return Err(format!("it holds {} and the value is {}", json::kind(current), json::kind(amount)));
    };
    let total = match a.as_i128().zip(b.as_i128()) {
        Some((a, b)) => Number::from_i128(a + b),
        None => a.as_f64().zip(b.as_f64()).and_then(|(a, b)| Number::from_f64(a + b)),
    };
    total.ok_or_else(|| "the sum is too large".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn change(op: Op, key: &str, value: Value) -> Change {
        Change { op, key: key.into(), value: Arc::new(value), literal: false }
    }

    #[test]
    fn a_snapshot_does_not_see_later_patches() {
        let mut state = State::new(&json!({"log": [1], "n": 1}));
        let snapshot = state.clone();
        state.apply(&change(Op::Append, "log", json!([2]))).unwrap();
        state.apply(&change(Op::Extend, "log", json!([3, 4]))).unwrap();
        state.apply(&change(Op::Add, "n", json!(0.5))).unwrap();
        state.apply(&change(Op::Add, "new", json!(9_007_199_254_740_993_u64))).unwrap();
        assert_eq!(state.to_value(), json!({"log": [1, [2], 3, 4], "n": 1.5, "new": 9_007_199_254_740_993_u64}));
        assert_eq!(snapshot.to_value(), json!({"log": [1], "n": 1}));
    }

    #[test]
    fn a_patch_that_does_not_fit_names_its_key() {
        let mut state = State::new(&json!({"n": u64::MAX, "word": "a"}));
        for (op, key) in [(Op::Append, "word"), (Op::Add, "word"), (Op::Add, "n"), (Op::Extend, "other")] {
            let failure = state.apply(&change(op, key, json!(1))).unwrap_err();
            assert!(failure.message.contains(&format!("state.{key}")), "{failure}");
        }
    }
}
