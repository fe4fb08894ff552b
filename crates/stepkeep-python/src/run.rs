//! One run of a runtime. Results are JSON, as the HTTP API has them.

use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::json;
use stepkeep_core::{Decision, GateId};
use stepkeep_engine::{GateDecision, Signal};
use stepkeep_runtime::{DrivenBy, RunHandle, RunRequest, Service, SteeringRequest, Until, watch};

use crate::bridge::{Bridge, Operation};
use crate::error::Error;
use crate::json;
use crate::runtime::service;

#[pyclass(frozen)]
pub(crate) struct Run {
    pub(crate) bridge: Arc<Py<Bridge>>,
    pub(crate) handle: RunHandle,
}

#[pymethods]
impl Run {
    #[getter]
    fn id(&self) -> &str {
        self.handle.id()
    }

    fn report(&self, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(None, done, async |run, service| Ok(json!(service.report(run.id()).await?).to_string()))
    }

    /// `until` is `ended`, `idle` or `gate`.
    fn wait(&self, until: &str, done: Py<PyAny>) -> PyResult<Operation> {
        let until = match until {
            "ended" => Until::Ended,
            "idle" => Until::Idle,
            _ => Until::AtGate,
        };
        self.spawn(None, done, async move |run, _| Ok(json!(run.wait(until).await?).to_string()))
    }

    /// The output if the drive under way completes the run, which spares reading its journal.
    fn output_of_drive(&self, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(None, done, async |run, _| Ok(run.output_of_drive().await?.map(|output| output.to_string())))
    }

    fn decide(
        &self,
        gate: Option<&str>,
        decision: &str,
        digest: Option<String>,
        by: Option<String>,
        done: Py<PyAny>,
    ) -> PyResult<Operation> {
        let gate = gate.map(str::parse::<GateId>).transpose().map_err(Error::refused)?;
        let decision: Decision =
            serde_json::from_value(Arc::unwrap_or_clone(json::data(decision)?)).map_err(Error::refused)?;
        self.spawn(by, done, async move |run, service| {
            service.decide(run.id(), GateDecision { gate, decision, digest }).await?;
            Ok(run.drive_if_able().await?)
        })
    }

    fn signal(&self, event: String, value: &str, by: Option<String>, done: Py<PyAny>) -> PyResult<Operation> {
        let signal = Signal { event, value: json::data(value)?, delivery: None };
        self.spawn(by, done, async move |run, service| {
            service.signal(run.id(), signal).await?;
            Ok(run.drive_if_able().await?)
        })
    }

    fn steer(
        &self,
        text: String,
        attachments: &str,
        interrupt: bool,
        by: Option<String>,
        done: Py<PyAny>,
    ) -> PyResult<Operation> {
        let request = SteeringRequest { text, attachments: json::options(attachments)?, interrupt, delivery: None };
        self.spawn(by, done, async move |run, service| {
            service.steer(run.id(), request).await?;
            Ok(run.drive_if_able().await?)
        })
    }

    fn attachment(&self, id: String, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(None, done, async move |run, service| Ok(service.attachment(run.id(), &id).await?.1))
    }

    fn cancel(&self, by: Option<String>, keep: bool, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(by, done, async move |run, service| Ok(json!(run.cancel(&service, keep).await?).to_string()))
    }

    fn interrupt(&self, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(None, done, async |run, _| Ok(run.interrupt().await?))
    }

    fn resume(&self, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(None, done, async |run, service| {
            // The failure is taken back before this returns, so that a signal can follow at once.
            if service.summary(run.id()).await?.status.has_ended() {
                service.resume(run.id()).await?;
            }
            Ok(run.drive_if_able().await?)
        })
    }

    fn fork(
        &self,
        id: Option<String>,
        from: Option<String>,
        secrets: &str,
        by: Option<String>,
        done: Py<PyAny>,
    ) -> PyResult<Operation> {
        let (bridge, secrets) = (self.bridge.clone(), json::options(secrets)?);
        self.spawn(by, done, async move |run, service| {
            let original = service.start_of(run.id()).await?;
            let program = run.runtime().registry().program_of(&original)?;
            let request = RunRequest::fork(&original, from, program, id, service.settings_for_fork(&original))?
                .with_secrets(secrets);
            Ok(Self { bridge, handle: service.start(request, DrivenBy::ThisRuntime).await?.handle })
        })
    }

    fn export(&self, done: Py<PyAny>) -> PyResult<Operation> {
        self.spawn(None, done, async |run, service| Ok(service.export(run.id()).await?))
    }

    fn watch(&self) -> Watch {
        let watch = service(self.handle.runtime(), None).watch(self.id());
        Watch { bridge: self.bridge.clone(), watch: Arc::new(watch.into()) }
    }
}

impl Run {
    fn spawn<T, F>(
        &self,
        by: Option<String>,
        done: Py<PyAny>,
        work: impl FnOnce(RunHandle, Service) -> F,
    ) -> PyResult<Operation>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.bridge.get().spawn(done, work(self.handle.clone(), service(self.handle.runtime(), by)))
    }
}

#[pyclass(frozen)]
pub(crate) struct Watch {
    bridge: Arc<Py<Bridge>>,
    watch: Arc<tokio::sync::Mutex<watch::Watch>>,
}

#[pymethods]
impl Watch {
    /// The result is a list of events, which may be empty, or `None` once the run has ended.
    fn next(&self, done: Py<PyAny>) -> PyResult<Operation> {
        let watch = self.watch.clone();
        self.bridge.get().spawn(done, async move {
            let Some(events) = watch.lock().await.next().await? else { return Ok(None) };
            Ok(Some(json!(events.iter().filter_map(watch::Event::to_json).collect::<Vec<_>>()).to_string()))
        })
    }
}
