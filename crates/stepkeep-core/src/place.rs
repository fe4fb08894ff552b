//! Where in a run something happened.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};

use crate::Shape;

/// Where in a run a visit happened, in terms that outlast an edit of the flow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The steps and items that lead to a child run, as in `each[2]/`. Empty for the root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub step: String,
}

impl Place {
    /// The place with no item indexes, as in `each/pay` for `each[2]/pay`, since an edit can move an item to
    /// another index.
    pub fn without_items(&self) -> String {
        let steps = self.path.split('/').filter_map(|step| step.split('[').next());
        steps.collect::<Vec<_>>().join("/") + &self.step
    }

    pub(crate) fn rename(&mut self, path: &str, shape: &Shape) {
        if self.path == path {
            self.step = shape.name_of(&self.step).into();
        } else {
            self.path = renamed(&self.path, path, shape);
        }
    }
}

/// What a text that begins with a place becomes once the steps of the scope at `path` have been renamed.
pub(crate) fn renamed(place: &str, path: &str, shape: &Shape) -> String {
    let Some(inside) = place.strip_prefix(path) else { return place.into() };
    let (step, rest) = inside.split_at(inside.find(['/', '[']).unwrap_or(inside.len()));
    format!("{path}{}{rest}", shape.name_of(step))
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.path, self.step)
    }
}
