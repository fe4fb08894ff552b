//! JSON values as MiniJinja sees them, and back. Reading one copies only what is read.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectExt, ObjectRepr, Serde, ValueKind};
use minijinja::{Error, State, Value};
use rpds::VectorSync;
use serde_json::Value as Json;
use stepkeep_core::{Data, json};

use crate::language::invalid;
use crate::{MAX_RESULT, meter};

#[derive(Clone, Debug)]
enum Key {
    Index(usize),
    Name(String),
}

/// A list or a map somewhere inside a shared value.
#[derive(Debug)]
struct JsonRef {
    whole: Data,
    path: Vec<Key>,
}

impl JsonRef {
    fn get(&self) -> Option<&Json> {
        if meter::has_run_out() {
            return None;
        }
        self.path.iter().try_fold(&*self.whole, |value, key| match key {
            Key::Index(index) => value.get(index),
            Key::Name(name) => value.get(name),
        })
    }

    fn into_value(self) -> Option<Value> {
        let value = self.get()?;
        meter::charge(value.as_str().map_or(0, str::len))?;
        Some(match value {
            Json::Array(_) | Json::Object(_) => Value::from_object(self),
            Json::String(text) => Value::from(text),
            scalar => Value::from(Serde(scalar)),
        })
    }
}

impl Object for JsonRef {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.get().is_some_and(Json::is_array) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str().map(|name| Key::Name(name.into())).or_else(|| key.as_usize().map(Key::Index))?;
        Self { whole: self.whole.clone(), path: self.path.iter().cloned().chain([key]).collect() }.into_value()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.get() {
            Some(Json::Array(items)) => Enumerator::Seq(items.len()),
            Some(Json::Object(_)) => self.mapped_rev_enumerator(|this| match this.get() {
                Some(Json::Object(fields)) => Box::new(
                    fields.keys().map(|key| meter::charge(key.len()).map_or(Value::UNDEFINED, |()| Value::from(key))),
                ),
                _ => Box::new(std::iter::empty()),
            }),
            _ => Enumerator::Empty,
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.get().map(Json::to_string).filter(|text| meter::charge(text.len()).is_some());
        f.write_str(&text.unwrap_or_default())
    }
}

/// A list of the state that has been appended to.
#[derive(Debug)]
pub(crate) struct Appended(pub(crate) VectorSync<Data>);

impl Object for Appended {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(key.as_usize()?).map(from_data)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(if meter::has_run_out() { 0 } else { self.0.len() })
    }
}

pub(crate) fn from_data(data: &Data) -> Value {
    JsonRef { whole: data.clone(), path: Vec::new() }.into_value().unwrap_or_default()
}

pub(crate) fn to_data(value: &Value) -> Result<Data, Error> {
    match value.downcast_object_ref::<JsonRef>() {
        Some(inside) if inside.path.is_empty() => Ok(inside.whole.clone()),
        _ => {
            let mut room = MAX_RESULT;
            to_json(value, json::MAX_DEPTH, &mut room).map(Arc::new)
        }
    }
}

pub(crate) fn too_large() -> Error {
    invalid(format!("its result passes the limit of {} MiB", MAX_RESULT >> 20))
}

fn too_deep(what: &str) -> Error {
    invalid(format!("{what} passes the limit of {} levels", json::MAX_DEPTH))
}

/// Charges for all that a value holds, however often a part of it is shared, and refuses one that is too deep: MiniJinja
/// prints, compares and drops values by recursion. What was read from a run has been checked before.
pub(crate) fn check_size(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    let is_read = value.downcast_object_ref::<JsonRef>().is_some() || value.downcast_object_ref::<Appended>().is_some();
    if is_read || !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        return Ok(());
    }
    let depth = depth.checked_sub(1).ok_or_else(|| too_deep("a value"))?;
    for (at, item) in value.try_iter()?.enumerate() {
        // An item counts as eight bytes, as it does in `to_json`, and a unit of fuel as 64.
        state.consume_fuel(u64::from(at % 8 == 0))?;
        check_size(state, &item, depth)?;
        if value.kind() == ValueKind::Map {
            check_size(state, &value.get_item(&item)?, depth)?;
        }
    }
    Ok(())
}

/// `depth` and `room` are the levels and the bytes that are left.
fn to_json(value: &Value, depth: usize, room: &mut usize) -> Result<Json, Error> {
    *room = room.checked_sub(value.as_str().map_or(0, str::len) + 8).ok_or_else(too_large)?;
    let deeper = || depth.checked_sub(1).ok_or_else(|| too_deep("its result"));
    Ok(match value.kind() {
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::String => value.as_str().into(),
        ValueKind::Number => match serde_json::to_value(value) {
            Ok(number @ Json::Number(_)) => number,
            _ => return Err(invalid(format!("{value} is not a number that JSON can hold"))),
        },
        ValueKind::Seq | ValueKind::Iterable => {
            let depth = deeper()?;
            value.try_iter()?.map(|item| to_json(&item, depth, room)).collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let depth = deeper()?;
            let field = |key: Value| {
                let name = json::to_text(&to_json(&key, depth, room)?);
                Ok((name, to_json(&value.get_item(&key)?, depth, room)?))
            };
            value.try_iter()?.map(field).collect::<Result<_, Error>>()?
        }
        ValueKind::Undefined => return Err(invalid("it has no value; allow for this with `| default(…)`".into())),
        other => return Err(invalid(format!("its result is {other}, which is not data"))),
    })
}
