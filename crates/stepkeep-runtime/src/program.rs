//! Whatever can be run: a file, or an agent, a team or a flow that is written in code.

use std::collections::BTreeSet;
use std::sync::Arc;

use stepkeep_agent::{Agent, AgentFlow, DeclaredNames, Host, Undos};
use stepkeep_core::{Data, Secrets, Settings};
use stepkeep_engine::Flow;
use stepkeep_manifest::{Concurrency, Definition, Diagnostics, Kind, Manifest, Trigger, Webhook};
use stepkeep_schema::SchemaError;

use crate::Error;
use crate::code::CodeDefinition;

pub trait Program: Send + Sync {
    fn info(&self) -> &Info;

    /// What the engine runs, with this host's models and tools.
    fn flow(&self, host: &Arc<Host>) -> Arc<dyn Flow>;

    /// The input as a run stores it, with any defaults filled in.
    fn accept(&self, input: Data) -> Result<Data, SchemaError>;

    /// What a run stores to rebuild its flow from. Rust has none, and is found again by its name.
    fn definition(&self) -> Data {
        Data::default()
    }

    /// The credentials to keep out of its runs.
    fn secrets(&self, host: &Host) -> Secrets {
        host.secrets()
    }

    /// What this process would need in order to drive it, each with what to do about it.
    fn missing_requirements(&self, _settings: &Settings) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// The agents that it is known to have. A step in code can use others.
    fn agents(&self) -> Vec<&Agent> {
        Vec::new()
    }

    /// The undos of the tools that it is known to have. The host has those of the tools that a step in code may call.
    fn undos(&self) -> Arc<Undos> {
        if let Some(manifest) = self.manifest() {
            return manifest.undos.clone();
        }
        let mut undos = Undos::default();
        undos.add(self.agents().into_iter().flat_map(|agent| &agent.tools));
        Arc::new(undos)
    }

    /// Its steps, and the tools that it is known to have.
    fn names(&self, host: &Arc<Host>) -> DeclaredNames {
        let mut names = self.manifest().map(|manifest| manifest.names().clone()).unwrap_or_default();
        names.add_steps(&self.flow(host).graph());
        names.add_tools(self.agents().into_iter().flat_map(|agent| &agent.tools));
        names
    }

    /// The file that it was loaded from, if any.
    fn manifest(&self) -> Option<&Manifest> {
        None
    }
}

pub fn check_requirements(program: &dyn Program, settings: &Settings) -> Result<(), Error> {
    let missing = program.missing_requirements(settings);
    if missing.is_empty() { Ok(()) } else { Err(Error::MissingRequirements(missing.into_iter().collect())) }
}

/// What a program says of itself.
#[derive(Clone)]
pub struct Info {
    pub name: String,
    pub kind: Kind,
    pub description: String,
    pub input_schema: Option<Data>,
    pub triggers: Vec<Trigger>,
    pub concurrency: Option<Concurrency>,
    /// It is one agent, whose answer is text.
    pub answers_in_text: bool,
    pub warnings: Diagnostics,
}

impl Info {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            description: String::new(),
            input_schema: None,
            triggers: Vec::new(),
            concurrency: None,
            answers_in_text: false,
            warnings: Diagnostics::default(),
        }
    }

    pub fn webhooks(&self) -> impl Iterator<Item = &Arc<Webhook>> {
        self.triggers.iter().filter_map(|trigger| match trigger {
            Trigger::Webhook(webhook) => Some(webhook),
            _ => None,
        })
    }

    /// The id of the one run that `cause` may start.
    pub fn run_id_for(&self, cause: &str) -> String {
        let name: String =
            self.name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(60).collect();
        match name.trim_start_matches(['-', '_']) {
            "" => format!("run@{cause}"),
            name => format!("{name}@{cause}"),
        }
    }
}

pub struct FileProgram {
    info: Info,
    pub manifest: Manifest,
}

impl FileProgram {
    pub fn load(definition: Definition, host: &Arc<Host>) -> Result<Arc<Self>, Error> {
        Manifest::load(definition, host).map(Self::new).map_err(Error::File)
    }

    pub fn new(manifest: Manifest) -> Arc<Self> {
        let info = Info {
            name: manifest.flow().name().into(),
            kind: manifest.kind(),
            description: manifest.description().into(),
            input_schema: manifest.input_schema().cloned(),
            triggers: manifest.triggers().to_vec(),
            concurrency: manifest.concurrency().cloned(),
            answers_in_text: manifest.answers_in_text(),
            warnings: manifest.warnings.clone(),
        };
        Arc::new(Self { info, manifest })
    }
}

/// A file keeps the host that it was loaded with.
impl Program for FileProgram {
    fn info(&self) -> &Info {
        &self.info
    }

    fn flow(&self, _: &Arc<Host>) -> Arc<dyn Flow> {
        self.manifest.flow()
    }

    fn accept(&self, input: Data) -> Result<Data, SchemaError> {
        self.manifest.accept(input)
    }

    fn definition(&self) -> Data {
        self.manifest.stored()
    }

    fn secrets(&self, _: &Host) -> Secrets {
        self.manifest.secrets()
    }

    fn missing_requirements(&self, settings: &Settings) -> BTreeSet<String> {
        self.manifest.missing_requirements(settings)
    }

    fn agents(&self) -> Vec<&Agent> {
        self.manifest.agents().collect()
    }

    fn manifest(&self) -> Option<&Manifest> {
        Some(&self.manifest)
    }
}

type MakeFlow = dyn Fn(&Arc<Host>) -> Arc<dyn Flow> + Send + Sync;
type Accept = dyn Fn(Data) -> Result<Data, SchemaError> + Send + Sync;

pub struct CodeProgram {
    info: Info,
    make_flow: Box<MakeFlow>,
    accept: Box<Accept>,
    agents: Vec<Arc<Agent>>,
}

impl CodeProgram {
    /// It takes any input.
    pub fn new(info: Info, make_flow: impl Fn(&Arc<Host>) -> Arc<dyn Flow> + Send + Sync + 'static) -> Self {
        Self { info, make_flow: Box::new(make_flow), accept: Box::new(Ok), agents: Vec::new() }
    }

    pub fn of_agent(agent: Arc<Agent>) -> Self {
        let info = Info {
            description: agent.description.clone(),
            answers_in_text: agent.output_schema.is_none(),
            ..Info::new(&agent.name, Kind::Agent)
        };
        let agents = vec![agent.clone()];
        Self::new(info, move |host| Arc::new(AgentFlow::new(Agent::clone(&agent), host.clone()))).with_agents(agents)
    }

    pub(crate) fn with_agents(self, agents: Vec<Arc<Agent>>) -> Self {
        Self { agents, ..self }
    }

    pub fn accepting(self, accept: impl Fn(Data) -> Result<Data, SchemaError> + Send + Sync + 'static) -> Self {
        Self { accept: Box::new(accept), ..self }
    }
}

impl Program for CodeProgram {
    fn info(&self) -> &Info {
        &self.info
    }

    fn flow(&self, host: &Arc<Host>) -> Arc<dyn Flow> {
        (self.make_flow)(host)
    }

    fn accept(&self, input: Data) -> Result<Data, SchemaError> {
        (self.accept)(input)
    }

    fn agents(&self) -> Vec<&Agent> {
        self.agents.iter().map(|agent| &**agent).collect()
    }
}

/// The same program with one more trigger, if that can start it.
pub fn with_trigger(program: Arc<dyn Program>, trigger: Trigger) -> Result<Arc<dyn Program>, TriggerMismatch> {
    match &trigger {
        Trigger::Clock { input, .. } => {
            program.accept(input.clone())?;
        }
        Trigger::After { flow, .. } if *flow == program.info().name => return Err(TriggerMismatch::FollowsItself),
        Trigger::After { .. } | Trigger::Webhook(_) => {}
    }
    Ok(amended(program, |info| info.triggers.push(trigger)))
}

#[derive(Debug, thiserror::Error)]
pub enum TriggerMismatch {
    #[error("this trigger's input does not fit the flow: {0}")]
    Input(#[from] SchemaError),
    #[error("a flow that runs after itself would never stop; use `every`")]
    FollowsItself,
}

/// The same program, with a changed [`Info`].
pub fn amended(program: Arc<dyn Program>, change: impl FnOnce(&mut Info)) -> Arc<dyn Program> {
    let mut info = program.info().clone();
    change(&mut info);
    Arc::new(Amended { info, program, stored_as: None })
}

/// The same program, whose runs store this definition. Like a file, it is left alone by a process that cannot use the
/// models of its agents.
pub fn stored_as(program: Arc<dyn Program>, definition: &CodeDefinition, host: Arc<Host>) -> Arc<dyn Program> {
    let stored_as = Some((Arc::new(serde_json::json!(definition)), host));
    Arc::new(Amended { info: program.info().clone(), program, stored_as })
}

struct Amended {
    info: Info,
    program: Arc<dyn Program>,
    stored_as: Option<(Data, Arc<Host>)>,
}

impl Program for Amended {
    fn info(&self) -> &Info {
        &self.info
    }

    fn flow(&self, host: &Arc<Host>) -> Arc<dyn Flow> {
        self.program.flow(host)
    }

    fn accept(&self, input: Data) -> Result<Data, SchemaError> {
        self.program.accept(input)
    }

    fn definition(&self) -> Data {
        match &self.stored_as {
            Some((definition, _)) => definition.clone(),
            None => self.program.definition(),
        }
    }

    fn secrets(&self, host: &Host) -> Secrets {
        self.program.secrets(host)
    }

    fn missing_requirements(&self, settings: &Settings) -> BTreeSet<String> {
        let mut missing = self.program.missing_requirements(settings);
        if let Some((_, host)) = &self.stored_as
            && self.manifest().is_none()
        {
            let faults = self.agents().into_iter().map(|agent| host.models.check(&agent.models_for(settings).1));
            missing.extend(faults.filter_map(Result::err).map(|fault| fault.to_string()));
        }
        missing
    }

    fn agents(&self) -> Vec<&Agent> {
        self.program.agents()
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.program.manifest()
    }
}
