//! Starting runs, and forks.

use std::sync::Arc;

use stepkeep_core::{Data, Settings, Start};
use stepkeep_engine::{Leased, NewRun, Started};

use super::{Answer, Service};
use crate::{Error, Program, RunHandle, check_requirements};

/// A run to start, whose id and input have been checked.
pub struct RunRequest {
    program: Arc<dyn Program>,
    new: NewRun,
    fork: Option<Fork>,
}

struct Fork {
    original: String,
    from: Option<String>,
}

impl RunRequest {
    /// With no id, one is drawn.
    pub fn new(program: Arc<dyn Program>, id: Option<String>, input: Data, settings: Settings) -> Result<Self, Error> {
        let input = program.accept(input).map_err(Error::Input)?;
        let mut new = NewRun { settings, definition: program.definition(), ..NewRun::new(id, input)? };
        if let Some(concurrency) = &program.info().concurrency {
            new.concurrency = Some(concurrency.of_run(&program.info().name, &new)?);
        }
        Ok(Self { program, new, fork: None })
    }

    /// A run on the original's input that reuses its results, up to the step `from`.
    pub fn fork(
        original: &Start,
        from: Option<String>,
        program: Arc<dyn Program>,
        id: Option<String>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let fork = Some(Fork { original: original.id.clone(), from });
        let settings = Settings { edition: original.settings.edition, ..settings };
        Ok(Self { fork, ..Self::new(program, id, original.input.clone(), settings)? })
    }

    pub fn id(&self) -> &str {
        &self.new.id
    }

    pub fn settings(&self) -> &Settings {
        &self.new.settings
    }

    /// Whether this process has all that it needs to drive the run.
    pub fn check_requirements(&self) -> Result<(), Error> {
        check_requirements(&*self.program, &self.new.settings)
    }
}

/// Who drives a new run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DrivenBy {
    /// It is only queued.
    AnyWorker,
    /// A task of this runtime, which also sees it through its timers.
    ThisRuntime,
    /// Whoever asked, with [`Runtime::drive_here`](crate::Runtime::drive_here).
    Caller,
}

pub struct StartedRun {
    pub handle: RunHandle,
    /// Otherwise a run of the same flow and input already had the id.
    pub is_new: bool,
    /// For [`DrivenBy::Caller`], if the commit that made the run also took its lease.
    pub leased: Option<Leased>,
}

impl Service {
    /// The run is durable when this returns.
    pub fn start(&self, request: RunRequest, driven_by: DrivenBy) -> Answer<'_, StartedRun> {
        Box::pin(async move {
            self.authorize_mode(request.new.settings.mode)?;
            // A run that exists already needs no room in the queue, and may need nothing of this process.
            if let Err(refusal) = self.check_can_take(&request, driven_by).await
                && self.engine().store().summary(request.id()).await.is_err()
            {
                return Err(refusal);
            }

            let RunRequest { program, mut new, fork } = request;
            if let Some(Fork { original, from }) = fork {
                new.past =
                    Some(self.engine().prepare_fork(&original, &*program.flow(self.runtime.host()), from).await?);
            }
            if driven_by != DrivenBy::AnyWorker {
                self.runtime.registry().note_code(&program);
            }
            let handle = self.runtime.handle(&new.id);
            let (started, leased) = self.runtime.worker().create(program, new, driven_by).await?;
            let is_new = started == Started::New;
            if is_new {
                self.runtime.backlog().add_run();
            } else if driven_by == DrivenBy::ThisRuntime {
                handle.drive().await?;
            }
            Ok(StartedRun { handle, is_new, leased })
        })
    }

    /// Those of this runtime, for the original's user and topic, and in a mode no looser than the original's.
    pub fn settings_for_fork(&self, original: &Start) -> Settings {
        let own = self.runtime.settings().clone();
        let Settings { mode, user, topic, .. } = original.settings.clone();
        Settings { mode: mode.min(own.mode), user, topic, ..own }
    }

    async fn check_can_take(&self, request: &RunRequest, driven_by: DrivenBy) -> Result<(), Error> {
        if driven_by != DrivenBy::AnyWorker {
            request.check_requirements()?;
        }
        match self.actor.max_queued {
            Some(limit) if self.runtime.backlog().has_reached(limit, self.engine().store()).await? => {
                Err(Error::QueueFull(limit))
            }
            _ => Ok(()),
        }
    }
}
