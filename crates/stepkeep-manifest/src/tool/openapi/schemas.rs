//! From the schemas of an operation's request to one JSON Schema that stands by itself.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use stepkeep_schema::{modernize, subschemas};

use super::document::{Document, Part};

/// No model could read a tool that needs more.
const MAX_DEFINITIONS: usize = 300;

/// These say nothing to a model or a validator, or would move where references start from.
const DROPPED: [&str; 10] = [
    "$anchor",
    "$comment",
    "$defs",
    "$id",
    "definitions",
    "discriminator",
    "example",
    "examples",
    "externalDocs",
    "xml",
];

pub(super) struct Schemas<'d> {
    document: &'d Document,
    /// The name in `definitions` of what is at a pointer in a file.
    names: HashMap<(PathBuf, String), String>,
    definitions: Map<String, Value>,
    unconverted: Vec<(String, Part)>,
}

impl<'d> Schemas<'d> {
    pub(super) fn new(document: &'d Document) -> Self {
        Self { document, names: HashMap::new(), definitions: Map::new(), unconverted: Vec::new() }
    }

    /// Its references then lead into [`Self::definitions`].
    pub(super) fn convert(&mut self, file: &Path, schema: &Value) -> Result<Value, String> {
        let mut part = Part { file: file.into(), value: if schema.is_null() { json!({}) } else { schema.clone() } };
        if schema.as_object().is_some_and(|keywords| keywords.len() == 1) {
            part = self.document.follow(file, schema)?;
        }
        let converted = self.convert_part(part)?;
        while let Some((name, part)) = self.unconverted.pop() {
            self.definitions[&name] = self.convert_part(part)?;
        }
        Ok(converted)
    }

    fn convert_part(&mut self, Part { file, mut value }: Part) -> Result<Value, String> {
        self.rewrite(&file, &mut value)?;
        modernize(&mut value);
        Ok(value)
    }

    fn rewrite(&mut self, file: &Path, schema: &mut Value) -> Result<(), String> {
        let Value::Object(keywords) = schema else { return Ok(()) };
        keywords.retain(|keyword, _| !DROPPED.contains(&keyword.as_str()) && !keyword.starts_with("x-"));
        self.drop_read_only(file, keywords);
        if let Some(Value::String(target)) = keywords.get_mut("$ref") {
            *target = format!("#/$defs/{}", self.name_of(file, target)?);
        }
        subschemas(keywords).into_iter().try_for_each(|inner| self.rewrite(file, inner))
    }

    /// A request does not have the fields that only the server sets.
    fn drop_read_only(&self, file: &Path, keywords: &mut Map<String, Value>) {
        let Some(Value::Object(properties)) = keywords.get_mut("properties") else { return };
        let is_read_only = |property: &Value| {
            let target = property.get("$ref").and_then(|_| self.document.follow(file, property).ok());
            property["readOnly"] == true || target.is_some_and(|target| target.value["readOnly"] == true)
        };
        let dropped: Vec<_> =
            properties.iter().filter(|(_, one)| is_read_only(one)).map(|(name, _)| json!(name)).collect();
        properties.retain(|name, _| !dropped.contains(&json!(name)));
        if let Some(Value::Array(required)) = keywords.get_mut("required") {
            required.retain(|name| !dropped.contains(name));
        }
    }

    fn name_of(&mut self, file: &Path, target: &str) -> Result<String, String> {
        if let Some(name) = self.document.locate(file, target).ok().and_then(|place| self.names.get(&place)) {
            return Ok(name.clone());
        }
        let part = self.document.find(file, target)?;
        if self.definitions.len() >= MAX_DEFINITIONS {
            return Err(format!("its request passes the limit of {MAX_DEFINITIONS} schemas"));
        }
        let mut name = stepkeep_core::json::portable_key(target.rsplit('/').next().unwrap_or_default());
        while self.definitions.contains_key(&name) {
            name.push('_');
        }
        self.names.extend(self.document.locate(file, target).map(|place| (place, name.clone())));
        self.definitions.insert(name.clone(), Value::Null);
        self.unconverted.push((name.clone(), part));
        Ok(name)
    }

    pub(super) fn definitions(&self) -> &Map<String, Value> {
        &self.definitions
    }

    /// What a converted schema refers to, or else itself.
    pub(super) fn resolved<'s>(&'s self, schema: &'s Value) -> &'s Value {
        let name = schema["$ref"].as_str().and_then(|target| target.strip_prefix("#/$defs/"));
        name.and_then(|name| self.definitions.get(name)).unwrap_or(schema)
    }

    /// Adds the definitions that it still refers to.
    pub(super) fn finish(mut self, mut schema: Value) -> Value {
        let (mut used, mut wanted) = (Map::new(), references(&mut schema));
        while let Some(name) = wanted.pop() {
            if let Some(mut definition) = self.definitions.shift_remove(&name) {
                wanted.extend(references(&mut definition));
                used.insert(name, definition);
            }
        }
        if !used.is_empty() {
            schema["$defs"] = used.into();
        }
        schema
    }
}

fn references(schema: &mut Value) -> Vec<String> {
    let own = schema["$ref"].as_str().and_then(|target| target.strip_prefix("#/$defs/")).map(String::from);
    let inside = schema.as_object_mut().map(subschemas).unwrap_or_default();
    own.into_iter().chain(inside.into_iter().flat_map(references)).collect()
}
