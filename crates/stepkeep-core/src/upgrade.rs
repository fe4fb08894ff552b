//! A run's move to a new definition.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Data, Edition, Graph, Scope};

/// The new names of steps, by their old ones.
pub type Renames = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upgrade {
    pub by: String,
    pub definition: Data,
    pub edition: Edition,
    /// The run's input, if the new definition adds defaults to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Data>,
    #[serde(flatten)]
    pub shape: Shape,
    /// These apply to each child run whose flow no longer has a step of the old name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub child_renames: Renames,
}

/// What the run, or one of its children, moves to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub graph: Arc<Graph>,
    /// Keys that the state lacks are taken from here.
    pub state: Data,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub renames: Renames,
}

impl Shape {
    /// The shape that leaves this scope as it is.
    pub fn of(scope: &Scope) -> Self {
        Self { graph: scope.graph.clone(), state: Data::default(), renames: Renames::new() }
    }

    pub fn name_of<'a>(&'a self, old: &'a str) -> &'a str {
        self.renames.get(old).map_or(old, String::as_str)
    }
}
