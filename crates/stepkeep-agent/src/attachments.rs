//! Images and PDFs on their way to a model: from a task, and from a tool's result.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use stepkeep_core::{Attachment, Data, EffectKind, Failure, FailureKind, TryError, json};
use stepkeep_engine::{Call, Context, Reply};
use stepkeep_llm::Message;
use stepkeep_media::{self as media, Fault};
use stepkeep_tools::{Bounds, Files};

const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// What a task is given.
#[derive(Clone)]
pub enum Attach {
    /// An attachment, a `data:` URI, an HTTP tool's binary answer, or a list of those. Text is never taken for a path.
    Value(Data),
    /// Its reading is recorded, so the file need not be there when the step runs again.
    File { path: String, folder: PathBuf, is_confined: bool },
}

/// A task's attachments. Any that are not stored yet are checked and stored.
pub(crate) async fn resolve(cx: &Context, given: &[Attach]) -> Result<Vec<Attachment>, Failure> {
    let mut attachments = Vec::new();
    for (at, given) in given.iter().enumerate() {
        let value = match given {
            Attach::Value(value) => value.clone(),
            Attach::File { path, folder, is_confined } => {
                read(cx, &format!("attach.{at}"), path, folder, *is_confined).await?
            }
        };
        for item in flatten(&value) {
            attachments.push(store(cx, &as_attachment(item)?).await?);
        }
    }
    Ok(attachments)
}

fn flatten(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(flatten).collect(),
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

fn as_attachment(value: &Value) -> Result<Value, Failure> {
    if Attachment::is(value) {
        return Ok(value.clone());
    }
    match (value.as_str(), value["base64"].as_str()) {
        (Some(uri), _) if uri.starts_with("data:") => Ok(json!({Attachment::KEY: uri})),
        (_, Some(base64)) => Ok(media::inline_base64(value["name"].as_str().unwrap_or("attachment"), "", base64)),
        _ => {
            let found = json::excerpt(&value.to_string(), 100);
            let message =
                format!("{found} is no attachment; for a path that a template gives, write {{file: TEMPLATE}}");
            Err(Failure::new(FailureKind::Schema, message))
        }
    }
}

async fn store(cx: &Context, value: &Value) -> Result<Attachment, Failure> {
    if let Some(stored) = Attachment::of(value) {
        return Ok(stored);
    }
    let file = media::check_inline(value).await.map_err(refused)?;
    cx.keep_attachment(&file).await;
    Ok(file.attachment)
}

/// Whether the effect at this key reads a file that a step attaches.
pub fn is_attach_call(key: &str) -> bool {
    key.rsplit('/').next().is_some_and(|own| own.starts_with("attach."))
}

async fn read(cx: &Context, key: &str, path: &str, folder: &Path, is_confined: bool) -> Result<Data, Failure> {
    let send = |_| async {
        let inline = if is_confined {
            let files = Files { root: folder.into(), store: None, is_shared_with_shell: false };
            let found = files.read_media(path, Bounds::new(READ_TIMEOUT, 0)).await?;
            found.ok_or_else(|| refused(Fault::UnknownType.of(path)))?
        } else {
            media::read(&folder.join(path)).map_err(refused)?
        };
        Ok::<_, TryError>(Reply::from(json!(store(cx, &inline).await?)))
    };
    cx.call(key, Call::new(EffectKind::Tool, "attach", json!({"file": path})), send).await
}

fn refused(error: media::MediaError) -> Failure {
    Failure::new(FailureKind::Schema, error.to_string())
}

/// Stores the attachments in a tool's result, and leaves their descriptions in their place. A bad one becomes a note
/// rather than an error, since the call has already happened.
pub(crate) async fn store_all_in(cx: &Context, result: &mut Value) {
    for place in Attachment::places_in(result) {
        *place = match store(cx, place).await {
            Ok(attachment) => json!(attachment),
            Err(failure) => {
                cx.warn(format!("a tool's file was left out: {failure}"));
                format!("[A file is left out: {failure}.]").into()
            }
        };
    }
}

/// A value as text for a model, with the attachments that go beside it.
pub(crate) fn for_model(value: &Data) -> (String, Vec<Attachment>) {
    let attachments = Attachment::all_in(value);
    if attachments.is_empty() {
        return (json::to_text(value), attachments);
    }
    let mut value = Arc::unwrap_or_clone(value.clone());
    for place in Attachment::places_in(&mut value) {
        *place = mention(place["name"].as_str().unwrap_or_default()).into();
    }
    // A list of texts, such as the blocks of an MCP tool's result, is shown as lines.
    let lines = value.as_array().and_then(|items| items.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
    (lines.map_or_else(|| json::to_text(&value), |lines| lines.join("\n")), attachments)
}

/// The text also names each attachment, since most formats send an image without its name.
pub(crate) fn user_message(text: &str, attachments: &[Attachment]) -> Message {
    let unnamed = attachments.iter().map(|attachment| mention(&attachment.name)).filter(|name| !text.contains(name));
    let text = [text.to_owned()].into_iter().chain(unnamed).collect::<Vec<_>>().join("\n");
    Message::User { text, attachments: attachments.to_vec() }
}

fn mention(name: &str) -> String {
    format!("[Attached: {name}]")
}
