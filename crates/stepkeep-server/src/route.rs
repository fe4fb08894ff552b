//! A route, with all that the OpenAPI document says of it.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{self, MethodRouter};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use stepkeep_runtime::{Permission, Role};

use crate::problem::{PROBLEM_JSON, ProblemBody};
use crate::server::Server;

/// In place of a route's permission.
pub(crate) const OPEN: Option<Permission> = None;

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub(crate) struct Route {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    pub(crate) handler: MethodRouter<Arc<Server>>,
    /// With none, it needs no token.
    pub(crate) permission: Option<Permission>,
    /// It may stay open, so it counts against the limit on streams and not the one on requests.
    pub(crate) is_long: bool,
    summary: &'static str,
    query: Option<Describe>,
    headers: Vec<(&'static str, &'static str)>,
    body: Option<Describe>,
    /// Each with its status and its media type.
    answers: Vec<(u16, &'static str, Option<Describe>)>,
}

macro_rules! methods {
    ($($name:ident $method:ident)*) => {$(
        pub(crate) fn $name<T: 'static>(
            path: &'static str,
            permission: impl Into<Option<Permission>>,
            summary: &'static str,
            handler: impl Handler<T, Arc<Server>>,
        ) -> Self {
            Self::new(Method::$method, path, permission.into(), summary, routing::$name(handler))
        }
    )*};
}

impl Route {
    methods!(get GET post POST delete DELETE);

    fn new(
        method: Method,
        path: &'static str,
        permission: Option<Permission>,
        summary: &'static str,
        handler: MethodRouter<Arc<Server>>,
    ) -> Self {
        Self {
            method,
            path,
            handler,
            permission,
            is_long: false,
            summary,
            query: None,
            headers: Vec::new(),
            body: None,
            answers: Vec::new(),
        }
    }

    pub(crate) fn long(self) -> Self {
        Self { is_long: true, ..self }
    }

    pub(crate) fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub(crate) fn header(mut self, name: &'static str, description: &'static str) -> Self {
        self.headers.push((name, description));
        self
    }

    pub(crate) fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub(crate) fn answers<T: JsonSchema>(mut self, status: u16) -> Self {
        self.answers.push((status, "application/json", Some(SchemaGenerator::subschema_for::<T>)));
        self
    }

    pub(crate) fn answers_in(mut self, media_type: &'static str) -> Self {
        self.answers.push((200, media_type, None));
        self
    }

    fn operation(&self, types: &mut SchemaGenerator) -> Value {
        let text = json!({"type": "string"});
        let in_path = self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> =
            in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": text})).collect();
        let query = self.query.map(|describe| describe(types).to_value()).unwrap_or_default();
        for (name, schema) in query["properties"].as_object().into_iter().flatten() {
            let required = query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            parameters
                .push(json!({"name": name, "in": "query", "required": required, "schema": never_null(schema.clone())}));
        }
        parameters.extend(
            self.headers
                .iter()
                .map(|(name, about)| json!({"name": name, "in": "header", "description": about, "schema": text})),
        );
        let problem = json!({"description": "A problem", "content": {PROBLEM_JSON: {"schema": types.subschema_for::<ProblemBody>()}}});
        let mut responses = json!({"4XX": problem, "5XX": problem});
        for (status, media_type, describe) in &self.answers {
            let response = &mut responses[status.to_string()];
            response["description"] =
                axum::http::StatusCode::from_u16(*status).ok().and_then(|status| status.canonical_reason()).into();
            response["content"][media_type] = describe.map_or(json!({}), |describe| json!({"schema": describe(types)}));
        }
        let words = self.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "v1"].contains(word));
        let id = words.fold(self.method.as_str().to_lowercase(), |id, word| format!("{id}_{word}"));
        let mut operation =
            json!({"operationId": id, "summary": self.summary, "parameters": parameters, "responses": responses});
        if let Some(describe) = self.body {
            let schema = json!(describe(types));
            operation["requestBody"] =
                json!({"required": schema != true, "content": {"application/json": {"schema": schema}}});
        }
        match self.permission {
            Some(permission) => {
                operation["x-roles"] =
                    Role::ALL.into_iter().filter(|role| role.grants(permission)).map(Role::name).collect();
            }
            None => operation["security"] = json!([]),
        }
        operation
    }
}

/// A query parameter is left out, and has no way to be null.
fn never_null(mut schema: Value) -> Value {
    for keyword in ["type", "anyOf"] {
        if let Some(choices) = schema.get_mut(keyword).and_then(Value::as_array_mut) {
            choices.retain(|choice| *choice != "null" && choice["type"] != "null");
        }
    }
    schema
}

pub(crate) fn document(routes: &[Route]) -> Value {
    let mut types = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = Map::new();
    for route in routes {
        paths.entry(route.path).or_insert(json!({}))[route.method.as_str().to_lowercase()] =
            route.operation(&mut types);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Stepkeep", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": types.take_definitions(true), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}
