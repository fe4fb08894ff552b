//! Reading `expect`.

use serde_json::json;
use stepkeep_core::Status;

use super::fields::STATUSES;
use super::read::TestReader;
use super::{Check, Expect, ExpectedCall, Located, Matcher, Mention, Rubric, Subject};
use crate::data::value_of;
use crate::yaml::{Entry, Node};

const DEFAULT_MIN_SCORE: f64 = 0.7;

impl TestReader<'_> {
    pub(super) fn expect(&mut self, turn: &Node) -> Expect {
        let mut expect =
            Expect { status: self.located(&turn.span, Status::Completed), checks: Vec::new(), rubric: None };
        let Some(node) = turn.get("expect") else { return expect };
        self.file.only_with(node, &["any_order"], &["calls"]);
        self.file.only_with(node, &["min_score"], &["rubric"]);
        if let Some(given) = node.get("status")
            && let Some(status) = self.file.choice(given, STATUSES).and_then(Status::from_name)
        {
            expect.status = self.located(&given.span, status);
        }
        if let (Some(entry), Some(text)) = (node.entry("rubric"), self.text(node, "rubric")) {
            let min_score = node.get("min_score").and_then(|score| self.fraction(score)).unwrap_or(DEFAULT_MIN_SCORE);
            expect.rubric = Some(self.located(&entry.span, Rubric { text, min_score }));
        }
        for entry in node.entries() {
            // An empty list of all calls says that there is none.
            if entry.value.is_null() || (&*entry.name != "calls" && is_empty(&entry.value)) {
                self.checks_nothing(entry);
            } else {
                expect.checks.extend(self.checks(node, entry));
            }
        }
        expect
    }

    fn checks_nothing(&mut self, entry: &Entry) {
        self.file.error(&entry.span, format!("`{}` is empty, and so checks nothing", entry.name));
    }

    fn checks(&mut self, expect: &Node, entry: &Entry) -> Vec<Located<Check>> {
        let node = &entry.value;
        let check = match &*entry.name {
            "output" => return self.matchers(Subject::Output, node),
            "state" => return self.matchers(Subject::State, node),
            "error" => return self.matchers(Subject::Error, node),
            "called" => return self.each_call(node, Check::Called),
            "not_called" => return self.each_call(node, Check::NotCalled),
            "visited" => return self.each_step(node, Check::Visited),
            "not_visited" => return self.each_step(node, Check::NotVisited),
            "calls" => Some(Check::Calls {
                calls: self.file.list(Some(node)).iter().filter_map(|call| self.expected_call(call)).collect(),
                any_order: expect.get("any_order").and_then(|flag| self.file.flag(flag)).unwrap_or(false),
            }),
            "max_model_calls" => self.file.count(node, 0).map(Check::MaxModelCalls),
            "max_cost_usd" => self.file.number(node).map(Check::MaxCostUsd),
            _ => None,
        };
        Vec::from_iter(check.map(|check| self.located(&entry.span, check)))
    }

    fn matchers(&mut self, subject: Subject, node: &Node) -> Vec<Located<Check>> {
        let mut checks = Vec::new();
        for entry in node.entries() {
            if &*entry.name != "equals" && is_empty(&entry.value) {
                self.checks_nothing(entry);
            }
            let matcher = match &*entry.name {
                "equals" => Some(Matcher::Equals(value_of(&entry.value))),
                "contains" => Some(Matcher::Contains(value_of(&entry.value))),
                "excludes" => Some(Matcher::Excludes(value_of(&entry.value))),
                "schema" => self.file.schema(&entry.value).map(Matcher::Fits),
                _ => None,
            };
            checks.extend(matcher.map(|matcher| self.located(&entry.span, Check::Value(subject, matcher))));
        }
        checks
    }

    fn each_call(&mut self, list: &Node, check: fn(ExpectedCall) -> Check) -> Vec<Located<Check>> {
        let mut checks = Vec::new();
        for node in self.file.list(Some(list)) {
            checks.extend(self.expected_call(node).map(|call| self.located(&node.span, check(call))));
        }
        checks
    }

    fn each_step(&mut self, names: &Node, check: fn(String) -> Check) -> Vec<Located<Check>> {
        let mut checks = Vec::new();
        for (step, span) in self.file.names(names) {
            self.mention(&span, Mention::Step(step.clone()));
            checks.push(self.located(&span, check(step)));
        }
        checks
    }

    fn expected_call(&mut self, node: &Node) -> Option<ExpectedCall> {
        if let Some(tool) = node.text() {
            self.mention(&node.span, Mention::Tool(tool.into()));
            return Some(ExpectedCall { tool: tool.into(), args: None });
        }
        self.file.required(node, "tool")?;
        Some(ExpectedCall { tool: self.mentioned(node, "tool", Mention::Tool)?, args: node.get("args").map(value_of) })
    }
}

fn is_empty(node: &Node) -> bool {
    [json!(""), json!([]), json!({})].contains(&value_of(node))
}
