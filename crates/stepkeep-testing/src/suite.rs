//! A test file, checked against what it tests.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_agent::{DeclaredNames, Host};
use stepkeep_core::{Data, did_you_mean};
use stepkeep_manifest::test::{Case, Check, Located, Mention, TestFile, Turn};
use stepkeep_manifest::{Diagnostic, Diagnostics};
use stepkeep_runtime::{Error, Kind, Program, RunRequest, with_attachments};

/// Every agent has these, once its window is full.
const RESULT_READERS: [&str; 2] = ["read_result", "read_earlier_result"];

/// What a test file tests.
pub struct Subject {
    pub program: Arc<dyn Program>,
    pub names: DeclaredNames,
}

pub struct Suite {
    pub test: TestFile,
    pub(crate) subject: Subject,
}

impl Suite {
    /// `load` is given the file that it tests, and any tools file. On an error, it returns every fault.
    pub fn load(
        path: &Path,
        host: &Arc<Host>,
        load: impl FnOnce(&Path, Option<&Path>) -> Result<Subject, Diagnostics>,
    ) -> Result<Self, Diagnostics> {
        let mut test = TestFile::read(path, host);
        let mut faults = std::mem::take(&mut test.diagnostics);
        let subject = match test.file.as_ref().map(|file| (file, load(&file.value, test.tools_file.as_deref()))) {
            Some((_, Ok(subject))) => Some(subject),
            Some((file, Err(diagnostics))) => {
                let placed = |fault: &Diagnostic| {
                    if fault.position().is_some() { fault.clone() } else { file.at.error(&fault.message) }
                };
                faults.extend(diagnostics.iter().filter(|fault| fault.is_error).map(placed));
                None
            }
            None => None,
        };
        if let Some(subject) = &subject {
            faults.extend(test.mentions.iter().filter_map(|mention| subject.check_mention(mention)));
            for case in &test.cases {
                faults.extend(subject.check_case(case));
            }
        }
        faults.sort();
        match subject {
            Some(subject) if faults.errors() == 0 => {
                Ok(Self { test: TestFile { diagnostics: faults, ..test }, subject })
            }
            _ => Err(faults),
        }
    }
}

impl Subject {
    pub(crate) fn input(&self, turn: &Turn) -> Result<Data, Error> {
        let input = match &turn.input.value {
            Value::String(text) if self.program.info().kind != Kind::Flow => json!({"message": text}),
            input => input.clone(),
        };
        let files = turn.attach.iter().map(|file| stepkeep_media::read(&file.value));
        with_attachments(Arc::new(input), files.collect::<Result<_, _>>()?)
    }

    fn check_mention(&self, mention: &Located<Mention>) -> Option<Diagnostic> {
        let DeclaredNames { steps, tools, servers, .. } = &self.names;
        let (what, name, known) = match &mention.value {
            // Only a run finds out which tools a server has, so these are checked after it.
            Mention::Tool(_) | Mention::ToolOrServer(_) if !servers.is_empty() => return None,
            Mention::Tool(name) if RESULT_READERS.contains(&name.as_str()) => return None,
            Mention::Tool(name) | Mention::ToolOrServer(name) => ("tool", name.as_str(), tools),
            Mention::Server(name) => ("MCP server", name.as_str(), servers),
            Mention::Step(place) => {
                let mut on_the_way = place.split('/').map(|step| step.split('[').next().unwrap_or(step));
                ("step", on_the_way.find(|step| !steps.contains(*step))?, steps)
            }
        };
        if known.contains(name) {
            return None;
        }
        let mut fault = mention.at.error(format!("`{}` has no {what} `{name}`", self.program.info().name));
        fault.help = Some(did_you_mean(name, known.iter().map(String::as_str)));
        Some(fault)
    }

    fn check_case(&self, case: &Case) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        for turn in &case.turns {
            let request =
                |input| RunRequest::new(self.program.clone(), Some(case.id.clone()), input, case.settings.clone());
            if let Err(error) = self.input(turn).and_then(request) {
                let at = match (&error, turn.attach.first()) {
                    (Error::Media(_), Some(file)) => &file.at,
                    (Error::Engine(_), _) => &case.at,
                    _ => &turn.input.at,
                };
                faults.push(at.error(error.to_string()));
            }
            for check in &turn.expect.checks {
                faults.extend(self.composite_tool_in(check, case).or_else(|| self.unknown_argument_in(check)));
            }
        }
        faults
    }

    fn composite_tool_in(&self, check: &Located<Check>, case: &Case) -> Option<Diagnostic> {
        let is_never_a_call =
            |tool: &&str| self.names.composite_tools.contains(*tool) && !case.tools.stand_ins.contains_key(*tool);
        let tool = tools_in(&check.value).into_iter().find(is_never_a_call)?;
        let mut fault = check.at.error(format!("`{tool}` is made of other calls, and only those are counted"));
        fault.help = Some("name those, name its steps under `visited`, or give it a stand-in".into());
        Some(fault)
    }

    /// With a slip in an argument's name, `not_called` would always hold.
    fn unknown_argument_in(&self, check: &Located<Check>) -> Option<Diagnostic> {
        let Check::NotCalled(call) = &check.value else { return None };
        let known = self.names.arguments.get(&call.tool)?;
        let name = call.args.as_ref()?.as_object()?.keys().find(|name| !known.contains(*name))?;
        let mut fault = check.at.error(format!("`{}` has no argument `{name}`", call.tool));
        fault.help = Some(did_you_mean(name, known.iter().map(String::as_str)));
        Some(fault)
    }
}

pub(crate) fn tools_in(check: &Check) -> Vec<&str> {
    match check {
        Check::Calls { calls, .. } => calls.iter().map(|call| call.tool.as_str()).collect(),
        Check::Called(call) | Check::NotCalled(call) => vec![&call.tool],
        _ => Vec::new(),
    }
}
