//! Entries as stored: JSON, with large values moved out to be kept once, by hash.
//!
//! A moved value leaves `null` behind, and the entry lists it under `blobs` as a JSON pointer and
//! a hash. Nothing inside a user's value marks it, so no value can be mistaken for a reference.
//! An entry's last field is `crc`, the CRC-32 of the bytes before it, and so is that of mail.
//! Stores hold this form: add to it, and change nothing.

use serde_json::{Value, json};
use stepkeep_core::json::{hex, sha256};
use stepkeep_core::{Entry, JOURNAL_VERSION, Record, Timestamp};

use crate::{Mail, Request, StoreError};

/// A shorter value costs less to repeat than to refer to.
const MIN_BLOB: usize = 512;

const CRC: &str = r#","crc":""#;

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
    let (mut entry, blobs) = encode_entry(&record.entry).map_err(|error| StoreError::Failed(error.to_string()))?;
    if let Some(version) = record.entry.version() {
        entry.insert_str(entry.len() - 1, &format!(r#","version":{version}"#));
    }
    Ok(Encoded { seq: record.seq, time: record.time, entry: seal(entry), blobs })
}

pub(crate) fn encode_mail(mail: &Mail) -> String {
    let mut stored = json!(mail);
    // Without this, an earlier version would report these kinds of mail as damaged, and not as newer.
    if matches!(mail.request, Request::Wake | Request::Vote { .. } | Request::Steer(_)) {
        stored["version"] = 3.into();
    }
    seal(stored.to_string())
}

pub(crate) fn decode_mail(run: &str, stored: &[u8]) -> Result<Mail, StoreError> {
    let damaged = |reason: String| StoreError::DamagedMail { run: run.into(), reason };
    let mail = unseal(stored).map_err(damaged)?;
    check_version(run, &mail)?;
    serde_json::from_value(mail).map_err(|error| damaged(error.to_string()))
}

fn check_version(run: &str, stored: &Value) -> Result<(), StoreError> {
    match stored["version"].as_u64() {
        Some(found) if found > JOURNAL_VERSION.into() => Err(StoreError::NewerRun { run: run.into(), found }),
        _ => Ok(()),
    }
}

/// `page` is what a read of up to `limit` records after position `after` has found. `last` is where the run's row
/// says that its journal ends. Without its last entries, a run would make their calls again.
pub(crate) fn check_end(run: &str, page: &[Record], after: u64, limit: usize, last: u64) -> Result<(), StoreError> {
    let end = page.last().map_or(after, |record| record.seq);
    if page.len() < limit && end < last {
        let reason = format!("it is missing, though the journal had {last} entries");
        return Err(StoreError::Damaged { run: run.into(), seq: end + 1, reason });
    }
    Ok(())
}

fn seal(mut object: String) -> String {
    object.pop();
    let crc = hex(&crc32fast::hash(object.as_bytes()).to_be_bytes());
    object.extend([CRC, &crc, "\"}"]);
    object
}

/// An object with no `crc` is taken as it is, so that a person can mend one.
fn unseal(stored: &[u8]) -> Result<Value, String> {
    let mut value: Value = serde_json::from_slice(stored).map_err(|error| error.to_string())?;
    let Some(crc) = value.as_object_mut().and_then(|fields| fields.shift_remove("crc")) else { return Ok(value) };
    let covered = &stored[..stored.len().saturating_sub(CRC.len() + "01234567\"}".len())];
    if crc == hex(&crc32fast::hash(covered).to_be_bytes()) { Ok(value) } else { Err("its checksum differs".into()) }
}

fn encode_entry(entry: &Entry) -> serde_json::Result<(String, Vec<Blob>)> {
    let whole = serde_json::to_string(entry)?;
    if whole.len() < MIN_BLOB {
        return Ok((whole, Vec::new()));
    }
    let mut value = serde_json::to_value(entry)?;
    let mut moved = Vec::new();
    move_texts(&mut value, &mut String::new(), &mut moved);
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        let json = field.to_string();
        if json.len() >= 2 * MIN_BLOB {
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
        Value::String(text) if text.len() >= MIN_BLOB => {
            let json = value.take().to_string();
            moved.push((pointer.clone(), Blob { hash: sha256(json.as_bytes()), json }));
        }
        _ => {}
    }
}

pub(crate) fn decode<E: From<StoreError>>(
    run: &str,
    seq: u64,
    time: Timestamp,
    stored: &[u8],
    mut fetch: impl FnMut(&str) -> Result<Option<Vec<u8>>, E>,
) -> Result<Record, E> {
    let damaged = |reason: String| StoreError::Damaged { run: run.into(), seq, reason };
    let mut value = unseal(stored).map_err(damaged)?;
    // This comes first, or whatever is new in such a run would pass for damage.
    check_version(run, &value)?;
    let listed = value.as_object_mut().and_then(|fields| fields.shift_remove("blobs")).unwrap_or_default();
    for pair in listed.as_array().into_iter().flatten() {
        let (pointer, hash) = (pair[0].as_str().unwrap_or_default(), pair[1].as_str().unwrap_or_default());
        let blob = fetch(hash)?.filter(|json| sha256(json) == hash).and_then(|json| serde_json::from_slice(&json).ok());
        let (slot, blob) = value
            .pointer_mut(pointer)
            .zip(blob)
            .ok_or_else(|| damaged(format!("its value at {pointer} is missing or altered")))?;
        *slot = blob;
    }
    Ok(Record { seq, time, entry: serde_json::from_value(value).map_err(|error| damaged(error.to_string()))? })
}
