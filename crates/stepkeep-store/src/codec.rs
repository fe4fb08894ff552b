//! Entries as stored: JSON, with large values moved out to be kept once, by hash.
//!
//! A moved value leaves `null` behind, and the entry lists it under `blobs` as a JSON pointer and
//! a hash. Nothing inside a user's value marks it, so no value can be mistaken for a reference.

use serde_json::{Value, json};
use stepkeep_core::json::sha256;
use stepkeep_core::{Entry, Record, Timestamp};

use crate::StoreError;

/// A shorter value costs less to repeat than to refer to.
const LARGE: usize = 512;

pub(crate) struct Blob {
    pub(crate) hash: String,
    pub(crate) json: String,
}

pub(crate) struct Encoded {
    pub(crate) seq: u64,
    pub(crate) time: Timestamp,
    pub(crate) entry: String,
    pub(crate) blobs: Vec<Blob>,
}

pub(crate) fn encode(record: &Record) -> Result<Encoded, StoreError> {
    let (entry, blobs) = encode_entry(&record.entry).map_err(|error| StoreError::Failed(error.to_string()))?;
    Ok(Encoded { seq: record.seq, time: record.time, entry, blobs })
}

fn encode_entry(entry: &Entry) -> serde_json::Result<(String, Vec<Blob>)> {
    let whole = serde_json::to_string(entry)?;
    if whole.len() < LARGE {
        return Ok((whole, Vec::new()));
    }
    let mut value = serde_json::to_value(entry)?;
    let mut moved = Vec::new();
    move_texts(&mut value, &mut String::new(), &mut moved);
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        let json = field.to_string();
        if json.len() >= 2 * LARGE {
            *field = Value::Null;
            moved.push((format!("/{name}"), Blob { hash: sha256(json.as_bytes()), json }));
        }
    }
    if !moved.is_empty() {
        value["blobs"] = moved.iter().rev().map(|(pointer, blob)| json!([pointer, blob.hash])).collect();
    }
    Ok((value.to_string(), moved.into_iter().map(|(_, blob)| blob).collect()))
}

/// Long texts go first, so that one is shared even where it is wrapped in different values.
fn move_texts(value: &mut Value, pointer: &mut String, moved: &mut Vec<(String, Blob)>) {
    let mut descend = |segment: &str, value: &mut Value| {
        let parent = pointer.len();
        pointer.push('/');
        pointer.push_str(segment);
        move_texts(value, pointer, moved);
        pointer.truncate(parent);
    };
    match value {
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(at, item)| descend(&at.to_string(), item)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| descend(&key.replace('~', "~0").replace('/', "~1"), field));
        }
        Value::String(text) if text.len() >= LARGE => {
            let json = value.take().to_string();
            moved.push((pointer.clone(), Blob { hash: sha256(json.as_bytes()), json }));
        }
        _ => {}
    }
}

/// The inner error says how the entry is damaged; the outer one comes from `fetch`.
pub(crate) fn decode<E>(
    stored: &str,
    mut fetch: impl FnMut(&str) -> Result<Option<String>, E>,
) -> Result<Result<Entry, String>, E> {
    let mut value: Value = match serde_json::from_str(stored) {
        Ok(value) => value,
        Err(error) => return Ok(Err(error.to_string())),
    };
    let listed = value.as_object_mut().and_then(|fields| fields.shift_remove("blobs")).unwrap_or_default();
    for pair in listed.as_array().into_iter().flatten() {
        let (pointer, hash) = (pair[0].as_str().unwrap_or_default(), pair[1].as_str().unwrap_or_default());
        let blob = fetch(hash)?.and_then(|json| serde_json::from_str(&json).ok());
        match value.pointer_mut(pointer).zip(blob) {
            Some((slot, blob)) => *slot = blob,
            None => return Ok(Err(format!("its value at {pointer} is missing"))),
        }
    }
    Ok(serde_json::from_value(value).map_err(|error| error.to_string()))
}
