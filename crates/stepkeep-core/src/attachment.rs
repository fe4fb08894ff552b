//! Images and PDFs. A run's data holds only a description of each, and the store keeps its bytes once, by hash.
//!
//! Journals hold the types here that are serialized: add to them, and change nothing.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A PDF costs the text of each page and a picture of it.
const TOKENS_PER_PAGE: u64 = 3000;

/// Providers count an image in squares of about this many pixels a side, and shrink one that has too many.
const PATCH: u32 = 28;
const MIN_IMAGE_TOKENS: u64 = 85;
const MAX_IMAGE_TOKENS: u64 = 4784;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Attachment {
    /// The hash that the store keeps it by.
    #[serde(rename = "$attachment")]
    pub id: String,
    pub name: String,
    pub media_type: String,
    /// In bytes.
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub height: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages: Option<u32>,
}

/// An attachment with its bytes, on its way to the store.
#[derive(Clone, Debug)]
pub struct AttachedFile {
    pub attachment: Attachment,
    pub base64: String,
}

impl Attachment {
    /// Marks an object as an attachment. It holds an id, or else a `data:` URI that has yet to be stored.
    pub const KEY: &str = "$attachment";

    pub const PDF: &str = "application/pdf";

    /// `None` unless the value describes one that has been stored.
    pub fn of(value: &Value) -> Option<Self> {
        if Self::is_id(value.get(Self::KEY)?.as_str()?) { Self::deserialize(value).ok() } else { None }
    }

    pub fn is_id(text: &str) -> bool {
        text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    /// Whether the value is one, stored or not.
    pub fn is(value: &Value) -> bool {
        value.get(Self::KEY).is_some_and(Value::is_string)
    }

    pub fn is_in(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(Self::is_in),
            Value::Object(fields) => Self::is(value) || fields.values().any(Self::is_in),
            _ => false,
        }
    }

    /// The stored ones, at any depth.
    pub fn all_in(value: &Value) -> Vec<Self> {
        match value {
            _ if Self::is(value) => Vec::from_iter(Self::of(value)),
            Value::Array(items) => items.iter().flat_map(Self::all_in).collect(),
            Value::Object(fields) => fields.values().flat_map(Self::all_in).collect(),
            _ => Vec::new(),
        }
    }

    /// Each place that holds one, stored or not.
    pub fn places_in(value: &mut Value) -> Vec<&mut Value> {
        if Self::is(value) {
            return vec![value];
        }
        match value {
            Value::Array(items) => items.iter_mut().flat_map(Self::places_in).collect(),
            Value::Object(fields) => fields.values_mut().flat_map(Self::places_in).collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_pdf(&self) -> bool {
        self.media_type == Self::PDF
    }

    /// What a model is likely to charge for it, on the high side.
    pub fn tokens(&self) -> u64 {
        if let Some(pages) = self.pages {
            return u64::from(pages) * TOKENS_PER_PAGE;
        }
        let [across, down] = [self.width, self.height].map(|side| u64::from(side.unwrap_or(0).div_ceil(PATCH)));
        (across * down).clamp(MIN_IMAGE_TOKENS, MAX_IMAGE_TOKENS)
    }
}
