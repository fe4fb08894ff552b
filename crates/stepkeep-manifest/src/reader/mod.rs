//! Reading one file's values. A fault is noted, and reading goes on without the value.

mod expressions;
mod unknown;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stepkeep_core::{Env, Secrets, did_you_mean, json, parse_duration};
use stepkeep_expr::{Path, Template, expand, variables};
use stepkeep_schema::Schema;

pub(crate) use self::expressions::Mention;
use crate::diagnostic::{Diagnostic, Source};
use crate::load::Loader;
use crate::yaml::{Entry, Kind, Node, Span};

pub(crate) struct Reader<'a> {
    pub(crate) loader: &'a mut Loader,
    pub(crate) source: Arc<Source>,
    pub(crate) path: PathBuf,
    pub(crate) folder: PathBuf,
    /// The name of the file's agent, flow or team.
    pub(crate) name: String,
    /// Stepkeep's own formats refuse what they do not know. OSSA is read as it is found.
    pub(crate) strict: bool,
    /// The paths that expressions read. They are checked later, once the steps, keys and schemas are known.
    pub(crate) mentions: Vec<Mention>,
    /// The tools that chains call, until all the tools beside those chains are known.
    pub(crate) chain_links: Vec<crate::tool::LinkUse>,
    /// The agent whose memories the tools being read will use. `None` in a tools file, where it is not known yet.
    pub(crate) memory_agent: Option<String>,
}

impl Reader<'_> {
    pub(crate) fn error(&mut self, span: &Span, message: impl Into<String>) -> &mut Diagnostic {
        self.note(true, span, message.into())
    }

    pub(crate) fn warn(&mut self, span: &Span, message: impl Into<String>) -> &mut Diagnostic {
        self.note(false, span, message.into())
    }

    /// An error in Stepkeep's own formats, and a warning in OSSA.
    pub(crate) fn error_if_strict(&mut self, span: &Span, message: impl Into<String>) -> &mut Diagnostic {
        self.note(self.strict, span, message.into())
    }

    /// For a field that other runtimes of OSSA write in forms of their own. There, an error in it is a warning, and
    /// the field is left out.
    pub(crate) fn leniently<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.loader.diagnostics.0.len();
        let mut value = read(self);
        if !self.strict {
            for fault in self.loader.diagnostics.0[before..].iter_mut().filter(|fault| fault.is_error) {
                value = None;
                fault.is_error = false;
                fault.message += ", so this setting has no effect";
            }
        }
        value
    }

    /// For a field that is not a template, where one would be used with its braces. A `{{ }}` that reads none of our
    /// names is allowed, since it may be meant for another program.
    pub(crate) fn refuse_template(&mut self, field: &str, node: &Node) {
        match &node.kind {
            Kind::Scalar { text, .. } if reads_run_data(text) => {
                let message = format!("`{field}` is the same for every run, so this template would not be filled");
                self.note(!self.loader.definition.is_of_run, &node.span, message)
                    .help("write the value out, or use a ${VARIABLE}");
            }
            Kind::Scalar { .. } => {}
            Kind::List(items) => {
                for item in items.iter() {
                    self.refuse_template(field, item);
                }
            }
            Kind::Map(entries) => {
                for entry in entries.iter() {
                    self.refuse_template(field, &entry.value);
                }
            }
        }
    }

    fn note(&mut self, is_error: bool, span: &Span, message: String) -> &mut Diagnostic {
        let all = &mut self.loader.diagnostics.0;
        all.push(Diagnostic { is_error, message, help: None, place: Some((self.source.clone(), span.clone())) });
        let last = all.len() - 1;
        &mut all[last]
    }

    pub(crate) fn expected<T>(&mut self, node: &Node, what: &str) -> Option<T> {
        let found = match node.text() {
            Some(text) if !node.is_null() => format!("`{}`", json::excerpt(text, 60)),
            _ => node.describe().into(),
        };
        self.error(&node.span, format!("expected {what}, found {found}"));
        None
    }

    /// Notes that there is no `what` of this name.
    pub(crate) fn unknown<'k>(
        &mut self,
        span: &Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) {
        // Looking for a hint for each of very many faults would take quadratic time, and only the first are shown.
        let hint = (self.loader.diagnostics.0.len() < 200).then(|| did_you_mean(name, known));
        self.error(span, format!("there is no {what} `{}`", json::excerpt(name, 80))).help = hint;
    }

    pub(crate) fn required<'n>(&mut self, map: &'n Node, name: &str) -> Option<&'n Node> {
        if map.get(name).is_none() {
            self.error(&map.span, format!("`{name}` is missing here"));
        }
        map.get(name)
    }

    /// With its variables as they are written.
    pub(crate) fn written<'n>(&mut self, node: &'n Node) -> Option<&'n str> {
        node.text().or_else(|| self.expected(node, "text"))
    }

    /// Notes the variables in this text that are not set and have no default.
    pub(crate) fn need_variables(&mut self, text: &str) {
        for (name, has_default) in variables(text) {
            if !has_default && self.loader.host.env.get(name).is_none() {
                self.loader.needs.unset.insert(name.into());
            }
        }
    }

    /// The variables in the value of a header or a setting of this name hold credentials.
    pub(crate) fn note_credentials(&mut self, name: &str, value: &str) {
        if Secrets::is_named_like_one(name) {
            self.loader.needs.credentials.extend(variables(value).map(|(name, _)| name.to_owned()));
        }
    }

    pub(crate) fn note_credentials_in_query(&mut self, url: &str) {
        for (name, value) in url.split(['?', '&']).skip(1).filter_map(|parameter| parameter.split_once('=')) {
            self.note_credentials(name, value);
        }
    }

    /// `None`, with no error, if a variable is not set: only a run needs that.
    fn filled(&mut self, node: &Node) -> Option<String> {
        let written = self.written(node)?;
        self.need_variables(written);
        expand(written, &self.loader.host.env).ok()
    }

    /// With its variables filled, or as it is written if one is not set.
    pub(crate) fn text(&mut self, node: &Node) -> Option<String> {
        self.filled(node).or_else(|| node.text().map(String::from))
    }

    pub(crate) fn parsed<T>(&mut self, node: &Node, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        if node.text().is_none() {
            return self.expected(node, what);
        }
        let text = self.filled(node)?;
        parse(text.trim()).or_else(|| self.expected(node, what))
    }

    pub(crate) fn number(&mut self, node: &Node) -> Option<f64> {
        self.parsed(node, "a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()))
    }

    /// A whole number, from `least` up.
    pub(crate) fn count(&mut self, node: &Node, least: u64) -> Option<u64> {
        self.parsed(node, &format!("a whole number of {least} or more"), |text| {
            text.replace('_', "")
                .parse()
                .ok()
                .filter(|count: &f64| count.fract() == 0.0 && *count >= least as f64)
                .map(|count| count as u64)
        })
    }

    /// A whole number from 1 up. One that is too large counts as the largest.
    pub(crate) fn nonzero_count(&mut self, node: &Node) -> Option<NonZeroU32> {
        NonZeroU32::new(self.count(node, 1)?.try_into().unwrap_or(u32::MAX))
    }

    pub(crate) fn flag(&mut self, node: &Node) -> Option<bool> {
        self.parsed(node, "true or false", as_flag)
    }

    pub(crate) fn duration(&mut self, node: &Node) -> Option<Duration> {
        self.parsed(node, "a duration such as 500ms, 30s, 5m, 2h or 3d", |text| parse_duration(text).ok())
    }

    /// Letter case does not matter.
    pub(crate) fn choice(&mut self, node: &Node, choices: &[&'static str]) -> Option<&'static str> {
        let find = |text: &str| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text));
        self.parsed(node, &format!("one of {}", choices.join(", ")), find)
    }

    pub(crate) fn list<'n>(&mut self, node: Option<&'n Node>) -> &'n [Node] {
        match node {
            Some(Node { kind: Kind::List(items), .. }) => items,
            other => other.and_then(|node| self.expected(node, "a list")).unwrap_or_default(),
        }
    }

    pub(crate) fn map<'n>(&mut self, node: Option<&'n Node>) -> &'n [Entry] {
        match node {
            Some(Node { kind: Kind::Map(entries), .. }) => entries,
            other => other.and_then(|node| self.expected(node, "a map")).unwrap_or_default(),
        }
    }

    /// One name or a list of them, each with its place.
    pub(crate) fn names(&mut self, node: &Node) -> Vec<(String, Span)> {
        node.one_or_many().iter().filter_map(|item| Some((self.text(item)?, item.span.clone()))).collect()
    }

    /// The same without their places, for a field that may be left out.
    pub(crate) fn plain_names(&mut self, node: Option<&Node>) -> Vec<String> {
        node.map(Node::one_or_many).unwrap_or_default().iter().filter_map(|item| self.text(item)).collect()
    }

    /// Refuses each of `fields` that the map has, unless it also has one of `needed`.
    pub(crate) fn only_with(&mut self, map: &Node, fields: &[&str], needed: &[&str]) {
        if needed.iter().all(|name| map.entry(name).is_none()) {
            for stray in fields.iter().filter_map(|field| map.entry(field)) {
                self.error(&stray.span, format!("`{}` has no effect without `{}`", stray.name, needed.join("` or `")));
            }
        }
    }

    /// The one of these fields that a map has.
    pub(crate) fn one_of<'n>(&mut self, map: &'n Node, names: &[&str], holder: &str) -> Option<&'n Entry> {
        let mut found = map.entries().iter().filter(|entry| names.contains(&&*entry.name));
        let first = found.next()?;
        for extra in found {
            self.error(&extra.span, format!("{holder} cannot have both `{}` and `{}`", first.name, extra.name));
        }
        Some(first)
    }

    /// As data: variables are filled, and `{{ }}` is text.
    pub(crate) fn json(&mut self, node: &Node) -> Value {
        match &node.kind {
            Kind::Scalar { .. } => node.unquoted().unwrap_or_else(|| self.text(node).into()),
            Kind::List(items) => items.iter().map(|item| self.json(item)).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.name.to_string(), self.json(&entry.value))).collect()
            }
        }
    }

    pub(crate) fn schema(&mut self, node: &Node) -> Option<Schema> {
        let schema = Schema::new(self.json(node));
        schema.map_err(|fault| self.error(&node.span, "this is not a valid JSON Schema").help(fault.to_string())).ok()
    }
}

pub(crate) fn as_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Whether filling it as a template would evaluate anything.
pub(crate) fn has_template_tags(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// Whether it is a template of ours, and not another program's.
pub(crate) fn reads_run_data(text: &str) -> bool {
    let is_ours = |path: &Path| ["run", "context", "secrets", "args", "input", "state"].contains(&path.root.as_str());
    Template::new(text, &Env::default()).is_ok_and(|template| template.paths().iter().any(is_ours))
}
