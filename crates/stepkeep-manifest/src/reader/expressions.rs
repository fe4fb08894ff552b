//! Reading templates and conditions, and checking the names in them.

use std::sync::Arc;

use serde_json::Value;
use stepkeep_core::{Env, closest, did_you_mean};
use stepkeep_expr::{Condition, ExprError, Path, Pattern, Template};

use super::Reader;
use crate::in_scope::SECRETS;
use crate::yaml::{Kind, Node, Span};

pub(crate) struct Mention {
    pub(crate) path: Path,
    pub(crate) span: Span,
}

impl Mention {
    pub(crate) fn is_of(&self, root: &str, keys: &[&str]) -> bool {
        self.path.root == root && self.path.keys == keys
    }
}

impl Reader<'_> {
    /// `scope` lists the names that it may read.
    pub(crate) fn template(&mut self, node: &Node, scope: &[&str]) -> Option<Template> {
        self.compile(node, scope, Template::new)
    }

    pub(crate) fn condition(&mut self, node: &Node, scope: &[&str]) -> Option<Condition> {
        self.compile(node, scope, |text, env| Condition::new(text, env).map(|condition| condition.0)).map(Condition)
    }

    pub(crate) fn pattern(&mut self, node: &Node, scope: &[&str]) -> Pattern {
        match &node.kind {
            Kind::Scalar { .. } => match node.unquoted() {
                Some(value) => Pattern::Literal(Arc::new(value)),
                None => self.template(node, scope).map(Pattern::Template).unwrap_or_default(),
            },
            Kind::List(items) => Pattern::List(items.iter().map(|item| self.pattern(item, scope)).collect()),
            Kind::Map(entries) => {
                let field = |entry: &crate::yaml::Entry| {
                    self.note_credentials(&entry.name, entry.value.text().unwrap_or_default());
                    (entry.name.to_string(), self.pattern(&entry.value, scope))
                };
                Pattern::Map(entries.iter().map(field).collect())
            }
        }
    }

    /// Headers, or variables for a command. They can also read `secrets`.
    pub(crate) fn templates(&mut self, node: Option<&Node>, scope: &[&str]) -> Vec<(String, Template)> {
        let scope = &[scope, SECRETS].concat();
        let entries = self.map(node).iter().filter_map(|entry| {
            self.note_credentials(&entry.name, entry.value.text().unwrap_or_default());
            Some((entry.name.to_string(), self.template(&entry.value, scope)?))
        });
        entries.collect()
    }

    pub(crate) fn compile(
        &mut self,
        node: &Node,
        scope: &[&str],
        compile: impl FnOnce(&str, &Env) -> Result<Template, ExprError>,
    ) -> Option<Template> {
        let text = self.written(node)?;
        self.need_variables(text);
        let compiled = compile(text, &self.loader.host.env);
        let mut template = compiled
            .map_err(|fault| self.error(&node.span, "this expression is not valid").help(fault.to_string()))
            .ok()?;
        // The first edition overlooked these names, and its runs must go on as they began.
        if !self.reads_newer_fields() {
            template = template.without_sliced_names();
        }
        for path in template.paths() {
            let span = self.narrow(&node.span, path);
            if scope.contains(&path.root.as_str()) {
                self.mentions.push(Mention { path: path.clone(), span });
            } else {
                let hint = match path.root.as_str() {
                    "item" | "index" => "it is in scope only for the action of a step with `for_each`".into(),
                    "output" => "it is in scope only in patches, `route` and `escalate`".into(),
                    "decisions" => "it is in scope only in patches and `route`".into(),
                    "secrets" => "only a tool's `endpoint`, `headers` and `env` can read it".into(),
                    "link" | "approver" => "it is in scope only in `on_gate` and `remind`, beside `link_for`".into(),
                    root => did_you_mean(root, scope.iter().copied()),
                };
                self.error(&span, format!("there is no name `{}` here", path.root)).help(hint);
            }
        }
        Some(template)
    }

    /// Where in a scalar a path is written, if it can be found.
    fn narrow(&self, span: &Span, path: &Path) -> Span {
        let written = path.keys.first().map_or(path.root.clone(), |key| format!("{}.{key}", path.root));
        let text = self.source.text.get(span.clone()).filter(|text| text.len() < 20_000).unwrap_or_default();
        let from = text.find("{{").into_iter().chain(text.find("{%")).min().unwrap_or(0);
        let is_whole = |at: &usize| !text[at + written.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let found = text[from..].match_indices(&written).map(|(at, _)| from + at).find(is_whole);
        found.map_or(span.clone(), |at| span.start + at..span.start + at + written.len())
    }

    /// Checks a key against the schema of what holds it. An open schema allows any, but not a near miss.
    pub(crate) fn check_key(&mut self, span: &Span, holder: &str, key: Option<&String>, schema: &Value) {
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut known: Vec<_> =
            schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        known.extend(required.filter(|name| schema["properties"].get(name).is_none()));
        let Some(key) = key.filter(|key| !known.contains(&key.as_str())) else { return };
        if schema["additionalProperties"] == false && schema["patternProperties"].is_null() {
            self.unknown(span, &format!("`{holder}` field"), key, known);
        } else if let Some(near) = closest(key, known) {
            self.warn(span, format!("the schema of `{holder}` has no `{key}`")).help(format!("did you mean `{near}`?"));
        }
    }
}
