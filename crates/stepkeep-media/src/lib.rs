//! Images and PDFs from outside. Each is checked whole before it is stored, so that no model is paid for a bad one.

mod image;
mod pdf;

use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use stepkeep_core::{AttachedFile, Attachment, json};
use tokio::sync::Semaphore;

pub use crate::pdf::text_of_pages;

/// In bytes.
pub const MAX_FILE: usize = 20 << 20;

const MAX_NAME: usize = 200;

/// Decoding one file can take hundreds of megabytes, so a process does one at a time.
static DECODER: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{name}` {fault}")]
pub struct MediaError {
    pub name: String,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("cannot be read: {0}")]
    Unreadable(String),
    #[error("passes the limit of {} MiB for an attachment; shrink it or split it", MAX_FILE >> 20)]
    TooLarge,
    #[error("is not a PNG, JPEG, GIF, WebP or PDF file; convert it, or give its text in the message")]
    UnknownType,
    #[error("is damaged ({0}); export it again")]
    Damaged(String),
    #[error("passes the limit of {} pixels a side; scale it down", image::MAX_SIDE)]
    TooManyPixels,
    #[error("passes the limit of {} pages; split it", pdf::MAX_PAGES)]
    TooManyPages,
    #[error("would take too much memory to read; print it to a new PDF, or split it")]
    TooComplex,
    #[error("needs a password; save a copy without one")]
    Encrypted,
    #[error("has no `data:` URI with valid base64 under `{}`", Attachment::KEY)]
    NotEncoded,
}

impl Fault {
    pub fn of(self, name: &str) -> MediaError {
        MediaError { name: printable(name), fault: self }
    }
}

/// By its first bytes, since a name or a header may say anything. `None` if it cannot be an attachment.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(b"%PDF-") { Some(Attachment::PDF) } else { image::media_type(bytes) }
}

pub fn encode(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn decode(base64: &str) -> Result<Vec<u8>, Fault> {
    BASE64_STANDARD.decode(base64.trim()).map_err(|_| Fault::NotEncoded)
}

/// An attachment that has yet to be checked and stored.
pub fn inline(name: &str, bytes: &[u8]) -> Value {
    inline_base64(name, media_type(bytes).unwrap_or("application/octet-stream"), &encode(bytes))
}

pub fn inline_base64(name: &str, media_type: &str, base64: &str) -> Value {
    json!({Attachment::KEY: format!("data:{media_type};base64,{base64}"), "name": name, "media_type": media_type})
}

/// Reads a file as an [`inline`] attachment.
pub fn read(path: &Path) -> Result<Value, MediaError> {
    let bytes = read_bytes(path).map_err(|fault| fault.of(&path.to_string_lossy()))?;
    Ok(inline(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes));
    match read {
        Ok(size) if size > MAX_FILE => Err(Fault::TooLarge),
        Ok(_) => Ok(bytes),
        Err(error) => Err(Fault::Unreadable(error.to_string())),
    }
}

/// Checks an [`inline`] attachment.
pub async fn check_inline(inline: &Value) -> Result<AttachedFile, MediaError> {
    let name = inline["name"].as_str().unwrap_or("attachment");
    let uri = inline[Attachment::KEY].as_str().and_then(|uri| uri.strip_prefix("data:"));
    let (_, base64) = uri.and_then(|uri| uri.split_once(";base64,")).ok_or(Fault::NotEncoded.of(name))?;
    check(name, base64).await
}

pub async fn check(name: &str, base64: &str) -> Result<AttachedFile, MediaError> {
    if base64.len() > MAX_FILE.div_ceil(3) * 4 {
        return Err(Fault::TooLarge.of(name));
    }
    let (own_name, base64) = (printable(name), base64.trim().to_owned());
    decoding(move || describe(own_name, base64)).await.map_err(|fault| fault.of(name))
}

/// The text of a stored PDF. A scan has none.
pub async fn text_of_pdf(base64: String) -> Result<String, Fault> {
    decoding(move || Ok(text_of_pages(&decode(&base64)?)?.join("\n\n").trim().to_owned())).await
}

/// Runs `work` on a blocking thread, once no other file is being decoded.
async fn decoding<T: Send + 'static>(work: impl FnOnce() -> Result<T, Fault> + Send + 'static) -> Result<T, Fault> {
    let permit = DECODER.acquire().await;
    let decoded = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    decoded.await.unwrap_or_else(|_| Err(Fault::Damaged("its decoder gave up".into())))
}

fn describe(name: String, base64: String) -> Result<AttachedFile, Fault> {
    let bytes = decode(&base64)?;
    if bytes.len() > MAX_FILE {
        return Err(Fault::TooLarge);
    }
    let media_type = media_type(&bytes).ok_or(Fault::UnknownType)?;
    // The store keeps a journal's long texts by the hash of their JSON. With the same hash, one copy serves both.
    let id = json::sha256(format!("\"{base64}\"").as_bytes());
    let mut attachment =
        Attachment { id, name, media_type: media_type.into(), size: bytes.len() as u64, ..Attachment::default() };
    if attachment.is_pdf() {
        attachment.pages = Some(pdf::count_pages(&bytes)?);
    } else {
        let (width, height) = image::dimensions(&bytes)?;
        attachment.width = Some(width);
        attachment.height = Some(height);
    }
    Ok(AttachedFile { attachment, base64 })
}

fn printable(name: &str) -> String {
    json::excerpt(&name.replace(char::is_control, " "), MAX_NAME)
}
