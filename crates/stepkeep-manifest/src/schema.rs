//! A JSON Schema for editors.

use serde_json::{Value, json};

use crate::fields::{AGENT_FILE, Expression, FLOW_FILE, Field, Shape, TEAM_FILE, TOOLS_FILE, Table};
use crate::test::TEST_FILE;

pub fn schema() -> Value {
    let when_kind = |kind: &str, then: Value| json!({"if": {"required": ["kind"], "properties": {"kind": {"const": kind}}}, "then": then});
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Stepkeep flow, team, agent manifest, test or tools file",
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "examples": ["stepkeep/v1", "ossa/v0.4"]},
            "kind": {"enum": ["Flow", "Team", "Agent", "Test"]},
        },
        "allOf": [
            when_kind("Flow", object(FLOW_FILE, true)),
            when_kind("Team", object(TEAM_FILE, true)),
            when_kind("Test", object(TEST_FILE, true)),
            // OSSA has many more fields than have an effect here.
            when_kind("Agent", object(AGENT_FILE, false)),
            {"if": {"required": ["tools"], "not": {"required": ["kind"]}}, "then": object(TOOLS_FILE, true)},
        ],
    })
}

fn object(table: Table, closed: bool) -> Value {
    let properties = table.iter().map(|field| {
        let mut schema = of(field.shape, closed);
        if !field.doc.is_empty() {
            schema["description"] = description(field).into();
        }
        (field.name, schema)
    });
    // A step with no fields is written as its name alone.
    json!({"type": ["object", "null"], "properties": properties.collect::<Value>(), "patternProperties": {"^x-": {}}, "additionalProperties": !closed})
}

fn description(field: &Field) -> String {
    let (kind, names) = match field.expression {
        None => return field.doc.into(),
        Some(Expression::Template(names)) => ("template", names),
        Some(Expression::Condition(names)) => ("condition", names),
    };
    format!("{}\nA {kind}, which sees `{}`.", field.doc, names.concat().join("`, `"))
}

fn of(shape: Shape, closed: bool) -> Value {
    let or_variable = |schema: Value| json!({"anyOf": [schema, {"type": "string", "pattern": "\\$\\{"}]});
    match shape {
        Shape::Any | Shape::Note => json!({}),
        Shape::Text => json!({"type": ["string", "number", "boolean"]}),
        Shape::Number => json!({"type": ["number", "string"], "pattern": "^[-+0-9._eE]+$|\\$\\{"}),
        Shape::Flag => or_variable(json!({"type": "boolean"})),
        Shape::Duration => json!({"type": ["string", "number"], "examples": ["30s", "5m", "2h", "3d"]}),
        Shape::Names => json!({"type": ["string", "array"], "items": {"type": "string"}}),
        Shape::Schema => json!({"type": ["object", "boolean"]}),
        Shape::Choice(choices) => or_variable(json!({"enum": choices})),
        Shape::Object(table) => object(table, closed),
        Shape::ListOf(item) => json!({"type": "array", "items": of(*item, closed)}),
        Shape::MapOf(item) => json!({"type": "object", "additionalProperties": of(*item, closed)}),
        Shape::Either(shapes) => json!({"anyOf": shapes.iter().map(|shape| of(*shape, closed)).collect::<Value>()}),
    }
}
