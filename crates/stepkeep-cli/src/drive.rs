//! Driving a run from the command line: with progress, with signals, and with gates asked in place.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use parking_lot::Mutex;
use stepkeep_core::{Decision, Entry, GateId, GateKind, Run, Secrets};
use stepkeep_engine::{Drive, Engine, EngineError, Event, GRACE, GateReport, Leased, Refusal, Report};
use stepkeep_manifest::Manifest;
use tokio::sync::Notify;

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::stops::Stops;
use crate::terminal::{self, Keyboard, Progress, conclude};
use crate::topic;

const FRAME: Duration = Duration::from_millis(80);

/// How often a question on the screen is checked against what other processes have done.
const RECHECK: Duration = Duration::from_secs(1);

/// Why this process drives the run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// It was asked for by name: a failed run is revived, and one that has an owner is refused.
    Resume,
    /// Something has been recorded for it, which any owner will see.
    News,
    /// This process has started it, and wants its result whoever drives it.
    Start,
}

pub(crate) async fn drive(
    project: &Project,
    engine: &Engine,
    id: &str,
    manifest: &Manifest,
    reason: Reason,
    leased: Option<Leased>,
) -> Result<Exit, Error> {
    let stops = Stops::listen()?;
    let (report, streamed) = drive_with(project, engine, id, manifest, reason, leased, stops.clone()).await?;
    let exit = conclude(project, &report, streamed.as_deref())?;
    if report.topic.is_some() && report.status.has_ended() && stops.count() == 0 {
        topic::pass_on(project, engine, id).await;
    }
    Ok(exit)
}

/// Also returns the answer, if the screen has already shown it.
pub(crate) async fn drive_with(
    project: &Project,
    engine: &Engine,
    id: &str,
    manifest: &Manifest,
    reason: Reason,
    leased: Option<Leased>,
    stops: Stops,
) -> Result<(Report, Option<String>), Error> {
    let secrets = manifest.secrets();
    let driving = Driving {
        project,
        engine,
        id,
        manifest,
        secrets,
        progress: Arc::new(Mutex::new(Progress::new(project.screen.clone(), manifest.answers_in_text()))),
        gates_changed: Arc::default(),
        stops,
    };
    let driven = driving.until_idle(reason, leased).await;
    project.screen.clear();
    let report = match driven {
        Err(EngineError::Refused(refusal)) => return Err(refusal.into()),
        Err(cause) => Err(cause),
        Ok(Some(run)) => {
            engine.store().summary(id).await.map(|summary| Report::new(&run, &summary)).map_err(Into::into)
        }
        Ok(None) => engine.report(id).await,
    };
    Ok((report.map_err(project.midway(id))?, driving.progress.lock().streamed()))
}

struct Driving<'a> {
    project: &'a Project,
    engine: &'a Engine,
    id: &'a str,
    manifest: &'a Manifest,
    secrets: Secrets,
    progress: Arc<Mutex<Progress>>,
    gates_changed: Arc<Notify>,
    stops: Stops,
}

impl Driving<'_> {
    /// A question may be on the screen while the run is driven, and stays there after its lease is given up.
    /// Returns the run if it has ended here.
    async fn until_idle(&self, reason: Reason, leased: Option<Leased>) -> Result<Option<Run>, EngineError> {
        let (keyboard, mut stops) = (Keyboard::new(&self.project.screen), self.stops.clone());
        let mut driving = Box::pin(self.once(reason, leased).fuse());
        let mut asking = Box::pin(Fuse::terminated());
        let (mut asked, mut put_off, mut has_news) = (None, HashSet::new(), false);
        let (mut frames, mut rechecks) = (tokio::time::interval(FRAME), tokio::time::interval(RECHECK));
        loop {
            tokio::select! {
                driven = &mut driving, if !driving.is_terminated() => {
                    let ended = driven?.filter(|run| run.ended().is_some());
                    if ended.is_some() || keyboard.is_none() || stops.count() > 0 {
                        return Ok(ended);
                    }
                }
                decision = &mut asking, if !asking.is_terminated() => match (asked.take(), decision) {
                    (Some(gate), Some(decision)) => has_news |= self.decide(gate, decision, &mut put_off).await?,
                    (gate, _) => put_off.extend(gate),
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
                    self.progress.lock().draw(self.engine.now());
                    continue;
                }
                () = self.gates_changed.notified() => {}
                _ = rechecks.tick(), if asked.is_some() => {}
            }
            let Some(keyboard) = keyboard.as_ref().filter(|_| stops.count() == 0) else { continue };
            if driving.is_terminated() && std::mem::take(&mut has_news) {
                driving.set(self.once(Reason::News, None).fuse());
            }
            let open = self.gates_to_ask(&put_off).await?;
            if asked.is_none_or(|asked| open.iter().all(|gate| gate.id != asked)) {
                // The old question must leave the screen before the new one comes.
                asking.set(Fuse::terminated());
                asked = open.first().map(|gate| gate.id);
                open.into_iter().take(1).for_each(|gate| asking.set(keyboard.ask(gate).fuse()));
            }
            if driving.is_terminated() && asked.is_none() {
                return Ok(None);
            }
        }
    }

    /// `None` if another process has the run, or another run its topic.
    async fn once(&self, reason: Reason, leased: Option<Leased>) -> Result<Option<Run>, EngineError> {
        if let Some(leased) = leased {
            return self.engine.drive_leased(leased, self.manifest.flow(), self.options(reason)).await.map(Some);
        }
        loop {
            match self.engine.drive(self.id, self.manifest.flow(), self.options(reason)).await {
                Err(EngineError::Refused(Refusal::Behind { .. }))
                    if !self.engine.store().summary(self.id).await?.status.has_ended() =>
                {
                    if !topic::await_turn(self.engine, self.id, &self.stops).await? {
                        return Ok(None);
                    }
                }
                Err(EngineError::Refused(Refusal::Held(_))) if reason == Reason::Start && self.stops.count() == 0 => {
                    topic::await_owner(self.engine, self.id, &self.stops).await?;
                }
                Err(EngineError::Refused(Refusal::Held(_) | Refusal::Behind { .. })) if reason != Reason::Resume => {
                    return Ok(None);
                }
                driven => return driven.map(Some),
            }
        }
    }

    fn options(&self, reason: Reason) -> Drive {
        let (progress, gates_changed) = (self.progress.clone(), self.gates_changed.clone());
        let observer = move |event: Event<'_>| {
            let is_gate = |entry: &Entry| {
                matches!(entry, Entry::GateOpened { .. } | Entry::GateDecided { .. } | Entry::GateWithdrawn { .. })
            };
            if matches!(event, Event::Loaded(_)) || matches!(event, Event::Recorded(record) if is_gate(&record.entry)) {
                gates_changed.notify_one();
            }
            progress.lock().observe(&event);
        };
        Drive {
            resume: reason == Reason::Resume,
            sleep: true,
            interrupt: Some(self.stops.first()),
            observer: Some(Arc::new(observer)),
            secrets: self.secrets.clone(),
            ..Drive::default()
        }
    }

    async fn gates_to_ask(&self, put_off: &HashSet<GateId>) -> Result<Vec<GateReport>, EngineError> {
        let mut gates = self.engine.report(self.id).await?.gates;
        gates.retain(|gate| gate.kind != GateKind::Event && !put_off.contains(&gate.id));
        Ok(gates)
    }

    /// Returns whether the run has something new to act on. A decision that does not fit is asked for again.
    async fn decide(
        &self,
        gate: GateId,
        mut decision: Decision,
        put_off: &mut HashSet<GateId>,
    ) -> Result<bool, EngineError> {
        decision.redact(&self.secrets);
        match self.engine.decide(self.id, Some(gate), decision, &self.project.login(None)).await {
            Err(EngineError::Refused(refusal)) => {
                self.project.screen.say(terminal::error_line(&refusal.to_string()));
                let is_late = matches!(refusal, Refusal::TooLate { .. });
                put_off.extend(is_late.then_some(gate));
                Ok(is_late)
            }
            decided => decided.map(|_| true),
        }
    }
}
