//! The protocol's methods.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CancelledNotificationParam, Extensions, GetTaskParams,
    GetTaskResult, Implementation, JsonObject, ListToolsResult, PaginatedRequestParams, RequestId, ServerCapabilities,
    ServerConfig, Tool, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use stepkeep_core::{Settings, did_you_mean, json};
use stepkeep_engine::Refusal;
use stepkeep_runtime::{DrivenBy, Error, Permission, Program, RunRequest, Runtime, Service};
use stepkeep_store::StoreError;

use super::call::{Call, RequestState, Until, apply_responses, supports_forms};
use super::questions::open_questions;
use super::repeats::{ID_PREFIX, Repeats};
use super::results;
use super::tools::{self, ANSWER_RUN, CANCEL_RUN, GET_RUN};
use crate::problem::Problem;
use crate::server::Caller;

type Context = RequestContext<RoleServer>;

/// There is one for each session, or for each request of a client that has none.
pub(super) struct Handler {
    /// Over HTTP, each request brings its own.
    client: Option<Caller>,
    runtime: Runtime,
    repeats: Arc<Repeats>,
    /// The runs that were started by calls which have no answer yet.
    started: Mutex<HashMap<RequestId, String>>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("stepkeep", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let service = &self.caller(&context.extensions)?.service;
        let programs = service.programs().map_err(|error| protocol_error(service, error))?;
        Ok(ListToolsResult::with_all_items(tools::all(&programs)))
    }

    /// The transport checks a call's `Mcp-Param-*` headers by this.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let programs = self.runtime.registry().served();
        programs
            .iter()
            .find(|program| tools::name_of(program.info()) == name)
            .map(|program| tools::of_program(&**program))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let caller = self.caller(&context.extensions)?;
        // A call that is given up only stops waiting. Whether its run goes on is for `on_cancelled` to say.
        let Some(answer) = context.ct.run_until_cancelled(self.answer(caller, request, &context)).await else {
            return Err(ErrorData::internal_error("the call was given up", None));
        };
        self.started.lock().remove(&context.id);
        answer
    }

    async fn on_cancelled(&self, notice: CancelledNotificationParam, context: NotificationContext<RoleServer>) {
        let run = notice.request_id.and_then(|request| self.started.lock().remove(&request));
        if let (Some(run), Ok(caller)) = (run, self.caller(&context.extensions))
            && let Err(error) = cancel(&caller.service, &run).await
        {
            tracing::warn!(run, error = caller.server.runtime.host().redacted(&error), "cannot cancel a call's run");
        }
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult, ErrorData> {
        let service = &self.caller(&context.extensions)?.service;
        let report = async { service.report(mcp_run(&request.task_id)?).await };
        let report = report.await.map_err(|error| protocol_error(service, error))?;
        Ok(GetTaskResult::new(results::detailed_task(service, &report, supports_forms(&context)).await))
    }

    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<(), ErrorData> {
        let service = &self.caller(&context.extensions)?.service;
        let taken = async { apply_responses(service, mcp_run(&request.task_id)?, request.input_responses).await };
        taken.await.map(drop).map_err(|error| protocol_error(service, error))
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<(), ErrorData> {
        let service = &self.caller(&context.extensions)?.service;
        cancel(service, &request.task_id).await.map_err(|error| protocol_error(service, error))
    }
}

impl Handler {
    pub(super) fn new(runtime: Runtime, client: Option<Caller>, repeats: Arc<Repeats>) -> Self {
        Self { client, runtime, repeats, started: Mutex::default() }
    }

    fn caller<'a>(&'a self, extensions: &'a Extensions) -> Result<&'a Caller, ErrorData> {
        let of_request = || extensions.get::<Parts>()?.extensions.get::<Caller>();
        self.client
            .as_ref()
            .or_else(of_request)
            .ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
    }

    /// An error that a model could mend goes into the result, where the model reads it. Any other is a protocol error.
    async fn answer(
        &self,
        caller: &Caller,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let service = &caller.service;
        let programs = service.programs().map_err(|error| protocol_error(service, error))?;
        let program = programs.iter().find(|program| tools::name_of(program.info()) == request.name);
        let arguments = request.arguments.unwrap_or_default();
        let answer = match (request.request_state, program, &*request.name) {
            (Some(state), ..) => {
                let unknown =
                    || ErrorData::invalid_params("this `requestState` is not one that this server has given", None);
                let state: RequestState = serde_json::from_str(&state).map_err(|_| unknown())?;
                let call = Call { caller, context, run: mcp_run(&state.run).map_err(|_| unknown())? };
                call.resume_with(&state, request.input_responses.unwrap_or_default()).await
            }
            (None, Some(program), _) => self.start(caller, context, program, arguments).await,
            (None, None, GET_RUN | ANSWER_RUN | CANCEL_RUN) => follow(caller, context, &request.name, arguments).await,
            (None, None, name) => {
                let known = tools::all(&programs);
                let hint = did_you_mean(name, known.iter().map(|tool| &*tool.name));
                return Err(ErrorData::invalid_params(
                    format!("there is no tool `{}`; {hint}", json::excerpt(name, 100)),
                    None,
                ));
            }
        };
        answer.or_else(|error| match Problem::from(error) {
            problem if problem.status().is_server_error() => Err(internal_error(service, problem)),
            problem => Ok(results::error(problem.detail).into()),
        })
    }

    async fn start(
        &self,
        caller: &Caller,
        context: &Context,
        program: &Arc<dyn Program>,
        arguments: JsonObject,
    ) -> Result<CallToolResponse, Error> {
        caller.service.who().require(Permission::Start)?;
        let (info, whole) = (program.info(), Value::from(arguments.clone()));
        if json::too_deep(&whole) {
            return Err(Error::InvalidRequest("the arguments are nested too deeply".into()));
        }
        let tools::Start { input, topic, key } = tools::start_of(info, arguments)?;
        let input = program.accept(Arc::new(input)).map_err(Error::Input)?;
        let noted = self.repeats.note(caller, &info.name, key.as_deref(), &whole).await?;
        self.started.lock().insert(context.id.clone(), noted.run.clone());

        let settings = Settings { topic, ..caller.server.runtime.settings().clone() };
        let request = RunRequest::new(program.clone(), Some(noted.run.clone()), input, settings)?;
        caller.service.start(request, DrivenBy::AnyWorker).await.map_err(|error| match error.refusal() {
            Some(Refusal::OtherRun { .. }) => {
                Error::InvalidRequest("this `idempotency_key` was used with other arguments; give a new one".into())
            }
            _ => error,
        })?;
        let answer = Call { caller, context, run: &noted.run }.await_result(Until::EndOrGate).await?;
        noted.answered(caller).await;
        Ok(answer)
    }
}

/// The tools for a client that has no tasks.
async fn follow(
    caller: &Caller,
    context: &Context,
    tool: &str,
    arguments: JsonObject,
) -> Result<CallToolResponse, Error> {
    let (service, run) = (&caller.service, tools::text(&arguments, "run")?);
    let call = Call { caller, context, run: mcp_run(&run)? };
    match tool {
        GET_RUN => call.await_result(Until::EndOrQuestion).await,
        CANCEL_RUN => {
            cancel(service, &run).await?;
            call.current_result().await
        }
        _ => {
            let (report, id) = (service.report(&run).await?, tools::text(&arguments, "question")?);
            let Some(question) =
                open_questions(service, &report).into_iter().find(|question| question.gate.id.to_string() == id)
            else {
                let id = json::excerpt(&id, 20);
                return Err(Error::InvalidRequest(format!(
                    "run {run} has no open question `{id}`; approvals are decided in Stepkeep's inbox"
                )));
            };
            question.answer(service, arguments.get("answer").cloned().unwrap_or_default()).await?;
            call.await_result(Until::EndOrGate).await
        }
    }
}

/// One that has ended stays as it is.
async fn cancel(service: &Service, run: &str) -> Result<(), Error> {
    match service.cancel(mcp_run(run)?, false).await {
        Err(error) if matches!(error.refusal(), Some(Refusal::Ended { .. })) => Ok(()),
        cancelled => cancelled,
    }
}

/// Refuses a run that was not started through MCP, since a model could guess the id of one.
fn mcp_run(id: &str) -> Result<&str, Error> {
    if id.starts_with(ID_PREFIX) { Ok(id) } else { Err(StoreError::NoSuchRun(json::excerpt(id, 140)).into()) }
}

fn protocol_error(service: &Service, error: Error) -> ErrorData {
    match Problem::from(error) {
        problem if problem.status().is_server_error() => internal_error(service, problem),
        problem if problem.status() == StatusCode::FORBIDDEN => ErrorData::invalid_request(problem.detail, None),
        problem => ErrorData::invalid_params(problem.detail, None),
    }
}

fn internal_error(service: &Service, problem: Problem) -> ErrorData {
    ErrorData::internal_error(problem.for_caller(service).detail, None)
}
