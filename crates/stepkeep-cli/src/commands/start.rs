//! `run`, `fork` and `resume`.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Settings, Status};
use stepkeep_runtime::{DrivenBy, Intent, Options, Program, RunRequest, Runtime, with_attachments};

use crate::args::{Fork, Run, StartOptions, context_argument, json_argument};
use crate::drive::ForegroundRun;
use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, conclude, conclude_detached};

pub(crate) async fn run(project: &Project, args: Run) -> Result<Exit, Error> {
    let input = match (args.input, args.message) {
        (Some(input), _) => json_argument("--input", &input)?,
        (None, Some(message)) => Arc::new(json!({"message": message})),
        (None, None) => Arc::new(json!({})),
    };
    let input = with_attachments(input, super::attachments::read(&args.attach)?)?;
    let program = project.program(&args.file, args.options.run.tools.as_deref())?;
    terminal::diagnose(&program.info().warnings);
    let asked = Settings {
        user: args.user,
        topic: args.topic,
        context: context_argument(args.values.context)?,
        labels: args.values.labels.into_iter().collect(),
        ..Settings::default()
    };
    let settings = project.settings(&args.options.run, asked);
    let request = RunRequest::new(program.clone(), args.options.id.clone(), input, settings)?;
    start(project, program, request.with_secrets(project.secrets(&args.values.secrets)?), args.options).await
}

pub(crate) async fn fork(project: &Project, args: Fork) -> Result<Exit, Error> {
    let original = project.service(&project.runtime()?, None).start_of(&args.original).await?;
    let program = project.program_of(&original, args.file.as_deref(), args.options.run.tools.as_deref())?;
    terminal::diagnose(&program.info().warnings);
    let settings = project.settings(&args.options.run, original.settings.clone());
    let request = RunRequest::fork(&original, args.from, program.clone(), args.options.id.clone(), settings)?;
    start(project, program, request.with_secrets(project.secrets(&args.secrets)?), args.options).await
}

pub(crate) async fn resume(project: &Project, id: &str) -> Result<Exit, Error> {
    resume_on(project, &project.runtime()?, id).await
}

async fn resume_on(project: &Project, runtime: &Runtime, id: &str) -> Result<Exit, Error> {
    let service = project.service(runtime, None);
    // A run that is over needs none of its files.
    if service.summary(id).await?.status.has_ended() {
        let report = service.report(id).await?;
        if report.status.has_ended() && !report.can_revive {
            return conclude(project, &report, None);
        }
    }
    ForegroundRun::of_stored_run(project, runtime, id).await?.finish(Intent::Resume, None).await
}

async fn start(
    project: &Project,
    program: Arc<dyn Program>,
    request: RunRequest,
    options: StartOptions,
) -> Result<Exit, Error> {
    let StartOptions { by, detach, .. } = options;
    if !detach && project.store.is_absent() {
        // Before the store is opened, so that a refusal does not create one.
        request.check_requirements()?;
    }
    let names_no_model = request.settings().model.is_none() && request.settings().default_model.is_none();
    let runtime = project.runtime_with_store(Options::default())?;
    let service = project.service(&runtime, by);
    let started = service.start(request, if detach { DrivenBy::AnyWorker } else { DrivenBy::Caller }).await?;
    let id = started.handle.id();

    if detach {
        if !started.is_new && service.summary(id).await?.status != Status::Queued {
            return conclude(project, &service.report(id).await?, None);
        }
        return conclude_detached(project, &service, id).await;
    }
    if !started.is_new {
        return resume_on(project, &runtime, id).await;
    }
    if names_no_model && program.agents().iter().any(|agent| agent.model.is_none()) {
        terminal::note(
            "no model is named, so a small one runs in this process; for real work, give --model or set STEPKEEP_MODEL",
        );
    }
    ForegroundRun::new(project, &runtime, id, program)?.finish(Intent::Start, started.leased).await
}
