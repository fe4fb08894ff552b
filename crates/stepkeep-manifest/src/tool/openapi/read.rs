//! Reading a document's operations. A fault in one does not affect the others.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use stepkeep_agent::portable;
use stepkeep_schema::flatten;

use super::document::{Document, Part};
use super::operation::{Operation, Parameter, Place, RequestBody, Style};
use super::schemas::Schemas;
use crate::tool::http::Format;

const METHODS: [&str; 7] = ["get", "head", "options", "post", "put", "patch", "delete"];

/// The specification has the first three ignored, and each call has its own idempotency key.
const OWN_HEADERS: [&str; 4] = ["accept", "authorization", "content-type", "idempotency-key"];

/// In characters, to stay within what OpenAI accepts.
const MAX_DESCRIPTION: usize = 1000;

pub(super) struct Listed {
    /// Empty for a path that cannot be read at all.
    pub(super) name: String,
    /// Such as `GET /orders`.
    pub(super) place: String,
    /// `None` if it is not wanted.
    pub(super) operation: Option<Result<Operation, String>>,
}

/// Whether the declaration itself sets a parameter, given its operation, its place and its name.
type IsFixed<'a> = dyn Fn(&str, Place, &str) -> bool + 'a;

pub(super) fn operations(document: &Document, is_wanted: &dyn Fn(&str) -> bool, is_fixed: &IsFixed<'_>) -> Vec<Listed> {
    let (mut listed, mut taken) = (Vec::new(), HashSet::new());
    let paths = document.root["paths"].as_object().into_iter().flatten().filter(|(path, _)| path.starts_with('/'));
    for (path, item) in paths {
        // Most of an item is its responses, which are not worth a copy.
        let followed = item.get("$ref").map(|_| document.follow(&document.path, item));
        let (file, item) = match &followed {
            None => (&document.path, item),
            Some(Ok(Part { file, value })) => (file, value),
            Some(Err(why)) => {
                listed.push(Listed { name: String::new(), place: path.clone(), operation: Some(Err(why.clone())) });
                continue;
            }
        };
        for method in METHODS.into_iter().filter(|method| item[method].is_object()) {
            let name = name_of(&item[method], method, path, &mut taken);
            let source = Source { document, file, path, item, method, name: &name, is_fixed };
            let operation = is_wanted(&name).then(|| source.read());
            listed.push(Listed { name, place: format!("{} {path}", method.to_uppercase()), operation });
        }
    }
    listed
}

fn name_of(operation: &Value, method: &str, path: &str, taken: &mut HashSet<String>) -> String {
    let words = path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let made_up = || [method].into_iter().chain(words).collect::<Vec<_>>().join("_");
    let stem = portable(&operation["operationId"].as_str().map_or_else(made_up, String::from));
    let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem:.56}_{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

struct Source<'a> {
    document: &'a Document,
    file: &'a Path,
    path: &'a str,
    item: &'a Value,
    method: &'a str,
    name: &'a str,
    is_fixed: &'a IsFixed<'a>,
}

/// The schema of a tool's arguments, as it is built.
#[derive(Default)]
struct Arguments {
    properties: Map<String, Value>,
    required: Vec<String>,
    others: Option<Value>,
}

impl Arguments {
    /// Returns the argument's name, which has the prefix only if the plain one is taken.
    fn add(&mut self, prefix: &str, name: &str, schema: Value, is_required: bool) -> String {
        let mut name = name.to_owned();
        while self.properties.contains_key(&name) {
            name = format!("{prefix}_{name}");
        }
        self.properties.insert(name.clone(), schema);
        if is_required {
            self.required.push(name.clone());
        }
        name
    }
}

impl Source<'_> {
    fn read(&self) -> Result<Operation, String> {
        let own = &self.item[self.method];
        let (mut schemas, mut arguments) = (Schemas::new(self.document), Arguments::default());
        let mut parameters = Vec::new();
        for part in self.parameters()? {
            parameters.extend(self.parameter(&part, &mut schemas, &mut arguments)?);
        }
        // Documents often forget to declare one.
        for name in self.path.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
            if !parameters.iter().any(|known: &Parameter| known.place == Place::Path && known.name == name) {
                let argument = arguments.add("path", name, json!({"type": ["string", "number"]}), true);
                parameters.push(Parameter {
                    argument,
                    name: name.into(),
                    place: Place::Path,
                    style: Style::Simple,
                    explode: false,
                });
            }
        }
        let body = match own.get("requestBody") {
            Some(body) => read_body(&self.document.follow(self.file, body)?, &mut schemas, &mut arguments)?,
            None => None,
        };
        let Arguments { properties, required, others } = arguments;
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": others.unwrap_or(false.into())});
        let texts: Vec<_> = ["summary", "description"].iter().filter_map(|field| own[field].as_str()).collect();
        Ok(Operation {
            name: self.name.into(),
            description: texts.join("\n\n").trim().chars().take(MAX_DESCRIPTION).collect(),
            method: self.method.to_uppercase(),
            path: self.path.into(),
            server: [own, self.item, &self.document.root]
                .iter()
                .find_map(|holder| holder["servers"].get(0))
                .and_then(server_url),
            schema: Arc::new(schemas.finish(schema)),
            parameters,
            body,
        })
    }

    /// The operation's own, and those of its path that they do not replace.
    fn parameters(&self) -> Result<Vec<Part>, String> {
        let mut all: Vec<Part> = Vec::new();
        for written in
            [self.item, &self.item[self.method]].iter().filter_map(|holder| holder["parameters"].as_array()).flatten()
        {
            let part = self.document.follow(self.file, written)?;
            all.retain(|earlier| ["name", "in"].iter().any(|field| earlier.value[field] != part.value[field]));
            all.push(part);
        }
        Ok(all)
    }

    fn parameter(
        &self,
        part: &Part,
        schemas: &mut Schemas<'_>,
        arguments: &mut Arguments,
    ) -> Result<Option<Parameter>, String> {
        let written = &part.value;
        let name = written["name"].as_str().ok_or("one of its parameters has no `name`")?;
        let unknown = |field: &str| format!("its parameter `{name}` has the unknown `{field}` {}", written[field]);
        let place = Place::deserialize(&written["in"]).map_err(|_| unknown("in"))?;
        let is_own = place == Place::Header && OWN_HEADERS.contains(&&*name.to_lowercase());
        if is_own || (self.is_fixed)(self.name, place, name) {
            return Ok(None);
        }
        let content = written["content"].as_object().and_then(|types| types.iter().next());
        let style = match (content, written.get("style"), place) {
            (Some((media_type, _)), ..) if Format::of(media_type) == Format::Json => Style::Json,
            (_, Some(style), _) => Style::deserialize(style).map_err(|_| unknown("style"))?,
            (_, None, Place::Query | Place::Cookie) => Style::Form,
            (_, None, Place::Path | Place::Header) => Style::Simple,
        };
        let holder = content.map_or(written, |(_, media)| media);
        let schema = described(schemas.convert(&part.file, &holder["schema"])?, written);
        let prefix = written["in"].as_str().unwrap_or_default();
        let argument = arguments.add(prefix, name, schema, written["required"] == true || place == Place::Path);
        let explode = written["explode"].as_bool().unwrap_or(style == Style::Form);
        Ok(Some(Parameter { argument, name: name.into(), place, style, explode }))
    }
}

fn read_body(part: &Part, schemas: &mut Schemas<'_>, arguments: &mut Arguments) -> Result<Option<RequestBody>, String> {
    let types = part.value["content"].as_object().into_iter().flatten();
    let Some((media_type, media)) = types.min_by_key(|(media_type, _)| Format::of(media_type)) else { return Ok(None) };
    let (format, is_required) = (Format::of(media_type), part.value["required"] == true);
    if format == Format::Text && !media_type.starts_with("text/") {
        return Err(format!("its body is {media_type}, and only JSON, forms, XML and text can be sent"));
    }
    let encodings = media["encoding"].as_object().into_iter().flatten();
    let deep =
        encodings.filter(|(_, encoding)| encoding["style"] == "deepObject").map(|(name, _)| name.clone()).collect();
    let mut body = RequestBody { media_type: media_type.clone(), is_required, whole: None, renamed: Vec::new(), deep };
    let schema = match format {
        Format::Xml | Format::Text => json!({"type": "string", "description": format!("The body, as {media_type}.")}),
        _ => schemas.convert(&part.file, &media["schema"])?,
    };
    let Some(object) = as_object(&schema, schemas.definitions()) else {
        body.whole = Some(arguments.add("request", "body", described(schema, &part.value), is_required));
        return Ok(Some(body));
    };
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let field = if format == Format::Multipart { with_files(field, schemas) } else { field.clone() };
        let is_required = object["required"].as_array().is_some_and(|required| required.iter().any(|one| one == name));
        let argument = arguments.add("body", name, field, is_required);
        if argument != *name {
            body.renamed.push((argument, name.clone()));
        }
    }
    arguments.others = object.get("additionalProperties").cloned();
    Ok(Some(body))
}

/// `None` unless it is an object that lists its fields.
fn as_object(schema: &Value, definitions: &Map<String, Value>) -> Option<Value> {
    let mut whole = schema.as_object()?.clone();
    whole.insert("$defs".into(), definitions.clone().into());
    let flat = flatten(&whole.into());
    let has_fields = flat["properties"].as_object().is_some_and(|fields| !fields.is_empty());
    (has_fields && flat["type"] != "array").then_some(flat)
}

/// A part of a multipart body that is a file takes a map, with its name and its content.
fn with_files(field: &Value, schemas: &Schemas<'_>) -> Value {
    let is_file = |schema: &Value| {
        let schema = schemas.resolved(schema);
        schema["format"] == "binary" || schema.get("contentMediaType").is_some()
    };
    let text = json!({"type": "string"});
    let file = json!({
        "type": "object",
        "description": "A file, with its content as `text` or as `base64`.",
        "properties": {"filename": text, "text": text, "base64": text, "media_type": text},
        "required": ["filename"],
        "anyOf": [{"required": ["text"]}, {"required": ["base64"]}],
    });
    let own = schemas.resolved(field);
    let variants = own["anyOf"].as_array().map_or(std::slice::from_ref(own), Vec::as_slice);
    if variants.iter().any(is_file) {
        described(file, field)
    } else if variants.iter().any(|variant| is_file(&schemas.resolved(variant)["items"])) {
        described(json!({"type": "array", "items": file}), field)
    } else {
        field.clone()
    }
}

/// With the description of what holds it, before its own.
fn described(mut schema: Value, holder: &Value) -> Value {
    if let (Some(outer), Some(keywords)) = (holder["description"].as_str(), schema.as_object_mut()) {
        let inner = keywords.get("description").and_then(Value::as_str).filter(|inner| *inner != outer);
        keywords.insert("description".into(), inner.map_or(outer.into(), |inner| format!("{outer}\n{inner}")).into());
    }
    schema
}

fn server_url(server: &Value) -> Option<String> {
    let mut url = server["url"].as_str()?.to_owned();
    for (name, variable) in server["variables"].as_object().into_iter().flatten() {
        url = url.replace(&format!("{{{name}}}"), &stepkeep_core::json::to_text(&variable["default"]));
    }
    // It becomes a template, and a document must not read this process's variables.
    (url.starts_with("http") && !url.contains('{')).then_some(url)
}
