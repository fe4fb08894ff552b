//! Loading a file with all that it includes, from the disk or from a run's own copy.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use stepkeep_agent::{DeclaredNames, Host, Tool, Undos};
use stepkeep_core::{Data, Edition, MAX_CHILD_DEPTH, Start};
use stepkeep_engine::Flow;
use stepkeep_schema::SchemaError;

use crate::diagnostic::{Diagnostic, Diagnostics, Source};
use crate::fields::TOOLS_FILE;
use crate::needs::Needs;
use crate::reader::Reader;
use crate::text::{ReadError, read_text};
use crate::tool::Api;
use crate::unit::{Kind, Unit};
use crate::yaml::{Documents, Node};
use crate::{Concurrency, Trigger};

/// The files that a run began with, as they were written. Journals hold this: add to it, and
/// change nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definition {
    pub(crate) file: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tools: Option<PathBuf>,
    pub(crate) texts: BTreeMap<PathBuf, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) apis: Vec<Api>,
    #[serde(default = "Edition::first")]
    pub(crate) edition: Edition,
    /// There is no file but those in `texts`.
    #[serde(skip)]
    pub(crate) is_sealed: bool,
    /// A run has begun with it, so no newer rule may refuse it.
    #[serde(skip)]
    pub(crate) is_of_run: bool,
}

impl Definition {
    /// Nothing is read until it is loaded.
    pub fn of_file(file: &Path) -> Self {
        Self::default().with_file(file)
    }

    /// Loading it never touches the disk, whatever the texts include.
    pub fn of_texts(file: PathBuf, tools: Option<PathBuf>, texts: BTreeMap<PathBuf, String>) -> Self {
        Self { file, tools, texts, is_sealed: true, ..Self::default() }
    }

    /// `None` for a run of code.
    pub fn of_run(start: &Start) -> Option<Self> {
        Self::of_stored(&start.definition)
    }

    /// The reverse of [`Manifest::stored`].
    pub fn of_stored(stored: &serde_json::Value) -> Option<Self> {
        Some(Self { is_of_run: true, ..Self::deserialize(stored).ok()? })
    }

    /// The outermost file and the tools file, as the user would write them here.
    pub fn shown_paths(&self) -> (String, Option<String>) {
        (shown(&self.file), self.tools.as_deref().map(shown))
    }

    /// Every file that has been read for it.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.texts.keys().chain(self.apis.iter().flat_map(|api| &api.files)).map(PathBuf::as_path)
    }

    /// The same files, to be read as they now are.
    pub fn afresh(&self) -> Self {
        Self { file: self.file.clone(), tools: self.tools.clone(), ..Self::default() }
    }

    /// The same tools file, for a flow that is read afresh.
    pub fn with_file(mut self, file: &Path) -> Self {
        self.texts.retain(|path, _| Some(path) == self.tools.as_ref());
        self.apis.retain(|api| Some(&api.declared_in) == self.tools.as_ref());
        Self { file: absolute(file), is_of_run: false, edition: Edition::default(), ..self }
    }

    /// With `None`, it keeps the tools file that it has.
    pub fn with_tools(mut self, tools: Option<&Path>) -> Self {
        let Some(tools) = tools.map(absolute) else { return self };
        self.texts.remove(&tools);
        self.apis.retain(|api| api.declared_in != tools);
        Self { tools: Some(tools), ..self }
    }
}

/// With its folder resolved, so that `..` in an include means what it says.
pub(crate) fn absolute(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    file.parent()
        .zip(file.file_name())
        .and_then(|(folder, name)| Some(folder.canonicalize().ok()?.join(name)))
        .unwrap_or(file)
}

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
        let bound = tools.and_then(|tools| loader.bind(&tools));
        // An implementation counts where the flow declares it.
        loader.undos = Undos::default();
        let unit = loader.unit(&file).map_err(|error| loader.unreadable(&file, &error)).ok().flatten();
        for (name, _) in loader
            .bindings
            .iter()
            .filter(|(name, binding)| !binding.is_used && !loader.called.contains(*name) && unit.is_some())
        {
            let message = format!(
                "{} implements `{name}`, and no function tool has that name",
                bound.as_deref().unwrap_or("the program")
            );
            let help = "a tool of any other type is really called; to stand in for it, use `stepkeep test`";
            let help = loader.needs.names.tools.contains(name).then(|| help.into());
            loader.diagnostics.0.push(Diagnostic { is_error: false, message, help, place: None });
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
    /// The tools that are another's `undo`, `verify` or reminder, and so need no other use.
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
        let (source, folder) = (Arc::new(Source { name: shown(path), text }), path.parent().unwrap_or(path).into());
        Ok(Reader {
            loader: self,
            source,
            path: path.into(),
            folder,
            name: String::new(),
            strict: true,
            mentions: Vec::new(),
            links: Vec::new(),
            memory_owner: None,
        })
    }

    pub(crate) fn is_outermost(&self) -> bool {
        self.including.len() == 1
    }

    fn unreadable(&mut self, path: &Path, error: &ReadError) {
        let message = format!("cannot read {}: {error}", shown(path));
        self.diagnostics.0.push(Diagnostic::error(message));
    }

    /// Returns the file's name.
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
        unit.inspect(|unit| drop(self.loaded.insert(path.into(), unit.clone())))
    }
}

pub(crate) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).ok().filter(|inside| !inside.as_os_str().is_empty()).unwrap_or(path).display().to_string()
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
        let is_odd = !is_sealed && !texts.contains_key(&path) && path.metadata().is_ok_and(|found| !found.is_file());
        let unit = if is_odd { Err(std::io::Error::other("it is not a file").into()) } else { self.loader.unit(&path) };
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
                    if first.is_some() || !documents.next().is_ok_and(|next| next.is_none_or(|next| next.is_null())) {
                        self.warn(&document.span, "the file has several documents, and only this one is read");
                    }
                    return Some(document);
                }
                Ok(Some(document)) => drop(first.get_or_insert(document)),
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
