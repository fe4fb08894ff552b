//! JSON Schemas as the TypeScript-like types that gpt-oss was trained on.
//!
//! The reference renderer turns `$ref` and `anyOf` into `any`. This one keeps what they say.

use std::cell::Cell;

use serde_json::Value;

use crate::ToolSpec;
use crate::wire::{items, text};

/// How many references one schema may follow. It also ends those that are recursive.
const MAX_REFERENCES: usize = 24;

pub(super) fn function(tool: &ToolSpec) -> String {
    let (schema, described) = (&*tool.parameters, comment(&tool.description, ""));
    let takes_none =
        schema["properties"].as_object().is_none_or(|properties| properties.is_empty()) && schema["$ref"].is_null();
    if takes_none {
        return format!("{described}type {} = () => any;\n\n", tool.name);
    }
    let writer = Writer { root: schema, references: Cell::new(0) };
    format!(
        "{described}type {} = (_: {}{}) => any;\n\n",
        tool.name,
        comment(text(&schema["description"]), ""),
        writer.kind(schema, "")
    )
}

struct Writer<'a> {
    root: &'a Value,
    references: Cell<usize>,
}

impl Writer<'_> {
    fn kind(&self, schema: &Value, indent: &str) -> String {
        let union = |kinds: Vec<String>| kinds.join(" | ");
        if let Some(pointer) = text(&schema["$ref"]).strip_prefix('#') {
            self.references.set(self.references.get() + 1);
            let target =
                self.root.pointer(pointer).filter(|_| self.references.get() <= MAX_REFERENCES && indent.len() < 40);
            return target.map_or("any".into(), |target| self.kind(target, indent));
        }
        let literals = schema.get("const").map_or(items(&schema["enum"]), std::slice::from_ref);
        let variants = [&schema["anyOf"], &schema["oneOf"]].into_iter().flat_map(items);
        let kinds: Vec<_> = variants.map(|variant| self.kind(variant, indent)).collect();
        if !literals.is_empty() {
            return union(literals.iter().map(Value::to_string).collect());
        }
        if !kinds.is_empty() {
            return union(kinds);
        }
        let names = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        union(names.iter().map(|name| self.named(text(name), schema, indent)).collect())
    }

    fn named(&self, name: &str, schema: &Value, indent: &str) -> String {
        match name {
            "string" | "number" | "boolean" | "null" => name.into(),
            "integer" => "number".into(),
            "array" => match schema.get("items").map(|item| self.kind(item, indent)) {
                Some(item) if item.contains(" | ") && !item.starts_with('{') => format!("({item})[]"),
                Some(item) => format!("{item}[]"),
                None => "Array<any>".into(),
            },
            _ if name == "object" || schema["properties"].is_object() => {
                let is_required = |name: &String| items(&schema["required"]).iter().any(|required| required == name);
                let properties = schema["properties"].as_object().into_iter().flatten();
                let lines = properties.map(|(name, property)| {
                    self.property(&format!("{name}{}", if is_required(name) { "" } else { "?" }), property, indent)
                });
                format!("{{\n{}{indent}}}", lines.collect::<String>())
            }
            _ => "any".into(),
        }
    }

    fn property(&self, name: &str, schema: &Value, indent: &str) -> String {
        let mut lines =
            schema["title"].as_str().map(|title| format!("{}{indent}//\n", comment(title, indent))).unwrap_or_default();
        lines += &comment(text(&schema["description"]), indent);
        if !items(&schema["examples"]).is_empty() {
            lines += &comment("Examples:", indent);
            lines.extend(items(&schema["examples"]).iter().map(|example| comment(&format!("- {example}"), indent)));
        }
        let (inner, variants) = (format!("{indent}    "), items(&schema["oneOf"]));
        if variants.is_empty() {
            let null = if schema["nullable"] == true { " | null" } else { "" };
            let default = default(schema).map(|default| format!(" // {default}")).unwrap_or_default();
            return format!("{lines}{indent}{name}: {}{null},{default}\n", self.kind(schema, &inner));
        }
        lines += &format!("{}{indent}{name}:\n", comment(&default(schema).unwrap_or_default(), indent));
        for variant in variants {
            let notes: Vec<_> = variant["description"]
                .as_str()
                .map(|text| text.replace('\n', " "))
                .into_iter()
                .chain(default(variant))
                .collect();
            let notes = if notes.is_empty() { String::new() } else { format!(" // {}", notes.join(" ")) };
            lines += &format!("{indent} | {}{notes}\n", self.kind(variant, &format!("{indent}   ")));
        }
        format!("{lines}{indent},\n")
    }
}

fn default(schema: &Value) -> Option<String> {
    Some(match schema.get("default")? {
        Value::String(choice) if schema["enum"].is_array() => format!("default: {choice}"),
        value => format!("default: {value}"),
    })
}

fn comment(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("{indent}// {line}\n")).collect()
}
