//! How one definition differs from another, in words.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use serde_json::Value;

use crate::Definition;
use crate::definition::shown;
use crate::text::read_text;
use crate::yaml::Documents;

/// The fields whose parts have names, with what one part is called.
const NAMED: [(&str, &str); 4] = [("steps", "step"), ("tools", "tool"), ("agents", "agent"), ("roles", "role")];

impl Definition {
    /// The first of its files whose text on the disk differs from its copy. A file that cannot be read is skipped.
    pub fn changed_file(&self) -> Option<String> {
        let has_changed =
            |path: &Path, text: &str| path.is_file() && read_text(File::open(path), None).is_ok_and(|now| now != text);
        self.texts.iter().find(|(path, text)| has_changed(path, text)).map(|(path, _)| shown(path))
    }

    /// Whether the texts of the files differ. Their paths do not count.
    pub fn differs_from(&self, old: &Self) -> bool {
        self.texts.values().collect::<BTreeSet<_>>() != old.texts.values().collect()
    }

    /// Steps that were added or removed are left out, since what that means depends on the run.
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for (path, text) in &self.texts {
            let before = old.texts.get(if *path == self.file { &old.file } else { path });
            if let Some(before) = before.filter(|before| *before != text) {
                let parts = changed_parts(&spec(before), &spec(text));
                changes.extend(parts.iter().map(|part| format!("{part} in {} has changed", shown(path))));
            }
        }
        changes
    }
}

fn spec(text: &str) -> Value {
    let Ok(Some(document)) = Documents::new(text).next() else { return Value::Null };
    document.get("spec").unwrap_or(&document).as_written()
}

fn changed_parts(old: &Value, new: &Value) -> Vec<String> {
    let gone = parts(old).into_iter().filter(|(field, _)| new.get(field).is_none());
    let mut changed = Vec::new();
    for (field, _) in parts(new).into_iter().chain(gone).filter(|(field, _)| old[field] != new[field]) {
        let Some((_, noun)) = NAMED.iter().find(|(named, _)| *named == field) else {
            changed.push(format!("`{field}`"));
            continue;
        };
        let before = parts(&old[field]);
        for (name, part) in parts(&new[field]) {
            if before.iter().any(|(old_name, old_part)| *old_name == name && *old_part != part) {
                changed.push(format!("{noun} `{name}`"));
            }
        }
    }
    changed
}

/// The entries of a map, or the items of a list that have a `name`.
fn parts(value: &Value) -> Vec<(&str, &Value)> {
    match value {
        Value::Object(entries) => entries.iter().map(|(name, part)| (name.as_str(), part)).collect(),
        Value::Array(items) => items.iter().filter_map(|item| Some((item["name"].as_str()?, item))).collect(),
        _ => Vec::new(),
    }
}
