//! Loading a file with all that it includes, from the disk or from a run's own copy.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use stepkeep_agent::{DeclaredNames, Host, Tool, Undos};
use stepkeep_core::{Data, MAX_CHILD_DEPTH};
use stepkeep_engine::Flow;
use stepkeep_schema::SchemaError;

use crate::definition::{Definition, absolute, shown};
use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::fields::TOOLS_FILE;
use crate::needs::Needs;
use crate::reader::Reader;
use crate::text::{ReadError, read_text};
use crate::unit::{Kind, Unit};
use crate::yaml::{Documents, Node};
use crate::{Concurrency, Trigger};

/// A file that has loaded without an error.
pub struct Manifest {
    unit: Unit,
    pub(crate) host: Arc<Host>,
    pub(crate) needs: Needs,
    pub definition: Definition,
    stored: OnceLock<Data>,
    pub undos: Arc<Undos>,
    pub warnings: Diagnostics,
}

impl Manifest {
    /// On an error, returns every error and warning.
    pub fn load(definition: Definition, host: &Arc<Host>) -> Result<Self, Diagnostics> {
        Self::load_with_functions(definition, host, Vec::new())
    }

    /// The same, with implementations of function tools for this file alone.
    pub fn load_with_functions(
        definition: Definition,
        host: &Arc<Host>,
        functions: Vec<Tool>,
    ) -> Result<Self, Diagnostics> {
        let (file, tools) = (definition.file.clone(), definition.tools.clone());
        let mut loader = Loader::new(definition, host);

        loader.add_bindings(functions);
        let tools_file_name = tools.and_then(|tools| loader.bind(&tools));
        // An implementation's `undo` counts only once the flow declares that tool, so forget those of the tools file.
        loader.undos = Undos::default();
        let unit = loader.unit(&file).unwrap_or_else(|error| {
            loader.unreadable(&file, &error);
            None
        });
        if unit.is_some() {
            loader.warn_of_unused_bindings(tools_file_name.as_deref().unwrap_or("the program"));
        }
        let Loader { host, definition, mut diagnostics, needs, undos, .. } = loader;
        diagnostics.sort();
        match unit.filter(|_| diagnostics.errors() == 0) {
            Some(unit) => Ok(Self {
                unit,
                host,
                needs,
                definition,
                stored: OnceLock::new(),
                undos: Arc::new(undos),
                warnings: diagnostics,
            }),
            None => Err(diagnostics),
        }
    }

    pub fn flow(&self) -> Arc<dyn Flow> {
        self.unit.flow.clone()
    }

    /// Its definition, as a run keeps it.
    pub fn stored(&self) -> Data {
        self.stored.get_or_init(|| Arc::new(serde_json::json!(self.definition))).clone()
    }

    pub fn kind(&self) -> Kind {
        self.unit.kind
    }

    pub fn description(&self) -> &str {
        &self.unit.description
    }

    pub fn triggers(&self) -> &[Trigger] {
        &self.unit.triggers
    }

    pub fn concurrency(&self) -> Option<&Concurrency> {
        self.unit.concurrency.as_ref()
    }

    pub fn input_schema(&self) -> Option<&Data> {
        self.unit.input.as_ref().map(|schema| schema.source())
    }

    /// Whether it is one agent that answers in text.
    pub fn answers_in_text(&self) -> bool {
        self.unit.agent.as_ref().is_some_and(|agent| agent.output_schema.is_none())
    }

    /// The input with its schema's defaults filled in, if it then fits.
    pub fn accept(&self, input: Data) -> Result<Data, SchemaError> {
        self.unit.accept(input)
    }
}

/// Tools that a host program declares in the form of a file's `tools`.
pub struct DeclaredTools {
    pub tools: Vec<Tool>,
    /// Each with its name.
    pub credentials: Vec<(String, String)>,
    /// What this process would need in order to call them.
    pub missing_requirements: Vec<String>,
}

impl DeclaredTools {
    /// Paths in them start from the working folder.
    pub fn read(declarations: &serde_json::Value, host: &Arc<Host>) -> Result<Self, Diagnostics> {
        let path = absolute(Path::new("(tools)"));
        let texts = [(path.clone(), format!("{:#}", serde_json::json!({"tools": declarations})))].into();
        let mut loader = Loader::new(Definition { texts, ..Definition::default() }, host);
        let tools = loader.tools_file(&path).unwrap_or_default();
        let Loader { mut diagnostics, needs, .. } = loader;
        if diagnostics.errors() > 0 {
            diagnostics.sort();
            return Err(diagnostics);
        }
        Ok(Self {
            tools,
            credentials: needs.credentials(&host.env),
            missing_requirements: needs.missing_for_tools().into_iter().collect(),
        })
    }
}

/// An implementation from the host program or the `--tools` file.
pub(crate) struct Binding {
    pub(crate) tool: Tool,
    pub(crate) is_used: bool,
}

pub(crate) struct Loader {
    pub(crate) host: Arc<Host>,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) needs: Needs,
    pub(crate) undos: Undos,
    /// The tools that are another's `undo`, `verify` or reminder. Their bindings count as used.
    pub(crate) called: HashSet<String>,
    pub(crate) bindings: HashMap<String, Binding>,
    pub(crate) definition: Definition,
    /// The files that are being read, outermost first.
    including: Vec<PathBuf>,
    /// `None` for a file whose fault has been noted.
    loaded: HashMap<PathBuf, Option<Unit>>,
}

impl Loader {
    pub(crate) fn new(definition: Definition, host: &Arc<Host>) -> Self {
        let bindings =
            host.functions.iter().map(|tool| (tool.name.clone(), Binding { tool: tool.clone(), is_used: true }));
        Self {
            host: host.clone(),
            definition,
            diagnostics: Diagnostics::default(),
            needs: Needs::default(),
            called: HashSet::new(),
            undos: Undos::default(),
            bindings: bindings.collect(),
            including: Vec::new(),
            loaded: HashMap::new(),
        }
    }

    pub(crate) fn read(&self, path: &Path) -> Result<String, ReadError> {
        match self.definition.texts.get(path) {
            Some(text) => Ok(text.clone()),
            None if self.definition.is_sealed => Err(ReadError::Missing),
            None => read_text(File::open(path), None),
        }
    }

    pub(crate) fn reader(&mut self, path: &Path) -> Result<Reader<'_>, ReadError> {
        if path.to_str().is_none() {
            return Err(std::io::Error::other("its path is not UTF-8, so a journal cannot hold it; rename it").into());
        }
        let text = self.read(path)?;
        self.definition.texts.insert(path.into(), text.clone());
        let source = Arc::new(Source { name: shown(path), text });
        let folder = path.parent().unwrap_or(path).into();
        Ok(Reader {
            loader: self,
            source,
            path: path.into(),
            folder,
            name: String::new(),
            strict: true,
            mentions: Vec::new(),
            chain_links: Vec::new(),
            memory_agent: None,
        })
    }

    pub(crate) fn is_outermost(&self) -> bool {
        self.including.len() == 1
    }

    fn unreadable(&mut self, path: &Path, error: &ReadError) {
        let message = format!("cannot read {}: {error}", shown(path));
        self.diagnostics.0.push(Diagnostic::error(message));
    }

    /// Takes a tools file's tools as implementations of function tools, and returns the file's name.
    fn bind(&mut self, path: &Path) -> Option<String> {
        let tools = self.tools_file(path)?;
        // Only what the flow declares can be called.
        self.needs.names = DeclaredNames::default();
        self.add_bindings(tools);
        Some(shown(path))
    }

    fn add_bindings(&mut self, tools: Vec<Tool>) {
        self.bindings.extend(tools.into_iter().map(|tool| (tool.name.clone(), Binding { tool, is_used: false })));
    }

    /// `origin` names where the implementations come from.
    fn warn_of_unused_bindings(&mut self, origin: &str) {
        for (name, binding) in &self.bindings {
            if binding.is_used || self.called.contains(name) {
                continue;
            }
            let message = format!("{origin} implements `{name}`, and no function tool has that name");
            let help = "a tool of any other type is really called; to stand in for it, use `stepkeep test`";
            let help = self.needs.names.tools.contains(name).then(|| help.into());
            self.diagnostics.0.push(Diagnostic { is_error: false, message, help, place: None });
        }
    }

    fn tools_file(&mut self, path: &Path) -> Option<Vec<Tool>> {
        let mut reader = match self.reader(path) {
            Ok(reader) => reader,
            Err(error) => {
                self.unreadable(path, &error);
                return None;
            }
        };
        let document = reader.document(|_| true)?;
        reader.report_unknown_fields(&document, TOOLS_FILE);
        let declared = reader.required(&document, "tools");
        let declared = reader.list(declared);
        Some(reader.tools(declared, "", None))
    }

    fn unit(&mut self, path: &Path) -> Result<Option<Unit>, ReadError> {
        if let Some(unit) = self.loaded.get(path) {
            return Ok(unit.clone());
        }
        self.including.push(path.into());
        let unit =
            self.reader(path).map(|mut reader| reader.unit(&path.file_stem().unwrap_or_default().to_string_lossy()));
        self.including.pop();
        let unit = unit?;
        self.loaded.insert(path.into(), unit.clone());
        Ok(unit)
    }
}

impl Reader<'_> {
    /// Loads the file that `node` names.
    pub(crate) fn include(&mut self, node: &Node) -> Option<Unit> {
        let mut path = PathBuf::new();
        for component in self.folder.clone().join(self.text(node)?).components() {
            if component != Component::ParentDir || !path.pop() {
                path.push(component);
            }
        }
        let including = &self.loader.including;
        if let Some(at) = including.iter().position(|open| *open == path) {
            let cycle: Vec<_> = including[at..].iter().chain([&path]).map(|path| shown(path)).collect();
            self.error(&node.span, format!("{} includes itself", shown(&path))).help(cycle.join(" → "));
            return None;
        }
        if including.len() > MAX_CHILD_DEPTH {
            self.error(&node.span, format!("this passes the limit of {MAX_CHILD_DEPTH} nested child runs"));
            return None;
        }
        // Reading a pipe or a device could wait for ever.
        let Definition { texts, is_sealed, .. } = &self.loader.definition;
        let is_special_file =
            !is_sealed && !texts.contains_key(&path) && path.metadata().is_ok_and(|found| !found.is_file());
        let unit = if is_special_file {
            Err(std::io::Error::other("it is not a file").into())
        } else {
            self.loader.unit(&path)
        };
        unit.unwrap_or_else(|error| {
            self.error(&node.span, format!("cannot read {}: {error}", shown(&path)));
            None
        })
    }

    /// The first document that `fits`, or else the first of all.
    pub(crate) fn document(&mut self, fits: impl Fn(&Node) -> bool) -> Option<Node> {
        let source = self.source.clone();
        let (mut documents, mut first) = (Documents::new(&source.text), None);
        loop {
            match documents.next() {
                Ok(Some(document)) if document.is_null() => {}
                Ok(Some(document)) if fits(&document) && document.is_map() => {
                    let is_last = documents.next().is_ok_and(|next| next.is_none_or(|next| next.is_null()));
                    if first.is_some() || !is_last {
                        self.warn(&document.span, "the file has several documents, and only this one is read");
                    }
                    return Some(document);
                }
                Ok(Some(document)) => {
                    first.get_or_insert(document);
                }
                Ok(None) if first.as_ref().is_some_and(Node::is_map) => return first,
                Ok(None) => {
                    let found = first.as_ref().map_or("an empty file", Node::describe);
                    self.error(
                        &first.map(|node| node.span).unwrap_or_default(),
                        format!("expected a map of fields, found {found}"),
                    );
                    return None;
                }
                Err(fault) => {
                    self.error(&fault.span, fault.message);
                    return None;
                }
            }
        }
    }
}
