//! A message that is added to a turn while an agent is at work on it.
//!
//! Journals and inboxes hold this: add to it, and change nothing.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::Attachment;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steering {
    /// A run takes one message for each value of this.
    pub delivery: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The agent stops what it can, and reads this at once.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub interrupt: bool,
}
