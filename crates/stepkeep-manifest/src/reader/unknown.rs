//! Finding the fields that nothing reads.

use stepkeep_core::closest;

use super::Reader;
use crate::fields::{Shape, Table};
use crate::yaml::{Entry, Kind, Node};

/// A field with one of these in its path promises a protection.
const PROTECTIONS: &[&str] = &[
    "safety",
    "security",
    "sandbox",
    "hitl",
    "human",
    "approv",
    "guardrail",
    "pii",
    "permission",
    "governance",
    "polic",
    "autonomy",
    "encrypt",
    "cost",
    "budget",
    "limit",
    "constraints",
    "confirm",
    "consent",
    "allowed",
    "prohibit",
    "forbid",
    "restrict",
    "dry_run",
    "access",
    "auth",
    "timeout",
];

/// A field that nothing reads, with the table that it is missing from.
struct Stray<'n> {
    path: String,
    entry: &'n Entry,
    table: Table,
}

impl Reader<'_> {
    pub(crate) fn report_unknown_fields(&mut self, document: &Node, table: Table) {
        let (mut strays, mut ignored) = (Vec::new(), Vec::new());
        self.walk(document, Shape::Object(table), "", &mut strays);
        for Stray { path, entry, table } in strays {
            let known = table.iter().map(|field| field.name);
            if self.strict {
                self.unknown(&entry.span, "field", &entry.name, known);
                continue;
            }
            let help = closest(&entry.name, known).map(|near| format!("did you mean `{near}`?"));
            if PROTECTIONS.iter().any(|word| path.to_lowercase().contains(word)) {
                self.warn(&entry.span, format!("`{path}` promises a protection that Stepkeep does not give")).help =
                    help;
            } else if help.is_some() {
                self.warn(&entry.span, format!("`{path}` has no effect")).help = help;
            } else {
                ignored.push((path, &entry.span));
            }
        }
        if let Some((_, span)) = ignored.first() {
            let mut seen = std::collections::HashSet::new();
            let paths: Vec<_> =
                ignored.iter().map(|(path, _)| path.as_str()).filter(|path| seen.insert(*path)).collect();
            self.warn(span, format!("these fields have no effect here: {}", paths.join(", ")));
        }
    }

    fn walk<'n>(&mut self, node: &'n Node, shape: Shape, path: &str, strays: &mut Vec<Stray<'n>>) {
        match (shape, &node.kind) {
            (Shape::Object(table), Kind::Map(entries)) => {
                // `x-` fields are the usual place for anchors.
                for entry in entries.iter().filter(|entry| !entry.name.starts_with("x-")) {
                    let path = if matches!(path, "" | "spec") {
                        entry.name.to_string()
                    } else {
                        format!("{path}.{}", entry.name)
                    };
                    match table.iter().find(|field| field.name == &*entry.name) {
                        Some(field) if field.name == "config" => self.walk(&entry.value, shape, &path, strays),
                        Some(field) => self.walk(&entry.value, field.shape, &path, strays),
                        None if path == "security" && !self.strict && entry.value.is_map() => {
                            self.walk(&entry.value, Shape::Object(&[]), &path, strays);
                        }
                        None => strays.push(Stray { path, entry, table }),
                    }
                }
            }
            (Shape::Object(_), _) if !node.is_null() => {
                self.error_if_strict(&node.span, format!("expected a map for `{path}`, found {}", node.describe()));
            }
            (Shape::ListOf(item), Kind::List(items)) => {
                for node in items.iter() {
                    self.walk(node, *item, path, strays);
                }
            }
            (Shape::MapOf(item), Kind::Map(entries)) => {
                for entry in entries.iter() {
                    self.walk(&entry.value, *item, &format!("{path}.{}", entry.name), strays);
                }
            }
            (Shape::Either(shapes), _) => {
                // The shape that knows most of the node's fields is the one meant. Of equals, it is the first.
                let fit = |shape: &&Shape| match (shape, &node.kind) {
                    (Shape::Object(table), Kind::Map(_)) => {
                        Some(table.iter().filter(|field| node.entry(field.name).is_some()).count())
                    }
                    (Shape::ListOf(_), Kind::List(_)) => Some(0),
                    _ => None,
                };
                if let Some(shape) = shapes.iter().rev().filter(|shape| fit(shape).is_some()).max_by_key(fit) {
                    self.walk(node, *shape, path, strays);
                }
            }
            _ => {}
        }
    }
}
