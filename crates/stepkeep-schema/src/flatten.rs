//! The schema of an object, with no combinator at its root.

use serde_json::{Map, Value, json};

use crate::subschemas;
use crate::walk::list;

/// A `$ref` may lead in a circle.
const MAX_BRANCHES: usize = 200;

/// The keywords that are taken off the root.
const FOLDED: [&str; 10] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];

/// One object with the properties of all branches. It requires only what every value must have.
pub fn flatten(root: &Value) -> Value {
    if FOLDED.iter().all(|keyword| root.get(keyword).is_none()) {
        return root.clone();
    }
    let (mut properties, mut required) = (Map::new(), Vec::new());
    // Each with whether it always applies.
    let mut branches = vec![(root, true)];
    let mut at = 0;
    while at < branches.len().min(MAX_BRANCHES) {
        let (branch, always) = branches[at];
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            match properties.get_mut(name) {
                None => {
                    properties.insert(name.clone(), property.clone());
                }
                Some(known) if known == property => {}
                Some(known) => add_variant(known, property, if always { "allOf" } else { "anyOf" }),
            }
        }
        for name in list(&branch["required"]) {
            if always && !required.contains(name) {
                required.push(name.clone());
            }
        }
        let target = branch["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        branches.extend(target.into_iter().chain(list(&branch["allOf"])).map(|inner| (inner, always)));
        let choices = list(&branch["anyOf"]).iter().chain(list(&branch["oneOf"]));
        branches.extend(choices.chain(branch.get("then")).chain(branch.get("else")).map(|inner| (inner, false)));
        at += 1;
    }
    let mut flat = root.as_object().cloned().unwrap_or_default();
    flat.retain(|keyword, _| !FOLDED.contains(&keyword.as_str()));
    flat.extend([("properties".into(), properties.into()), ("required".into(), required.into())]);
    let mut flat = Value::from(flat);
    if redirect_references(&mut flat) {
        let mut folded: Value =
            FOLDED.iter().filter_map(|keyword| Some((*keyword, root.get(keyword)?.clone()))).collect();
        redirect_references(&mut folded);
        if flat.get("$defs").is_none_or(Value::is_object) {
            flat["$defs"]["folded"] = folded;
        }
    }
    flat
}

/// Makes references into the folded branches lead to a copy of those. Returns whether there were any.
fn redirect_references(schema: &mut Value) -> bool {
    let Value::Object(keywords) = schema else { return false };
    let mut found = false;
    if let Some(Value::String(target)) = keywords.get_mut("$ref")
        && let Some(path) = target.strip_prefix("#/")
        && FOLDED.contains(&path.split('/').next().unwrap_or_default())
    {
        *target = format!("#/$defs/folded/{path}");
        found = true;
    }
    for inner in subschemas(keywords) {
        found |= redirect_references(inner);
    }
    found
}

fn add_variant(known: &mut Value, variant: &Value, combinator: &str) {
    let is_only_that = known.as_object().is_some_and(|keywords| keywords.len() == 1);
    match known.get_mut(combinator) {
        Some(Value::Array(variants)) if is_only_that => variants.push(variant.clone()),
        _ => *known = json!({combinator: [known.take(), variant]}),
    }
}
