//! The forms that a request's body can have.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use stepkeep_core::{Failure, json};
use stepkeep_http::header::{CONTENT_TYPE, HeaderValue};
use stepkeep_http::multipart::{Form, Part};
use stepkeep_http::{Client, Request, RequestBuilder};

use crate::failure;

#[derive(Clone)]
pub enum Body {
    None,
    Json(Value),
    Form(Vec<(String, String)>),
    /// A field that is a map with a `filename`, and `text` or `base64`, is sent as a file.
    Multipart(Map<String, Value>),
    Text(String),
}

impl Body {
    /// A `Content-Type` that the request has is kept, except where a boundary must be named in it.
    pub(super) fn attach_to(&self, mut request: Request, client: &Client) -> Result<Request, Failure> {
        let (media_type, text) = match self {
            Self::None => return Ok(request),
            Self::Json(value) => ("application/json", value.to_string()),
            Self::Text(text) => ("text/plain; charset=utf-8", text.clone()),
            Self::Form(pairs) => (
                "application/x-www-form-urlencoded",
                form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(),
            ),
            Self::Multipart(fields) => {
                let unfit = |error: stepkeep_http::Error| failure(error.without_url().to_string());
                request.headers_mut().remove(CONTENT_TYPE);
                let client = client.for_url(request.url()).map_err(unfit)?.clone();
                return RequestBuilder::from_parts(client, request)
                    .multipart(multipart(fields)?)
                    .build()
                    .map_err(unfit);
            }
        };
        request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
        *request.body_mut() = Some(text.into());
        Ok(request)
    }
}

/// One field as a form has it. A list of plain values repeats the name unless `numbers_items`, and whatever else is
/// nested is written as `name[key]`. Null is left out.
pub fn form_pairs(name: &str, value: &Value, numbers_items: bool) -> Vec<(String, String)> {
    let nested = |key: &dyn std::fmt::Display, inner| form_pairs(&format!("{name}[{key}]"), inner, numbers_items);
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) if numbers_items || items.iter().any(|item| item.is_object() || item.is_array()) => {
            items.iter().enumerate().flat_map(|(at, item)| nested(&at, item)).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| form_pairs(name, item, false)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| nested(key, field)).collect(),
        plain => vec![(name.into(), json::to_text(plain))],
    }
}

fn multipart(fields: &Map<String, Value>) -> Result<Form, Failure> {
    let mut form = Form::new();
    for (name, field) in fields {
        let values = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            form = form.part(name.clone(), part(value).map_err(|why| failure(format!("the field `{name}` {why}")))?);
        }
    }
    Ok(form)
}

fn part(value: &Value) -> Result<Part, &'static str> {
    let (part, media_type) = match (value["filename"].as_str(), value["base64"].as_str(), value["text"].as_str()) {
        (Some(name), Some(encoded), _) => {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "has a `base64` that cannot be decoded")?;
            (
                Part::bytes(bytes).file_name(name.to_owned()),
                value["media_type"].as_str().unwrap_or("application/octet-stream"),
            )
        }
        (Some(name), None, Some(text)) => (
            Part::text(text.to_owned()).file_name(name.to_owned()),
            value["media_type"].as_str().unwrap_or("text/plain"),
        ),
        _ if value.is_object() || value.is_array() => (Part::text(value.to_string()), "application/json"),
        _ => return Ok(Part::text(json::to_text(value))),
    };
    part.mime_str(media_type).map_err(|_| "has a `media_type` that is none")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_form_has_brackets_for_what_is_nested() {
        let written = |value: Value, numbers_items| {
            let pairs = form_pairs("a", &value, numbers_items);
            pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
        };
        assert_eq!(written(json!([1, null, "x"]), false), "a=1&a=x");
        assert_eq!(written(json!(["x"]), true), "a[0]=x");
        assert_eq!(written(json!({"b": [{"c": true}], "d": null}), false), "a[b][0][c]=true");
    }
}
