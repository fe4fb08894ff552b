//! The request of a tool of type `http`: where its arguments go, and in which form.

use std::sync::Arc;

use serde_json::{Map, Value};
use stepkeep_agent::ToolContext;
use stepkeep_core::{Failure, FailureKind, json};
use stepkeep_expr::{Names, Pattern, Template};
use stepkeep_http::Method;
use stepkeep_tools::{Body, HttpCall, form_pairs};

use super::action::{Mapping, remove_used_arguments};
use crate::in_scope::CALL;
use crate::reader::Reader;
use crate::tool::Declaration;
use crate::yaml::Node;

pub(super) const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];
pub(super) const FORMATS: &[&str] = &["json", "form", "multipart"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::tool) enum Format {
    Json,
    Form,
    Multipart,
    Xml,
    Text,
}

impl Format {
    pub(in crate::tool) fn of(media_type: &str) -> Self {
        let media_type = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        match media_type.as_str() {
            "application/x-www-form-urlencoded" => Self::Form,
            "multipart/form-data" => Self::Multipart,
            other if other.ends_with("/json") || other.ends_with("+json") || other == "*/*" => Self::Json,
            other if other.ends_with("xml") => Self::Xml,
            _ => Self::Text,
        }
    }

    /// `numbers_items` says whether a form writes the list in a field as `name[0]`.
    pub(in crate::tool) fn body(self, value: Value, numbers_items: impl Fn(&str) -> bool) -> Result<Body, Failure> {
        Ok(match (self, value) {
            (Self::Form, Value::Object(fields)) => Body::Form(
                fields.iter().flat_map(|(name, field)| form_pairs(name, field, numbers_items(name))).collect(),
            ),
            (Self::Multipart, Value::Object(fields)) => Body::Multipart(fields),
            (Self::Form | Self::Multipart, other) => {
                let message = format!("the body of a form must be a map, and is {}", json::kind(&other));
                return Err(Failure::new(FailureKind::Expression, message));
            }
            (Self::Xml | Self::Text, Value::String(text)) => Body::Text(text),
            (Self::Xml, other) => {
                let message = format!("a body of XML must be text, and is {}", json::kind(&other));
                return Err(Failure::new(FailureKind::Expression, message));
            }
            (_, value) => Body::Json(value),
        })
    }
}

pub(super) struct Written {
    method: Method,
    body: Option<Pattern>,
    format: Format,
}

impl Mapping for Written {
    fn method(&self) -> Method {
        self.method.clone()
    }

    fn complete(
        &self,
        call: &mut HttpCall,
        mut unused: Map<String, Value>,
        cx: &ToolContext<'_>,
    ) -> Result<(), Failure> {
        let has_query = matches!(self.method, Method::GET | Method::HEAD | Method::DELETE);
        match &self.body {
            Some(body) if cx.edition().shapes_http_requests() => {
                remove_used_arguments(&mut unused, body.unsliced_paths());
                call.body = self.format.body(filled(body, &cx.arguments, cx.names())?, |_| false)?;
            }
            _ if has_query => {}
            _ if self.format == Format::Xml => call.body = Body::Json(std::mem::take(&mut unused).into()),
            _ => call.body = self.format.body(std::mem::take(&mut unused).into(), |_| false)?,
        }
        if !has_query {
            return Ok(());
        }
        for (name, value) in &unused {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let given = values.iter().filter(|value| !value.is_null());
            call.query.extend(given.map(|value| (name.clone(), json::to_text(value))));
        }
        Ok(())
    }

    fn identity(&self, names: &Names) -> Option<String> {
        let Some(body) = &self.body else { return Some(format!("{:?}", self.format)) };
        Some(format!("{:?} {}", self.format, body.value(names).ok()?))
    }
}

/// A field that is just one argument, as in `{{ args.note }}`, is left out if that argument was not given.
fn filled(pattern: &Pattern, arguments: &Value, names: &Names) -> Result<Value, Failure> {
    let Pattern::Map(fields) = pattern else { return Ok(Arc::unwrap_or_clone(pattern.value(names)?)) };
    let is_left_out = |field: &Pattern| match (field, &field.unsliced_paths()[..]) {
        (Pattern::Template(template), [path]) if template.is_expression() && path.root == "args" => {
            path.keys.first().is_some_and(|name| arguments.get(name).is_none())
        }
        _ => false,
    };
    let mut body = Map::new();
    for (name, field) in fields {
        let value = filled(field, arguments, names);
        if value.is_ok() || !is_left_out(field) {
            body.insert(name.clone(), value?);
        }
    }
    Ok(body.into())
}

impl Reader<'_> {
    pub(super) fn written_request(&mut self, fields: Declaration<'_>) -> Written {
        let method = fields.get("method").and_then(|method| self.choice(method, METHODS)?.parse().ok());
        let headers = fields.get("headers").map(Node::entries).unwrap_or_default();
        let declared = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-type"));
        let declared = declared.and_then(|header| header.value.text());
        let format = match fields.get("body_format").and_then(|format| self.choice(format, FORMATS)) {
            Some("form") => Format::Form,
            Some("multipart") => Format::Multipart,
            Some(_) => Format::Json,
            None => declared.map_or(Format::Json, Format::of),
        };
        // Such as `application/x-ndjson`.
        let is_json = declared.is_some_and(|media_type| media_type.to_lowercase().contains("json"));
        let body = fields.get("body").and_then(|body| self.leniently(|reader| reader.body(body, format, is_json)));
        Written { method: method.unwrap_or(Method::GET), body, format }
    }

    fn body(&mut self, node: &Node, format: Format, is_json: bool) -> Option<Pattern> {
        if node.text().is_none() {
            return Some(self.pattern(node, CALL));
        }
        let template = self.compile(node, CALL, if format == Format::Xml { Template::xml } else { Template::new })?;
        // A value that is pasted into such text could add fields of its own.
        if !template.is_expression() && (is_json || !matches!(format, Format::Xml | Format::Text)) {
            self.error(&node.span, "a body of JSON or a form cannot be written as text").help(
                "write it as a map, or as one expression with `tojson`; for other text, set `Content-Type` under `headers`",
            );
        }
        Some(Pattern::Template(template))
    }
}
