//! Files in a request: in a multipart form, or in JSON.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode, header};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use stepkeep_core::{Attachment, json};
use stepkeep_media as media;
use tokio::sync::Semaphore;

use crate::problem::{Problem, Result};
use crate::request::{JsonBody, from_object};

const MAX_FORM: usize = 32 << 20;
const FORM_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_PARTS: usize = 1000;

/// Bounds the forms that are held in memory at once.
static FORMS: Semaphore = Semaphore::const_new(16);

/// In a form, these fields hold JSON. All others are text.
const JSON_FIELDS: [&str; 5] = ["input", "context", "labels", "secrets", "interrupt"];

/// An image or a PDF.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an attachment needs `name` and `base64`")]
pub(crate) enum Upload {
    Encoded {
        name: String,
        base64: String,
    },
    /// In the form that an input has it.
    Given {
        #[serde(rename = "$attachment")]
        uri_or_id: String,
        #[serde(flatten)]
        description: Map<String, Value>,
    },
}

impl Upload {
    pub(crate) fn inline(self) -> Value {
        match self {
            Self::Encoded { name, base64 } => media::inline_base64(&name, "application/octet-stream", &base64),
            Self::Given { uri_or_id, mut description } => {
                description.insert(Attachment::KEY.into(), uri_or_id.into());
                description.into()
            }
        }
    }
}

pub(crate) struct Form {
    pub(crate) fields: Map<String, Value>,
    /// Each with its name.
    pub(crate) files: Vec<(String, Bytes)>,
}

impl Form {
    /// `None` unless the body is a multipart form.
    pub(crate) fn boundary(headers: &HeaderMap) -> Option<String> {
        multer::parse_boundary(headers.get(header::CONTENT_TYPE)?.to_str().ok()?).ok()
    }

    pub(crate) async fn read(body: Bytes, boundary: String) -> Result<Self> {
        let bad =
            |error: multer::Error| Problem::new(StatusCode::BAD_REQUEST, format!("the form cannot be read: {error}"));
        let mut parts = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
        let mut form = Self { fields: Map::new(), files: Vec::new() };
        for _ in 0..MAX_PARTS {
            let Some(part) = parts.next_field().await.map_err(bad)? else { return Ok(form) };
            let (name, file) = (part.name().unwrap_or_default().to_owned(), part.file_name().map(String::from));
            match file {
                // A browser sends this for a file that was not chosen.
                Some(file) if file.is_empty() => {}
                Some(file) => form.files.push((file, part.bytes().await.map_err(bad)?)),
                None => {
                    form.fields.insert(name, part.text().await.map_err(bad)?.into());
                }
            }
        }
        Err(Problem::invalid(format!("the form passes the limit of {MAX_PARTS} parts")))
    }
}

/// A JSON object, or a form with the same fields, whose files are its `attachments`.
pub(crate) struct JsonOrForm<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonOrForm<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Some(boundary) = Form::boundary(request.headers()) else {
            return JsonBody::from_request(request, state).await.map(|JsonBody(asked)| Self(asked));
        };
        let busy = |_| {
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many uploads are arriving at once; try again shortly")
        };
        let _permit = FORMS.try_acquire().map_err(busy)?;
        let Form { mut fields, files } = Form::read(read_body(request).await?, boundary).await?;
        for (name, field) in fields.iter_mut().filter(|(name, _)| JSON_FIELDS.contains(&name.as_str())) {
            let parsed = json::parse(field.as_str().unwrap_or_default());
            *field =
                parsed.map_err(|error| Problem::invalid(format!("the field `{name}` is not valid JSON: {error}")))?;
        }
        let uploads = files.iter().map(|(name, bytes)| json!({"name": name, "base64": media::encode(bytes)}));
        fields.insert("attachments".into(), uploads.collect());
        from_object(fields.into()).map(Self)
    }
}

async fn read_body(request: Request) -> Result<Bytes> {
    match tokio::time::timeout(FORM_TIMEOUT, axum::body::to_bytes(request.into_body(), MAX_FORM)).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(_)) => {
            let detail = format!("the form was cut off, or passes the limit of {} MiB", MAX_FORM >> 20);
            Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
        }
        Err(_) => Err(Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the form took more than {} s", FORM_TIMEOUT.as_secs()),
        )),
    }
}
