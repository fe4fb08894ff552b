//! From a webhook's body to a JSON value. The body may be JSON, a form, an image or a PDF.

use axum::http::{HeaderMap, header};
use serde_json::{Map, Value, json};
use stepkeep_media as media;

use super::sender::Kind;
use crate::problem::Result;
use crate::request::RawBody;
use crate::uploads::Form;

pub(super) async fn read(body: &RawBody, headers: &HeaderMap, sender: Kind) -> Result<Value> {
    match read_files(body, headers).await? {
        Some(with_files) => Ok(with_files),
        None => read_json_or_form(body, headers, sender),
    }
}

/// For a body that is an image or a PDF, or a multipart form. A mail may carry files of any type, so others are only named.
async fn read_files(RawBody(body): &RawBody, headers: &HeaderMap) -> Result<Option<Value>> {
    let Form { mut fields, files } = match Form::boundary(headers) {
        _ if media::media_type(body).is_some() => {
            Form { fields: Map::new(), files: vec![("body".into(), body.clone())] }
        }
        // What was signed as JSON must not pass for a form, by a header that no signature covers.
        Some(boundary) if body.starts_with(b"--") => Form::read(body.clone(), boundary).await?,
        _ => return Ok(None),
    };
    let (attached, others): (Vec<_>, Vec<_>) = files.iter().partition(|(_, bytes)| media::media_type(bytes).is_some());
    fields.insert("attachments".into(), attached.iter().map(|(name, bytes)| media::inline(name, bytes)).collect());
    if !others.is_empty() {
        fields.insert("other_files".into(), others.iter().map(|(name, _)| name.as_str()).collect());
    }
    Ok(Some(fields.into()))
}

/// `curl -d` calls JSON a form too, so JSON is tried first.
fn read_json_or_form(body: &RawBody, headers: &HeaderMap, sender: Kind) -> Result<Value> {
    let is_form = headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form-urlencoded"));
    // What another sender has signed, with its time in front, must not pass as a form that GitHub's scheme has signed.
    let may_be_form = is_form && (sender != Kind::GitHub || body.0.starts_with(b"payload="));
    let is_meant_as_json = matches!(body.0.trim_ascii_start().first(), Some(b'{' | b'['));
    let mut value = match body.json() {
        Err(_) if may_be_form && !is_meant_as_json => read_form(&body.0)?,
        value => value?.unwrap_or(json!({})),
    };
    if let (Kind::Slack, Value::Object(fields)) = (sender, &mut value) {
        // Slack's older credential.
        fields.shift_remove("token");
    }
    Ok(value)
}

/// GitHub and Slack put JSON in a field `payload`. Any other form gives its fields, as text.
fn read_form(body: &[u8]) -> Result<Value> {
    let fields: Map<_, _> = form_urlencoded::parse(body).map(|(name, text)| (name.into(), text.into())).collect();
    match fields.get("payload") {
        Some(Value::String(payload)) if fields.len() == 1 => {
            Ok(RawBody(payload.clone().into()).json()?.unwrap_or(json!({})))
        }
        _ => Ok(fields.into()),
    }
}
