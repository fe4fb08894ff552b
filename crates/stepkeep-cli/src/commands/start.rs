//! `run`, `fork` and `resume`.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Data, Settings, Start, Status};
use stepkeep_engine::{Engine, NewRun, Started, fork_of};
use stepkeep_manifest::{Definition, Manifest};
use stepkeep_store::StoreError;

use crate::args::{Fork, Run, StartOptions};
use crate::drive::{Reason, drive};
use crate::error::{Error, Exit};
use crate::project::{Project, definition_of, json_argument};
use crate::terminal::{self, conclude, conclude_detached};

pub(crate) async fn run(project: &Project, args: Run) -> Result<Exit, Error> {
    let input = match (args.input, args.message) {
        (Some(input), _) => json_argument("--input", &input)?,
        (None, Some(message)) => Arc::new(json!({"message": message})),
        (None, None) => Arc::new(json!({})),
    };
    let asked = Settings { user: args.user, topic: args.topic, ..Settings::default() };
    let (manifest, new) = prepare(project, Definition::of_file(&args.file), input, asked, &args.options)?;
    start(project, &manifest, new).await
}

pub(crate) async fn fork(project: &Project, args: Fork) -> Result<Exit, Error> {
    let engine = project.engine()?;
    let original = engine.start_of(&args.original).await?;
    let definition = args.file.iter().fold(definition_of(&original)?, |definition, file| definition.with_file(file));
    let (manifest, mut new) =
        prepare(project, definition, original.input.clone(), original.settings.clone(), &args.options)?;
    new.past = Some(fork_of(engine.records(&args.original).await?, &*manifest.flow(), args.from)?);
    drop(engine);
    start(project, &manifest, new).await
}

pub(crate) async fn resume(project: &Project, id: &str) -> Result<Exit, Error> {
    resume_on(project, &project.engine()?, id).await
}

async fn resume_on(project: &Project, engine: &Engine, id: &str) -> Result<Exit, Error> {
    if engine.store().summary(id).await?.status.has_ended()
        && let report = engine.report(id).await?
        && report.status.has_ended()
        && !report.can_revive
    {
        return conclude(project, &report, None);
    }
    let manifest = manifest_of(project, &*engine.start_of(id).await?)?;
    drive(project, engine, id, &manifest, Reason::Resume, None).await
}

/// The run's own copy of its files, if this process has all that they need.
pub(crate) fn manifest_of(project: &Project, start: &Start) -> Result<Manifest, Error> {
    let manifest = project.load(definition_of(start)?)?;
    refuse_lacks(&manifest, &start.settings).map(|()| manifest)
}

pub(super) fn refuse_lacks(manifest: &Manifest, settings: &Settings) -> Result<(), Error> {
    let lacks = manifest.missing_requirements(settings);
    if lacks.is_empty() { Ok(()) } else { Err(Error::Lacks(lacks.into_iter().collect())) }
}

/// `inherited` holds what `options` leave open.
fn prepare(
    project: &Project,
    definition: Definition,
    input: Data,
    inherited: Settings,
    options: &StartOptions,
) -> Result<(Manifest, NewRun), Error> {
    let manifest = project.load(definition.with_tools(options.run.tools.as_deref()))?;
    terminal::diagnose(&manifest.warnings);
    let input = manifest
        .accept(input)
        .map_err(|fault| Error::Input(format!("the input does not fit the flow's schema: {fault}")))?;
    let settings = project.settings(&options.run, inherited);
    let definition = manifest.stored();
    Ok((
        manifest,
        NewRun { settings, definition, for_workers: options.detach, ..NewRun::new(options.id.clone(), input)? },
    ))
}

async fn queue(project: &Project, manifest: &Manifest, new: NewRun) -> Result<Exit, Error> {
    let (id, engine) = (new.id.clone(), project.engine_for_new_run()?);
    let started = engine.start(&*manifest.flow(), new, &manifest.secrets()).await?;
    if started == Started::Existing && engine.store().summary(&id).await?.status != Status::Queued {
        return conclude(project, &engine.report(&id).await?, None);
    }
    conclude_detached(project, &engine, &id).await
}

async fn start(project: &Project, manifest: &Manifest, new: NewRun) -> Result<Exit, Error> {
    if new.for_workers {
        return queue(project, manifest, new).await;
    }
    let (id, settings) = (new.id.clone(), new.settings.clone());
    // A run that exists already may need nothing of this process.
    if let Err(lacks) = refuse_lacks(manifest, &settings)
        && let Err(StoreError::NoSuchRun(_)) = project.engine()?.store().summary(&id).await
    {
        return Err(lacks);
    }
    let engine = project.engine_for_new_run()?;
    match engine.start_to_drive(&*manifest.flow(), new, &manifest.secrets()).await? {
        (Started::Existing, _) => resume_on(project, &engine, &id).await,
        (Started::New, leased) => {
            if manifest.uses_default_model() && settings.model.is_none() && settings.default_model.is_none() {
                terminal::note(
                    "no model is named, so a small one runs in this process; for real work, give --model or set STEPKEEP_MODEL",
                );
            }
            drive(project, &engine, &id, manifest, Reason::Start, leased).await
        }
    }
}
