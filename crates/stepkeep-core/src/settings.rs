//! What a run is started with, besides its flow and its input.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Data;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub mode: Mode,
    /// Replaces every agent's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// For agents that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(default = "Edition::first")]
    pub edition: Edition,
    /// An object, for templates and tools to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Data>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

/// Names and values to find a run by. Its flow does not see them.
pub type Labels = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
#[error("a label is written as NAME=VALUE")]
pub struct BadLabel;

pub fn parse_label(text: &str) -> Result<(String, String), BadLabel> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or(BadLabel)
}

impl Settings {
    pub fn context(&self) -> Data {
        self.context.clone().unwrap_or_else(|| Arc::new(serde_json::Map::new().into()))
    }
}

/// The rules that a run began under. Where a later rule would change a run's requests, the run keeps its own, so that
/// it still resumes and replays. So do its forks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Edition {
    #[serde(rename = "1")]
    First,
    #[default]
    #[serde(rename = "2")]
    Second,
}

impl Edition {
    /// The edition of whatever was stored without one.
    pub fn first() -> Self {
        Self::First
    }

    /// Asks again after an empty answer or a call written as text, and unwraps arguments that were encoded twice.
    pub fn mends_model_output(self) -> bool {
        self >= Self::Second
    }

    /// Gives arguments the types that their schema wants, and its defaults.
    pub fn completes_arguments(self) -> bool {
        self >= Self::Second
    }

    /// Reads an MCP server's structured results, and its schemas of older dialects.
    pub fn follows_mcp_schemas(self) -> bool {
        self >= Self::Second
    }

    /// A retry or a resume does not go past a `fail`, even where a call of another branch has failed too.
    pub(crate) fn never_passes_a_fail(self) -> bool {
        self >= Self::Second
    }

    /// The `gate` that a notice sees has `found`, `approvers`, `votes` and `digest`.
    pub fn tells_of_approvers(self) -> bool {
        self >= Self::Second
    }

    /// The window bounds each request within a task, and a model is shown only the two ends of a large result.
    pub fn bounds_tasks(self) -> bool {
        self >= Self::Second
    }

    /// The digest of a turn's history goes on from the last one's, and does not hash all of the run's lines again.
    pub fn chains_history_digests(self) -> bool {
        self >= Self::Second
    }

    /// An image or a PDF in a tool's result is an attachment.
    pub fn attaches_results(self) -> bool {
        self >= Self::Second
    }

    /// Sends an HTTP tool's `body`, and `auth` of the types `basic` and `oauth2`.
    pub fn shapes_http_requests(self) -> bool {
        self >= Self::Second
    }
}

/// From the strictest to the loosest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    ReadOnly,
    #[default]
    Ask,
    Auto,
}
