//! Tools of type `openapi`: one for each operation of a document.

mod document;
mod operation;
mod read;
mod schemas;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_agent::{Tool, portable};
use stepkeep_core::{Data, json};
use stepkeep_expr::Template;
use stepkeep_schema::{Schema, SchemaError, subschemas};

use self::document::Document;
use self::operation::{Operation, Place};
use super::http::{Http, Settings};
use super::{Declaration, ToolType};
use crate::definition::shown;
use crate::fields::Shape::{Any, MapOf, Text};
use crate::fields::{Table, table};
use crate::reader::Reader;
use crate::yaml::{Entry, Kind, Node};

pub(super) const TYPE: ToolType = ToolType {
    also_reads: &["endpoint", "headers", "auth", "include", "full_response", "paging"],
    ..ToolType::new("openapi", FIELDS, read)
};

const FIELDS: Table = table! {
    "spec": Text, "openapi: the file of an OpenAPI 3 document, in JSON or YAML.";
    "operations": MapOf(&Any), "openapi: a tool's settings, for single operations by name.";
};

/// What an entry of `operations` may set.
const OWN_SETTINGS: &[&str] = &[
    "approval",
    "approval_timeout",
    "approvers",
    "auth",
    "cache",
    "description",
    "effect",
    "enabled",
    "endpoint",
    "full_response",
    "headers",
    "idempotency_key",
    "idempotent",
    "max_concurrency",
    "max_output",
    "once",
    "paging",
    "parse",
    "rate_limit",
    "remind",
    "retry",
    "timeout",
    "undo",
    "verify",
];

/// The operations that one declaration offers. A run keeps these in place of the document, which may be very large.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Api {
    pub(crate) declared_in: PathBuf,
    /// Where in that file, in bytes.
    at: usize,
    pub(crate) files: Vec<PathBuf>,
    operations: Vec<Arc<Operation>>,
}

fn read(reader: &mut Reader<'_>, fields: Declaration<'_>) -> Vec<Tool> {
    let bound = fields.0.get("name").and_then(Node::text).filter(|name| reader.loader.bindings.contains_key(*name));
    // Other OSSA files use this type for tools that their host implements.
    let api = if bound.is_some() { None } else { reader.leniently(|reader| reader.api(fields)) };
    match api {
        Some(api) => reader.operation_tools(&api, fields),
        None if reader.strict && bound.is_none() => Vec::new(),
        None => reader.one_tool(fields, |_, _| None),
    }
}

/// The declaration with what its `operations` say of this one, if they name it.
pub(super) fn with_own_settings(fields: Declaration<'_>, operation: &str) -> Option<Node> {
    let mut naming: Vec<_> =
        fields.get("operations")?.entries().iter().filter(|entry| is_named(&entry.name, operation)).collect();
    // The first of two settings counts, so the narrowest name goes first.
    naming.sort_by_key(|entry| (entry.name.ends_with('*'), Reverse(entry.name.len())));
    let own = &naming.first()?.value;
    let mut entries: Vec<_> = naming.iter().flat_map(|entry| entry.value.entries()).cloned().collect();
    if let Some(headers) = entries.iter_mut().find(|entry| &*entry.name == "headers") {
        // Headers add up: first those of the declaration, and last those of the narrowest name.
        let own_headers = naming.iter().rev().filter_map(|entry| entry.value.get("headers"));
        let all = fields.get("headers").into_iter().chain(own_headers).flat_map(Node::entries);
        headers.value.kind = Kind::Map(all.cloned().collect());
    }
    // The declaration's own `description` is not that of any single operation.
    entries.extend(fields.0.entries().iter().filter(|entry| &*entry.name != "description").cloned());
    Some(Node { span: own.span.clone(), kind: Kind::Map(entries.into()) })
}

/// A final `*` stands for any end.
fn is_named(pattern: &str, operation: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => start.is_empty() || operation.starts_with(&portable(start)),
        None => portable(pattern) == operation,
    }
}

impl Reader<'_> {
    fn api(&mut self, fields: Declaration<'_>) -> Option<Api> {
        let (definition, at) = (&self.loader.definition, fields.0.span.start);
        if let Some(kept) = definition.apis.iter().find(|api| api.declared_in == self.path && api.at == at) {
            return Some(kept.clone());
        }
        // The run kept no operations for it, so it was a function when the run began, and stays one.
        if definition.is_of_run && !self.strict {
            return None;
        }
        let node = fields.get("spec").or_else(|| self.required(fields.0, "spec"))?;
        let written = self.text(node)?;
        let path = self.folder.join(&written);
        let document = if written.contains("://") {
            Err("it is not fetched; save it as a file, and name that".into())
        } else if self.loader.definition.is_sealed {
            Err("there is no such file".into())
        } else {
            Document::open(&path)
        };
        let document = document.map_err(|why| self.error(&node.span, format!("cannot read {written}: {why}"))).ok()?;
        let operations = self.operations_in(&document, fields, node);
        let api = Api { declared_in: self.path.clone(), at, files: document.files(), operations };
        self.loader.definition.apis.push(api.clone());
        Some(api)
    }

    fn operations_in(&mut self, document: &Document, fields: Declaration<'_>, spec: &Node) -> Vec<Arc<Operation>> {
        let included = fields.include().map(|names| self.names(names));
        let is_wanted = |name: &str| included.as_ref().is_none_or(|all| all.iter().any(|(one, _)| is_named(one, name)));
        let listed =
            read::operations(document, &is_wanted, &|operation, place, name| is_fixed(fields, operation, place, name));
        let with_settings =
            self.map(fields.get("operations")).iter().map(|entry| (entry.name.to_string(), entry.span.clone()));
        for (name, span) in included.iter().flatten().cloned().chain(with_settings) {
            if !listed.iter().any(|operation| is_named(&name, &operation.name)) {
                self.unknown(&span, "operation", &name, listed.iter().map(|operation| operation.name.as_str()));
            }
        }
        if listed.is_empty() {
            self.warn(&spec.span, format!("{} has no operation under `paths`", shown(&document.path)));
        }
        let mut offered = Vec::new();
        for read::Listed { name, place, operation } in listed {
            match operation {
                Some(Ok(operation)) => offered.push(Arc::new(operation)),
                Some(Err(why)) => self.not_offered(spec, &name, &place, &why),
                None => {}
            }
        }
        offered
    }

    fn not_offered(&mut self, spec: &Node, name: &str, place: &str, why: &str) {
        let what = if name.is_empty() { place.into() } else { format!("`{name}` ({place})") };
        self.warn(&spec.span, format!("{what} is not offered: {why}"));
    }

    fn operation_tools(&mut self, api: &Api, fields: Declaration<'_>) -> Vec<Tool> {
        for entry in self.map(fields.get("operations")) {
            for Entry { name, span, .. } in self.map(Some(&entry.value)) {
                if !OWN_SETTINGS.contains(&&**name) {
                    self.unknown(span, "setting of an operation", name, OWN_SETTINGS.iter().copied());
                }
            }
        }
        let mentioned = self.mentions.len();
        let shared = self.connection(fields);
        let mut tools = Vec::new();
        let mut is_endpoint_reported = false;
        for operation in &api.operations {
            let own = with_own_settings(fields, &operation.name);
            let fields = own.as_ref().map_or(fields, Declaration);
            if fields.get("enabled").and_then(|flag| self.flag(flag)) == Some(false) {
                continue;
            }
            let (endpoint, settings) = if own.is_some() { self.connection(fields) } else { shared.clone() };
            let server = || Template::new(operation.server.as_ref()?, &Default::default()).ok();
            let Some(endpoint) = endpoint.or_else(server) else {
                if fields.get("endpoint").is_none() && !is_endpoint_reported {
                    is_endpoint_reported = true;
                    self.error_if_strict(
                        &fields.0.span,
                        "`endpoint` is missing, and the document has no whole URL under `servers`",
                    );
                }
                continue;
            };
            let http = Http { endpoint, settings, mapping: operation.clone() };
            let description = own.as_ref().and_then(|own| self.text(own.get("description")?));
            let (name, place) = (&operation.name, format!("{} {}", operation.method, operation.path));
            let schema = match compile(&operation.schema) {
                Ok(schema) => schema,
                Err(fault) => {
                    let spec = fields.get("spec").unwrap_or(fields.0);
                    self.not_offered(spec, name, &place, &format!("its schema cannot be compiled: {fault}"));
                    continue;
                }
            };
            let tool = Tool {
                description: description.unwrap_or(operation.description.clone()),
                parameters: Some(schema),
                ..self.http_tool(name, http, fields)
            };
            self.loader.needs.operations.push(format!("{name}: {place}, {}", json::to_text(&json!(tool.effect))));
            tools.push(tool);
        }
        // A setting for all operations may read an argument that only some of them have.
        self.mentions.truncate(mentioned);
        tools
    }

    fn connection(&mut self, fields: Declaration<'_>) -> (Option<Template>, Settings) {
        (fields.get("endpoint").and_then(|node| self.endpoint(node)), self.http_settings(fields))
    }
}

/// Whether the declaration sets this parameter of an operation itself.
fn is_fixed(fields: Declaration<'_>, operation: &str, place: Place, name: &str) -> bool {
    let own = with_own_settings(fields, operation);
    let fields = own.as_ref().map_or(fields, Declaration);
    match place {
        Place::Header => {
            let auth = fields.get("auth").and_then(|auth| auth.get("type")?.text()).unwrap_or_default();
            let of_auth = ["apikey", "api_key"].contains(&&*auth.to_lowercase()).then_some("x-api-key");
            let written = fields.get("headers").map(Node::entries).unwrap_or_default();
            written.iter().map(|entry| &*entry.name).chain(of_auth).any(|header| header.eq_ignore_ascii_case(name))
        }
        Place::Query => {
            let mut query = fields.get("endpoint").and_then(Node::text).unwrap_or_default().split(['?', '&']).skip(1);
            query.any(|parameter| parameter.split('=').next() == Some(name))
        }
        Place::Path | Place::Cookie => false,
    }
}

/// Documents have patterns of other dialects than JSON Schema's. The server still checks those.
fn compile(schema: &Data) -> Result<Schema, SchemaError> {
    fn drop_patterns(schema: &mut Value) {
        let Value::Object(keywords) = schema else { return };
        keywords.shift_remove("pattern");
        for inner in subschemas(keywords) {
            drop_patterns(inner);
        }
    }
    Schema::new(schema.clone()).or_else(|_| {
        let mut looser = Value::clone(schema);
        drop_patterns(&mut looser);
        Schema::new(looser)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::Documents;

    #[test]
    fn an_operations_headers_add_to_those_of_the_declaration_wherever_they_stand() {
        let fields = "{headers: {shared: a}, operations: {add: {headers: {own: b}}}}";
        for text in [fields.to_owned(), format!("config: {fields}")] {
            let declaration = Documents::new(&text).next().ok().flatten().unwrap();
            let merged = with_own_settings(Declaration(&declaration), "add").unwrap();
            assert_eq!(merged.get("headers").unwrap().as_written(), json!({"shared": "a", "own": "b"}), "{text}");
        }
    }
}
