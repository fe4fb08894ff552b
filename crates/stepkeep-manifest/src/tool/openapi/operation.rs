//! One operation, and the request that a call of it makes. Runs store these types: add to them, and change nothing.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stepkeep_agent::ToolContext;
use stepkeep_core::{Data, Failure, FailureKind, json, percent_encoded};
use stepkeep_expr::Names;
use stepkeep_http::Method;
use stepkeep_tools::{HttpCall, form_pairs};

use crate::tool::http::{Format, Mapping};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) method: String,
    pub(super) path: String,
    /// The document's own, if it is a whole URL.
    pub(super) server: Option<String>,
    /// That of the tool's arguments.
    pub(super) schema: Data,
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Option<RequestBody>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Parameter {
    pub(super) argument: String,
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) style: Style,
    pub(super) explode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// For a parameter with `content` in place of a schema.
    Json,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RequestBody {
    pub(super) media_type: String,
    pub(super) is_required: bool,
    /// The argument that is the whole body. With none, the body is made of all that are no parameter.
    pub(super) whole: Option<String>,
    /// Each argument that stands for a field of another name, with that name.
    pub(super) renamed: Vec<(String, String)>,
    /// The fields of a form that have the style `deepObject`.
    pub(super) deep: Vec<String>,
}

impl Mapping for Operation {
    fn method(&self) -> Method {
        self.method.parse().unwrap_or_default()
    }

    fn complete(&self, call: &mut HttpCall, _: Map<String, Value>, cx: &ToolContext<'_>) -> Result<(), Failure> {
        self.fill(call, cx.arguments.as_object().cloned().unwrap_or_default())
    }

    fn identity(&self, _: &Names) -> Option<String> {
        Some(self.path.clone())
    }
}

impl Operation {
    fn fill(&self, call: &mut HttpCall, mut arguments: Map<String, Value>) -> Result<(), Failure> {
        // Some documents tell operations on one path apart by a fragment.
        let template = self.path.split('#').next().unwrap_or_default();
        let (mut path, mut cookies) = (template.to_owned(), Vec::new());
        for parameter in &self.parameters {
            let name = &parameter.name;
            match (parameter.place, arguments.shift_remove(&parameter.argument).unwrap_or_default()) {
                (Place::Path, value) => path = path.replace(&format!("{{{name}}}"), &parameter.in_path(&value)),
                (_, Value::Null) => {}
                (Place::Query, value) => call.query.extend(parameter.in_query(&value)),
                (Place::Header, value) => {
                    call.headers.push((name.clone(), parameter.words(&value, str::to_owned).join(",")))
                }
                (Place::Cookie, value) => {
                    cookies.push(format!("{name}={}", parameter.words(&value, percent_encoded).join(",")))
                }
            }
        }
        let moves_path = |(written, filled): (&str, &str)| written != filled && matches!(filled, "" | "." | "..");
        if template.split('/').zip(path.split('/')).any(moves_path) {
            let message = format!("an empty value, `.` or `..` cannot be a whole segment of {}", self.path);
            return Err(Failure::new(FailureKind::Expression, message));
        }
        let (base, query) = call.url.split_at(call.url.find('?').unwrap_or(call.url.len()));
        let query = if path.contains('?') { query.replacen('?', "&", 1) } else { query.into() };
        call.url = format!("{}{path}{query}", base.trim_end_matches('/'));
        if !cookies.is_empty() {
            call.headers.push(("cookie".into(), cookies.join("; ")));
        }
        match &self.body {
            Some(body) => body.fill(call, arguments),
            // Only `paging` adds arguments that the document does not have.
            None => {
                call.query.extend(arguments.iter().flat_map(|(name, value)| form_pairs(name, value, false)));
                Ok(())
            }
        }
    }
}

impl RequestBody {
    fn fill(&self, call: &mut HttpCall, mut arguments: Map<String, Value>) -> Result<(), Failure> {
        let value = match &self.whole {
            Some(argument) => arguments.shift_remove(argument),
            None if arguments.is_empty() && !self.is_required => None,
            None => {
                let name_of = |argument: String| {
                    self.renamed.iter().find(|(own, _)| *own == argument).map_or(argument, |(_, field)| field.clone())
                };
                Some(arguments.into_iter().map(|(argument, value)| (name_of(argument), value)).collect())
            }
        };
        if let Some(value) = value {
            call.body = Format::of(&self.media_type).body(value, |field| self.deep.iter().any(|deep| deep == field))?;
            if !self.media_type.contains('*') {
                call.headers.push(("content-type".into(), self.media_type.clone()));
            }
        }
        Ok(())
    }
}

impl Parameter {
    /// A list's items, or a map's keys and values.
    fn words(&self, value: &Value, encode: fn(&str) -> String) -> Vec<String> {
        let word = |value: &Value| encode(&json::to_text(value));
        match value {
            _ if self.style == Style::Json => vec![encode(&value.to_string())],
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().map(word).collect(),
            Value::Object(fields) if self.explode => {
                fields.iter().map(|(key, field)| format!("{}={}", encode(key), word(field))).collect()
            }
            Value::Object(fields) => fields.iter().flat_map(|(key, field)| [encode(key), word(field)]).collect(),
            plain => vec![word(plain)],
        }
    }

    fn in_path(&self, value: &Value) -> String {
        let name = &self.name;
        let words = self.words(value, percent_encoded);
        match (self.style, self.explode) {
            (Style::Label, true) => format!(".{}", words.join(".")),
            (Style::Label, false) => format!(".{}", words.join(",")),
            (Style::Matrix, true) if value.is_object() => format!(";{}", words.join(";")),
            (Style::Matrix, true) => words.iter().map(|word| format!(";{name}={word}")).collect(),
            (Style::Matrix, false) => format!(";{name}={}", words.join(",")),
            _ => words.join(","),
        }
    }

    fn in_query(&self, value: &Value) -> Vec<(String, String)> {
        let separator = match (self.style, self.explode, value) {
            (Style::Json, ..) => "",
            (Style::DeepObject, ..) => return form_pairs(&self.name, value, true),
            (_, true, Value::Object(fields)) => {
                return fields.iter().flat_map(|(key, field)| form_pairs(key, field, false)).collect();
            }
            (_, true, _) => return form_pairs(&self.name, value, false),
            (Style::SpaceDelimited, ..) => " ",
            (Style::PipeDelimited, ..) => "|",
            _ => ",",
        };
        vec![(self.name.clone(), self.words(value, str::to_owned).join(separator))]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use stepkeep_tools::Body;

    use super::*;

    /// The URL that a call with the one parameter `x` goes to.
    fn url(place: &str, style: &str, explode: bool, value: Value) -> Result<String, Failure> {
        let parameter = json!({"argument": "x", "name": "x", "place": place, "style": style, "explode": explode});
        let path = if place == "path" { "/a/{x}" } else { "/a" };
        let operation = json!({"name": "", "description": "", "method": "GET", "path": path, "schema": {}, "parameters": [parameter]});
        let (url, query, headers) = ("http://h/v1/".into(), Vec::new(), Vec::new());
        let mut call = HttpCall { method: Method::GET, url, query, headers, body: Body::None, is_write: false };
        Operation::deserialize(operation).unwrap().fill(&mut call, Map::from_iter([("x".into(), value)]))?;
        let query: String = call.query.iter().map(|(name, value)| format!("&{name}={value}")).collect();
        Ok(format!("{}{query}", &call.url["http://h/v1".len()..]))
    }

    #[test]
    fn each_style_is_written_as_the_specification_has_it() {
        let (list, map) = (json!(["b", "c"]), json!({"R": 1, "G": 2}));
        for (place, style, explode, value, expected) in [
            ("path", "simple", false, &json!("b/{x}?"), "/a/b%2F%7Bx%7D%3F"),
            ("path", "simple", true, &map, "/a/R=1,G=2"),
            ("path", "label", true, &list, "/a/.b.c"),
            ("path", "matrix", true, &list, "/a/;x=b;x=c"),
            ("path", "matrix", false, &map, "/a/;x=R,1,G,2"),
            ("query", "form", true, &list, "/a&x=b&x=c"),
            ("query", "form", true, &map, "/a&R=1&G=2"),
            ("query", "form", false, &list, "/a&x=b,c"),
            ("query", "pipeDelimited", false, &list, "/a&x=b|c"),
            ("query", "deepObject", true, &map, "/a&x[R]=1&x[G]=2"),
            ("query", "json", true, &list, r#"/a&x=["b","c"]"#),
            ("query", "form", true, &Value::Null, "/a"),
        ] {
            assert_eq!(url(place, style, explode, value.clone()).unwrap(), expected);
        }
    }

    #[test]
    fn no_argument_moves_a_call_to_another_path() {
        for (style, value) in
            [("simple", json!("")), ("simple", json!("..")), ("simple", json!([])), ("label", json!("."))]
        {
            assert!(url("path", style, false, value.clone()).is_err(), "{value}");
        }
    }
}
