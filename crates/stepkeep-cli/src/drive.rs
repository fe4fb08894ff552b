//! Driving a run from the command line: with progress, with signals, and with gates asked in place.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use parking_lot::Mutex;
use stepkeep_core::{Decision, GateId, GateKind, Queue, Run};
use stepkeep_engine::{GRACE, GateDecision, GateReport, Leased, Refusal, Report};
use stepkeep_runtime::watch::{Event, EventKind};
use stepkeep_runtime::{self as runtime, Foreground, Intent, Program, Runtime, Service};
use tokio::sync::Notify;

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::stops::Stops;
use crate::terminal::{self, FRAME, Keyboard, Progress, conclude};

/// How often a question on the screen is checked against what other processes have done.
const RECHECK: Duration = Duration::from_secs(1);

/// One run, as the command line drives it.
pub(crate) struct ForegroundRun<'a> {
    project: &'a Project,
    runtime: &'a Runtime,
    service: Service,
    id: &'a str,
    program: Arc<dyn Program>,
    progress: Arc<Mutex<Progress>>,
    gates_changed: Arc<Notify>,
    stops: Stops,
}

/// Drives the runs that were queued behind one that has ended, on its topic or its `concurrency` key. An error is only
/// noted, since the command's exit status is about the run that has ended.
pub(crate) async fn drive_queued_behind(project: &Project, runtime: &Runtime, ended: &str) {
    let drive_queue = async {
        let Some(queue) = project.service(runtime, None).start_of(ended).await?.queue() else { return Ok(()) };
        let stops = Stops::listen()?;
        while let Some(run) = runtime.drive_next_in(&queue, project.waits, stops.first()).await? {
            let show = project.command(&format!("show {}", run.id));
            let place = if matches!(queue, Queue::Topic(_)) { "on this topic" } else { "for this key" };
            terminal::note(&format!("run {} was next {place}, and is now {}: {show}", run.id, run.status.name()));
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = drive_queue.await {
        terminal::note(&format!("the next run in the queue is left there: {error}"));
    }
}

impl<'a> ForegroundRun<'a> {
    pub(crate) fn new(
        project: &'a Project,
        runtime: &'a Runtime,
        id: &'a str,
        program: Arc<dyn Program>,
    ) -> Result<Self, Error> {
        let progress = Progress::new(project.screen.clone(), program.info().answers_in_text);
        Ok(Self {
            project,
            runtime,
            service: project.service(runtime, None),
            id,
            program,
            progress: Arc::new(Mutex::new(progress)),
            gates_changed: Arc::default(),
            stops: Stops::listen()?,
        })
    }

    /// Loads the program from the run's own copy of its files.
    pub(crate) async fn of_stored_run(project: &'a Project, runtime: &'a Runtime, id: &'a str) -> Result<Self, Error> {
        let start = project.service(runtime, None).start_of(id).await?;
        Self::new(project, runtime, id, runtime.registry().runnable_program_of(&start)?)
    }

    /// Drives the run, prints its result, and goes on with any that waited for it.
    pub(crate) async fn finish(self, intent: Intent, leased: Option<Leased>) -> Result<Exit, Error> {
        let report = self.drive(intent, leased).await?;
        let exit = self.conclude(&report)?;
        let has_queue = report.topic.is_some() || self.program.info().concurrency.is_some();
        if has_queue && report.status.has_ended() && !self.was_interrupted() {
            drive_queued_behind(self.project, self.runtime, self.id).await;
        }
        Ok(exit)
    }

    pub(crate) async fn drive(&self, intent: Intent, leased: Option<Leased>) -> Result<Report, Error> {
        let driven = self.until_idle(intent, leased).await;
        self.project.screen.clear();
        let report = match driven {
            Err(error) if error.refusal().is_some() => return Err(error.into()),
            Err(error) => Err(error),
            Ok(Some(run)) => self.service.summary(self.id).await.map(|summary| Report::new(&run, &summary)),
            Ok(None) => self.service.report(self.id).await,
        };
        report.map_err(self.project.midway(self.id))
    }

    pub(crate) fn conclude(&self, report: &Report) -> Result<Exit, Error> {
        let exit = conclude(self.project, report, self.progress.lock().streamed())?;
        if let Some(manifest) = self.program.manifest() {
            terminal::note_fix(self.project, report, &manifest.definition);
        }
        Ok(exit)
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.stops.count() > 0
    }

    /// Drives the run and asks its gates, both at once, until neither has more to do. A question stays on the screen
    /// after the lease is given up, and its answer starts another drive. Returns the run if it has ended here.
    async fn until_idle(&self, intent: Intent, leased: Option<Leased>) -> Result<Option<Run>, runtime::Error> {
        let keyboard = if self.project.waits { Keyboard::new(&self.project.screen) } else { None };
        let mut stops = self.stops.clone();
        let mut driving = Box::pin(self.drive_once(intent, leased).fuse());
        let mut asking = Box::pin(Fuse::terminated());
        // The gate that is on the screen, and those that will not be asked again.
        let mut asked = None;
        let mut skipped = HashSet::new();
        // A gate has been decided, so the run needs another drive once the present one is over.
        let mut needs_drive = false;
        let mut frames = tokio::time::interval(FRAME);
        let mut rechecks = tokio::time::interval(RECHECK);
        loop {
            tokio::select! {
                driven = &mut driving, if !driving.is_terminated() => {
                    let ended = driven?.filter(|run| run.ended().is_some());
                    if ended.is_some() || keyboard.is_none() || stops.count() > 0 {
                        return Ok(ended);
                    }
                }
                decision = &mut asking, if !asking.is_terminated() => match (asked.take(), decision) {
                    (Some(gate), Some(decision)) => needs_drive |= self.decide(gate, decision, &mut skipped).await?,
                    (Some(gate), None) => {
                        skipped.insert(gate);
                    }
                    (None, _) => {}
                },
                () = stops.next() => {
                    asking.set(Fuse::terminated());
                    if driving.is_terminated() || stops.count() > 1 {
                        return Ok(None);
                    }
                    self.progress.lock().stopping(GRACE);
                    continue;
                }
                _ = frames.tick(), if self.project.screen.is_live() => {
                    self.progress.lock().draw(self.runtime.now());
                    continue;
                }
                () = self.gates_changed.notified() => {}
                _ = rechecks.tick(), if asked.is_some() => {}
            }
            let Some(keyboard) = &keyboard else { continue };
            if stops.count() > 0 {
                continue;
            }
            if driving.is_terminated() && needs_drive {
                needs_drive = false;
                driving.set(self.drive_once(Intent::Continue, None).fuse());
            }
            let open = self.gates_to_ask(&skipped).await?;
            if asked.is_none_or(|asked| open.iter().all(|gate| gate.id != asked)) {
                // The old question must leave the screen before the new one comes.
                asking.set(Fuse::terminated());
                asked = open.first().map(|gate| gate.id);
                if let Some(gate) = open.into_iter().next() {
                    asking.set(keyboard.ask(gate).fuse());
                }
            }
            if driving.is_terminated() && asked.is_none() {
                return Ok(None);
            }
        }
    }

    async fn drive_once(&self, intent: Intent, leased: Option<Leased>) -> Result<Option<Run>, runtime::Error> {
        let (progress, gates_changed) = (self.progress.clone(), self.gates_changed.clone());
        let observer = move |event: &Event| {
            use EventKind::{GateDecided, GateOpened, GateWithdrawn, Loaded};
            if matches!(event.kind, Loaded { .. } | GateOpened { .. } | GateDecided { .. } | GateWithdrawn { .. }) {
                gates_changed.notify_one();
            }
            progress.lock().observe(event);
        };
        // With `--json` there is no progress to show, and no question to ask.
        let observer = if self.project.json { None } else { Some(Arc::new(observer) as _) };
        let foreground = Foreground { intent, waits: self.project.waits, interrupt: self.stops.first(), observer };
        self.runtime.drive_here(self.id, &self.program, leased, foreground).await
    }

    async fn gates_to_ask(&self, skipped: &HashSet<GateId>) -> Result<Vec<GateReport>, runtime::Error> {
        let mut gates = self.service.report(self.id).await?.gates;
        // A gate with approvers is left to `approve --by`. The person at the keyboard has usually started the run, and
        // so cannot approve it.
        gates.retain(|gate| gate.kind != GateKind::Event && gate.approvers.is_none() && !skipped.contains(&gate.id));
        Ok(gates)
    }

    /// Returns whether the run has something new to act on. A decision that does not fit is asked for again.
    async fn decide(
        &self,
        gate: GateId,
        decision: Decision,
        skipped: &mut HashSet<GateId>,
    ) -> Result<bool, runtime::Error> {
        let Err(error) = self.service.decide(self.id, GateDecision::new(Some(gate), decision)).await else {
            return Ok(true);
        };
        let Some(refusal) = error.refusal() else { return Err(error) };
        self.project.screen.log(terminal::error_line(&refusal.to_string()));
        let is_late = matches!(refusal, Refusal::TooLate { .. });
        if is_late {
            skipped.insert(gate);
        }
        Ok(is_late)
    }
}
