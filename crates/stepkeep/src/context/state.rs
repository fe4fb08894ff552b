//! Typed changes to the state, turned into patches.

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{Change, Data, Op};

use super::Context;
use crate::{Error, ErrorKind, Json, State, data};

impl<S: State> Context<S> {
    /// The state as it was when this visit began, with this visit's own changes.
    pub fn state(&self) -> Result<S, Error> {
        self.note_error(self.step.state().map_err(Error::of).and_then(|state| read(&state)), None)
    }

    /// Changes the state, when the step succeeds. The journal gets only the fields that differ, and of a
    /// list that has grown, only the new items.
    ///
    /// Lists that grow merge with what parallel steps add. Any other change to a field that another step
    /// has changed meanwhile fails this one, with both names.
    pub fn update(&self, change: impl FnOnce(&mut S)) -> Result<(), Error> {
        let patch = diff(self.state()?, change)?;
        self.step.change_state(patch);
        Ok(())
    }

    /// Adds to a number that is a field of the state itself. Adds of parallel steps merge.
    ///
    /// It does not read the state: `number` only points the field out, in a default one.
    pub fn add(&self, number: impl FnOnce(&mut S) -> &mut i64, amount: i64) -> Result<(), Error> {
        let marked = diff(S::default(), |state| *number(state) ^= 1)?;
        self.change_field(Op::Add, marked, Value::is_number, Arc::new(amount.into()))
    }

    /// Appends to a list that is a field of the state itself. Appends of parallel steps merge.
    ///
    /// It does not read the state, however large that is: `list` only points the field out, in a default one.
    pub fn append<T: Json>(&self, list: impl FnOnce(&mut S) -> &mut Vec<T>, item: T) -> Result<(), Error> {
        let written = data::write(&item)?;
        let marked = diff(S::default(), |state| list(state).push(item))?;
        let is_item = |new: &Value| matches!(new.as_array().map(Vec::as_slice), Some([new]) if *new == *written);
        self.change_field(Op::Append, marked, is_item, written.clone())
    }

    /// Changes the one field that `marked` has changed, if it has done so in a way that `fits`.
    fn change_field(
        &self,
        op: Op,
        marked: Vec<Change>,
        fits: impl Fn(&Value) -> bool,
        value: Data,
    ) -> Result<(), Error> {
        match <[_; 1]>::try_from(marked) {
            Ok([change]) if fits(&change.value) => {
                self.step.change_state(vec![Change { op, value, ..change }]);
                Ok(())
            }
            _ => Err(Error::new(
                ErrorKind::Patch,
                format!("`{}` needs a field of the state itself; change a deeper one with `update`", op.name()),
            )),
        }
    }
}

/// A state with no fields is `()`.
pub(crate) fn read<S: State>(state: &Value) -> Result<S, Error> {
    match data::read("the state", state) {
        Err(error) if *state == json!({}) => S::deserialize(&Value::Null).map_err(|_| error),
        read => read,
    }
}

/// The patch that does what `change` does.
fn diff<S: State>(mut state: S, change: impl FnOnce(&mut S)) -> Result<Vec<Change>, Error> {
    let before = serde_json::to_value(&state).unwrap_or_default();
    change(&mut state);
    let after = data::write(&state)?;

    let mut patch = Vec::new();
    for (key, new) in after.as_object().into_iter().flatten() {
        if before.get(key) != Some(new) {
            patch.push(Change::between(key, &before[key], new));
        }
    }
    // A patch cannot take a field away, so one that is now left out becomes empty.
    let removed: Vec<_> =
        before.as_object().into_iter().flatten().filter(|(key, _)| after.get(key).is_none()).collect();
    for (key, old) in &removed {
        let empty = empty_like(old);
        if **old != empty {
            patch.push(Change::between(key, old, &empty));
        }
    }
    if let Some((key, _)) = removed.first()
        && !leads_to::<S>(&before, &patch, &after)?
    {
        let message = format!("`{key}` is left out of the state's JSON, and a patch cannot do that");
        return Err(Error::new(ErrorKind::Schema, message));
    }
    Ok(patch)
}

fn empty_like(value: &Value) -> Value {
    match value {
        Value::Array(_) => json!([]),
        Value::Object(_) => json!({}),
        _ => Value::Null,
    }
}

/// Whether `before`, once patched and read as an `S`, is `after`.
fn leads_to<S: State>(before: &Value, patch: &[Change], after: &Value) -> Result<bool, Error> {
    let mut patched = stepkeep_core::State::new(before);
    for change in patch {
        patched.apply(change).map_err(Error::of)?;
    }
    let written = read::<S>(&patched.to_value()).and_then(|state| data::write(&state));
    Ok(written.is_ok_and(|written| data::is_alike(&written, after)))
}
