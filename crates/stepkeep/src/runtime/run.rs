use std::sync::Arc;

use stepkeep_engine::{GateDecision, RunSecrets, Signal};
use stepkeep_runtime::{Program, RunHandle, RunRequest, Service, SteeringRequest, Until};

use super::{Decision, Events, Report, Watch, service, start};
use crate::{Attachment, Error, ErrorKind, Flow, Json, data};

/// A handle on one run. The run does not depend on it.
#[derive(Clone)]
pub struct Run(pub(super) RunHandle);

impl Run {
    /// Its id.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// How it stands now.
    pub async fn report(&self) -> Result<Report, Error> {
        self.service().report(self.id()).await.map(Report::of).map_err(Error::of_runtime)
    }

    /// Waits until it has ended, or is at a gate with nothing running. It waits through timers.
    pub async fn wait(&self) -> Result<Report, Error> {
        self.until(Until::AtGate).await
    }

    /// Waits until it has ended or has nothing running, though a timer may be. For a test, this is when
    /// to advance its clock.
    pub async fn idle(&self) -> Result<Report, Error> {
        self.until(Until::Idle).await
    }

    /// Waits until it has ended, however long its gates take, and returns its output or its error.
    pub async fn output<T: Json>(&self) -> Result<T, Error> {
        match self.0.output_of_drive().await.map_err(Error::of_runtime)? {
            Some(output) => data::accept("the run's output", &output),
            None => self.until(Until::Ended).await?.output(),
        }
    }

    /// Decides a gate, by its [`id`](crate::Gate::id), and drives the run on if its code is here. A gate is
    /// decided once, unless its [`Approvers`](crate::Approvers) are several; a further decision is refused.
    pub async fn decide(&self, gate: &str, decision: Decision) -> Result<(), Error> {
        let gate = gate.parse().map_err(|error| Error::new(ErrorKind::Refused, error))?;
        let service = service(self.0.runtime(), decision.by);
        let asked = GateDecision { gate: Some(gate), decision: decision.decision?, digest: decision.digest };
        service.decide(self.id(), asked).await.map_err(Error::of_runtime)?;
        self.0.drive_if_able().await.map_err(Error::of_runtime)
    }

    /// Sends an event. One that comes early is kept until a step waits for it.
    pub async fn signal(&self, event: &str, value: impl Json) -> Result<(), Error> {
        let signal = Signal { event: event.into(), value: data::write(&value)?, delivery: None };
        self.service().signal(self.id(), signal).await.map_err(Error::of_runtime)?;
        self.0.drive_if_able().await.map_err(Error::of_runtime)
    }

    /// Adds a message to the turn that its agent is taking. It is refused if that ends first.
    pub async fn steer(&self, message: impl Into<Steering>) -> Result<(), Error> {
        self.service().steer(self.id(), message.into().0).await.map_err(Error::of_runtime)?;
        self.0.drive_if_able().await.map_err(Error::of_runtime)
    }

    /// The bytes of an attachment in its input, its output or its calls.
    pub async fn attachment(&self, attachment: &Attachment) -> Result<Vec<u8>, Error> {
        match attachment.bytes() {
            Some(bytes) => Ok(bytes),
            None => Ok(self.service().attachment(self.id(), attachment.id()).await.map_err(Error::of_runtime)?.1),
        }
    }

    /// Ends it, with its children, and undoes their calls that have an undo. A write under way gets ten seconds to answer.
    /// It returns before the end if an undo needs a person, or code that this runtime lacks.
    pub async fn cancel(&self) -> Result<Report, Error> {
        self.0.cancel(&self.service(), false).await.map(Report::of).map_err(Error::of_runtime)
    }

    /// The same, but it undoes nothing.
    pub async fn cancel_without_undo(&self) -> Result<Report, Error> {
        self.0.cancel(&self.service(), true).await.map(Report::of).map_err(Error::of_runtime)
    }

    /// Drives it on, also after a failure: the calls that failed are made again, and the rest are kept.
    pub async fn resume(&self) -> Result<(), Error> {
        self.0.resume().await.map_err(Error::of_runtime)
    }

    /// Its journal from the entry after `after` (0 for all), as entries become durable. It ends with the run.
    pub fn events(&self, after: u64) -> Events {
        Events::new(self.clone(), self.service().follow(self.id(), after))
    }

    /// What it does, from its beginning and as it happens, with the text that its models write.
    pub fn watch(&self) -> Watch {
        Watch::new(self.clone(), self.service().watch(self.id()))
    }

    /// Starts a run on the same input that reuses this one's results wherever its requests are the same. This run does
    /// not change. The fork has this runtime's models, and a mode no looser than this run's.
    pub async fn fork(&self, fork: Fork) -> Result<Run, Error> {
        let (runtime, service) = (self.0.runtime(), self.service());
        let original = service.start_of(self.id()).await.map_err(Error::of_runtime)?;
        let program = match fork.program {
            Some(program) => program,
            None => runtime.registry().program_of(&original).map_err(Error::of_runtime)?,
        };
        let request = RunRequest::fork(&original, fork.from, program, fork.id, service.settings_for_fork(&original));
        start(&service, request.map_err(Error::of_runtime)?.with_secrets(fork.secrets)).await
    }

    /// Its whole journal as JSON Lines, for [`testing::replay`](crate::testing::replay).
    pub async fn export(&self) -> Result<String, Error> {
        self.service().export(self.id()).await.map_err(Error::of_runtime)
    }

    async fn until(&self, until: Until) -> Result<Report, Error> {
        self.0.wait(until).await.map(Report::of).map_err(Error::of_runtime)
    }

    fn service(&self) -> Service {
        service(self.0.runtime(), None)
    }
}

/// A message for [`Run::steer`]. Text is one too.
#[derive(Clone, Debug)]
pub struct Steering(SteeringRequest);

impl Steering {
    /// The agent reads it before its next call of the model.
    pub fn new(text: impl Into<String>) -> Self {
        Self(SteeringRequest { text: text.into(), ..SteeringRequest::default() })
    }

    /// Stops the model, its reads and its shell at once, and rejects its calls that wait for approval.
    pub fn interrupt(self) -> Self {
        Self(SteeringRequest { interrupt: true, ..self.0 })
    }

    /// Sends an image or a PDF with it.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.0.attachments.push(attachment.0);
        self
    }
}

impl<T: Into<String>> From<T> for Steering {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// The options of [`Run::fork`].
#[derive(Clone, Default)]
pub struct Fork {
    id: Option<String>,
    from: Option<String>,
    program: Option<Arc<dyn Program>>,
    secrets: RunSecrets,
}

impl Fork {
    /// The new run's id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// This step, and all after it, run live.
    pub fn from_step(self, step: impl Into<String>) -> Self {
        Self { from: Some(step.into()), ..self }
    }

    /// A fork does not get the original's [secrets](crate::RunOptions::secret).
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.secrets.insert(name.into(), value.into());
        self
    }

    /// Runs this flow, in place of the original's own. As with any start, it then drives all runs of its name.
    pub fn flow<I>(self, flow: &Flow<I>) -> Self {
        Self { program: Some(flow.program.clone()), ..self }
    }
}
