//! Starting runs, and forks.

use std::sync::Arc;

use stepkeep_core::{Data, Settings, Start};
use stepkeep_engine::{Leased, NewRun, Refusal, RunSecrets, Started};

use super::{Service, ServiceFuture, Who};
use crate::{Error, Permission, Person, Program, RunHandle, check_requirements};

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
        let new = NewRun { settings, definition: program.definition(), ..NewRun::new(id, input)? };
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
        let Settings { edition, context, labels, .. } = original.settings.clone();
        let settings = Settings { edition, context, labels, ..settings };
        let mut request = Self { fork, ..Self::new(program, id, original.input.clone(), settings)? };
        request.new.started_by.clone_from(&original.started_by);
        Ok(request)
    }

    /// A fork does not get its original's.
    pub fn with_secrets(mut self, secrets: RunSecrets) -> Self {
        self.new.secrets = secrets;
        self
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
    pub fn start(&self, mut request: RunRequest, driven_by: DrivenBy) -> ServiceFuture<'_, StartedRun> {
        Box::pin(async move {
            self.authorize_start(&mut request)?;
            if request.fork.is_none() {
                let NewRun { input, settings, attachments, .. } = &mut request.new;
                *attachments = self.take_attachments(input, settings.user()).await?;
            }
            if let Some(concurrency) = &request.program.info().concurrency {
                request.new.concurrency = Some(concurrency.of_run(&request.program.info().name, &request.new)?);
            }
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
                self.runtime.registry().register_code(&program);
            }
            let handle = self.runtime.handle(&new.id);
            let (started, leased) = match self.runtime.worker().create(program, new, driven_by).await {
                // How it differs would tell a user something of another's run.
                Err(error)
                    if matches!(error.refusal(), Some(Refusal::OtherRun { .. }))
                        && self.summary(handle.id()).await.is_err() =>
                {
                    return Err(Error::IdTaken(handle.id().into()));
                }
                created => created?,
            };
            let is_new = started == Started::New;
            if is_new {
                self.runtime.backlog().add_run();
            } else if driven_by == DrivenBy::ThisRuntime {
                handle.drive().await?;
            }
            Ok(StartedRun { handle, is_new, leased })
        })
    }

    /// The served flow of this name. A file is read again, so that a fork never runs an older version in its place.
    pub fn program_for_fork(&self, name: &str) -> Result<Arc<dyn Program>, Error> {
        self.runtime.registry().reloaded(self.program(name)?)
    }

    /// Those of this runtime, for the original's user and topic, and in a mode no looser than the original's.
    pub fn settings_for_fork(&self, original: &Start) -> Settings {
        let own = self.runtime.settings().clone();
        let Settings { mode, user, topic, .. } = original.settings.clone();
        Settings { mode: mode.min(own.mode), user, topic, ..own }
    }

    /// Also notes who starts it, and gives a user's run what their token holds.
    fn authorize_start(&self, request: &mut RunRequest) -> Result<(), Error> {
        let is_fork = request.fork.is_some();
        self.who().require(if is_fork { Permission::Operate } else { Permission::Start })?;
        self.authorize_mode(request.new.settings.mode)?;
        match self.who() {
            Who::Shared(_) if is_fork => request.new.started_by.push(String::new()),
            Who::Shared(_) => {}
            named => request.new.started_by.push(named.name().into()),
        }
        match self.who().user() {
            Some(user) => restrict_to_user(request, user),
            None => Ok(()),
        }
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

/// Refuses what a user may not ask for, and gives the run their name, context and secrets.
fn restrict_to_user(request: &mut RunRequest, user: &Person) -> Result<(), Error> {
    let RunRequest { program, new, .. } = request;
    let refuse = |why: &str| Err(Error::NotPermitted(why.into()));
    if !user.has_flow(&program.info().name) {
        return refuse("this token is not for that flow");
    }
    if new.settings.user.as_ref().is_some_and(|asked| *asked != user.name) {
        return refuse("a user starts runs only for themselves; leave `user` out");
    }
    if new.settings.context.is_some() {
        return refuse("a user's context comes from their token; leave `context` out");
    }
    // A secret's value is replaced wherever it occurs, so a user could blank out what a tool or an approver is told.
    if !new.secrets.is_empty() {
        return refuse("a user's secrets come from their token; leave `secrets` out");
    }
    // Such an id could take the place of the run that a trigger is about to start.
    if new.id.contains('@') {
        return refuse("a user cannot choose an id with `@` in it");
    }
    new.settings.user = Some(user.name.clone());
    new.settings.context.clone_from(&user.context);
    new.secrets.clone_from(&user.secrets);
    Ok(())
}
