//! Reading a test file and its cases.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use stepkeep_agent::Host;
use stepkeep_core::Settings;

use super::fields::{MODES, TEST_FILE, TURN};
use super::{Case, Located, Mention, TestFile, ToolScript, Turn};
use crate::data::value_of;
use crate::definition::{absolute, shown};
use crate::load::Loader;
use crate::reader::Reader;
use crate::unit::lowercase_field;
use crate::yaml::{Documents, Node, Span};
use crate::{Definition, Diagnostic, Location};

const MAX_REPEAT: u64 = 10_000;

/// A text that is not valid YAML counts as one if a line begins with `kind: Test`.
pub fn is_test(text: &str) -> bool {
    match Documents::new(text).next() {
        Ok(document) => document.is_some_and(|document| lowercase_field(&document, "kind") == "test"),
        Err(_) => text.lines().any(|line| line.starts_with("kind: Test")),
    }
}

impl TestFile {
    pub fn read(path: &Path, host: &Arc<Host>) -> Self {
        let path = absolute(path);
        let mut test = Self {
            name: shown(&path),
            file: None,
            tools_file: None,
            models: Vec::new(),
            judge: None,
            cases: Vec::new(),
            mentions: Vec::new(),
            diagnostics: Default::default(),
        };
        let mut loader = Loader::new(Definition::default(), host);
        match loader.reader(&path) {
            Ok(file) => TestReader { file, test: &mut test }.read(),
            Err(error) => {
                test.diagnostics.extend([Diagnostic::error(format!("cannot read {}: {error}", shown(&path)))])
            }
        }
        test.diagnostics.extend(loader.diagnostics.0);
        test
    }
}

pub(super) struct TestReader<'a> {
    pub(super) file: Reader<'a>,
    test: &'a mut TestFile,
}

/// What `spec` gives every case.
struct Defaults {
    tools: ToolScript,
    repeat: u32,
    pass_rate: f64,
}

impl TestReader<'_> {
    fn read(mut self) {
        let Some(document) = self.file.document(|document| lowercase_field(document, "kind") == "test") else { return };
        for (field, wanted) in [("kind", "Test"), ("apiVersion", "stepkeep/v1")] {
            if lowercase_field(&document, field) != wanted.to_lowercase() {
                let span = &document.get(field).unwrap_or(&document).span;
                self.file.error(span, format!("a test file has `{field}: {wanted}`"));
                return;
            }
        }
        self.file.report_unknown_fields(&document, TEST_FILE);
        let Some(spec) = self.file.required(&document, "spec") else { return };

        let folder = self.file.folder.clone();
        if let Some(node) = self.file.required(spec, "file") {
            self.test.file = self.file.text(node).map(|file| self.located(&node.span, folder.join(file)));
        }
        self.test.tools_file =
            spec.get("tools_file").and_then(|node| self.file.text(node)).map(|file| folder.join(file));
        self.test.models = self.file.plain_names(spec.get("models"));
        self.test.judge = spec.get("judge").and_then(|node| self.file.text(node));

        let defaults = self.defaults(spec, &Defaults { tools: ToolScript::default(), repeat: 1, pass_rate: 1.0 });
        let cases = self.file.list(spec.get("cases"));
        if cases.is_empty() {
            self.file.error(&spec.get("cases").unwrap_or(spec).span, "this file has no `cases`, and so tests nothing");
        }
        let mut names = HashSet::new();
        for node in cases.iter().filter(|node| node.is_map() || node.is_null()) {
            let case = self.case(node, &defaults);
            if !names.insert(case.name.clone()) && !case.name.is_empty() {
                self.file.error(&case.at.1, "another case has this name");
            }
            self.test.cases.push(case);
        }
    }

    fn defaults(&mut self, node: &Node, outer: &Defaults) -> Defaults {
        let repeat = node.get("repeat").and_then(|node| match self.file.count(node, 1)? {
            count @ ..=MAX_REPEAT => Some(count as u32),
            _ => self.file.expected(node, &format!("at most {MAX_REPEAT}")),
        });
        Defaults {
            tools: self.tool_script(node, outer.tools.clone()),
            repeat: repeat.unwrap_or(outer.repeat),
            pass_rate: node.get("pass_rate").and_then(|node| self.fraction(node)).unwrap_or(outer.pass_rate),
        }
    }

    fn case(&mut self, node: &Node, defaults: &Defaults) -> Case {
        let name = self.file.required(node, "name");
        let Defaults { tools, repeat, pass_rate } = self.defaults(node, defaults);
        let mode = node.get("mode").and_then(|mode| self.file.choice(mode, MODES));
        let settings = Settings {
            mode: mode.and_then(|mode| serde_json::from_value(mode.into()).ok()).unwrap_or_default(),
            user: self.text(node, "user"),
            context: node.get("context").map(|context| Arc::new(value_of(context))),
            ..Settings::default()
        };
        let time = "a time such as 2030-01-31T09:00:00Z";
        Case {
            name: self.text(node, "name").unwrap_or_default(),
            at: self.location(&name.unwrap_or(node).span),
            id: self.text(node, "id").unwrap_or("test".into()),
            now: node.get("now").and_then(|now| self.file.parsed(now, time, |text| text.parse().ok())),
            settings,
            tools,
            turns: self.turns(node),
            repeat,
            pass_rate,
        }
    }

    fn turns(&mut self, case: &Node) -> Vec<Turn> {
        let Some(turns) = case.get("turns") else { return vec![self.turn(case)] };
        for stray in TURN.iter().filter_map(|field| case.entry(field.name)) {
            self.file.error(&stray.span, format!("with `turns`, `{}` belongs in one of them", stray.name));
        }
        let nodes = self.file.list(Some(turns));
        if nodes.is_empty() {
            self.file.error(&turns.span, "with no turns, this case tests nothing");
        }
        nodes.iter().map(|node| self.turn(node)).collect()
    }

    fn turn(&mut self, node: &Node) -> Turn {
        let input = match node.get("input") {
            Some(input) => self.located(&input.span, value_of(input)),
            None => self.located(&node.span, json!({})),
        };
        let attach = self.names(node.get("attach"));
        Turn {
            at: self.location(&node.span),
            input,
            attach: attach.iter().map(|(file, span)| self.located(span, self.file.folder.join(file))).collect(),
            replies: node.entry("model").map(|entry| {
                let replies = self.file.list(Some(&entry.value)).iter().filter_map(|reply| self.reply(reply)).collect();
                self.located(&entry.span, replies)
            }),
            moves: self.file.list(node.get("gates")).iter().filter_map(|node| self.next_move(node)).collect(),
            expect: self.expect(node),
        }
    }

    pub(super) fn text(&mut self, map: &Node, field: &str) -> Option<String> {
        map.get(field).and_then(|node| self.file.written(node)).map(String::from)
    }

    pub(super) fn names(&mut self, node: Option<&Node>) -> Vec<(String, Span)> {
        node.map(|node| self.file.names(node)).unwrap_or_default()
    }

    pub(super) fn fraction(&mut self, node: &Node) -> Option<f64> {
        let is_fraction = |fraction: &f64| *fraction > 0.0 && *fraction <= 1.0;
        self.file.parsed(node, "a number above 0, and at most 1", |text| text.parse().ok().filter(is_fraction))
    }

    /// The name in this field, which is checked once the tested file is known.
    pub(super) fn mentioned(&mut self, map: &Node, field: &str, kind: fn(String) -> Mention) -> Option<String> {
        let span = &map.get(field)?.span;
        let name = self.text(map, field)?;
        self.mention(span, kind(name.clone()));
        Some(name)
    }

    pub(super) fn mention(&mut self, span: &Span, mention: Mention) {
        let located = self.located(span, mention);
        self.test.mentions.push(located);
    }

    pub(super) fn located<T>(&self, span: &Span, value: T) -> Located<T> {
        Located { value, at: self.location(span) }
    }

    fn location(&self, span: &Span) -> Location {
        Location(self.file.source.clone(), span.clone())
    }
}
