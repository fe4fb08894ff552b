//! Webhooks. A sender learns which run it has reached, and nothing of that run.

mod body;
mod sender;

use std::sync::Arc;

use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use stepkeep_core::{Data, format_duration};
use stepkeep_engine::Signal;
use stepkeep_expr::{Names, Template};
use stepkeep_manifest::Webhook;
use stepkeep_runtime::{DrivenBy, Program, RunRequest, Who};
use stepkeep_store::StoreError;
use tokio::sync::Semaphore;

use self::sender::{Kind, Sender, SignatureError, TOLERANCE};
use crate::auth::has_bearer_token;
use crate::problem::{Problem, Result};
use crate::request::{RawBody, delivery, delivery_of};
use crate::route::{OPEN, Route};
use crate::server::{Api, Server};

/// Bodies that are held at once before their signatures have been checked.
const MAX_UNVERIFIED: usize = 64;

#[derive(Clone)]
pub(crate) struct UnverifiedLimit(Arc<Semaphore>);

impl Default for UnverifiedLimit {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_UNVERIFIED)))
    }
}

pub(crate) fn routes() -> Vec<Route> {
    let route = Route::post("/hooks/{name}", OPEN, "Fire a webhook, with its own secret", fire)
        .header("X-Hub-Signature-256", "`sha256=` and the body's HMAC. Or sign as Stripe, Slack or Standard Webhooks do, or send the secret as a bearer token or in X-Gitlab-Token.")
        .header("X-GitHub-Delivery", "It fires once for each value.")
        .header("Idempotency-Key", "The same.");
    vec![route.takes::<Value>().answers::<Fired>(201).answers::<Fired>(200)]
}

#[derive(Serialize, JsonSchema)]
struct Fired {
    outcome: Outcome,
    /// The run's.
    id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Outcome {
    Started,
    Repeated,
    Signalled,
    Skipped,
}

async fn fire(
    State(server): Api,
    Path(name): Path<String>,
    Extension(unverified): Extension<UnverifiedLimit>,
    headers: HeaderMap,
    request: Request,
) -> Result<Response> {
    // A stranger is not told which webhooks there are.
    let refusal = || {
        let detail = "no webhook of this name has that secret; sign the body as GitHub, Stripe, Slack or Standard Webhooks do, or send the secret as a bearer token";
        Problem::new(StatusCode::UNAUTHORIZED, detail)
    };
    let (program, hook) = server.runtime.registry().webhook(&name).ok_or_else(refusal)?;
    let secret = hook.secret.as_ref().map_err(|_| refusal())?;
    let sender = Sender::of(&headers);
    let is_known = has_bearer_token(&headers, secret) || sender.has_gitlab_token(secret);
    if !is_known && sender.kind == Kind::Other {
        return Err(refusal());
    }
    let busy =
        |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many webhooks are arriving at once; try again shortly");
    let permit = if is_known { None } else { Some(unverified.0.try_acquire().map_err(busy)?) };
    let body = RawBody::from_request(request, &()).await?;
    if !is_known {
        sender.check_signature(&body.0, secret, server.runtime.now()).map_err(|error| match error {
            SignatureError::Wrong => refusal(),
            SignatureError::Stale => {
                let limit = format_duration(TOLERANCE);
                Problem::new(
                    StatusCode::UNAUTHORIZED,
                    format!("it was signed over {limit} from now; check both clocks"),
                )
            }
        })?;
    }
    drop(permit);
    answer(&server, program, &hook, &headers, &body).await.inspect_err(|problem| {
        tracing::warn!(webhook = name, error = server.runtime.host().redacted(&problem.detail), "refused a webhook");
    })
}

async fn answer(
    server: &Server,
    program: Arc<dyn Program>,
    hook: &Webhook,
    headers: &HeaderMap,
    body: &RawBody,
) -> Result<Response> {
    let sender = Sender::of(headers);
    let body = Arc::new(body::read(body, headers, sender.kind).await?);
    let (status, fired) = if sender.is_probing(&body) {
        skipped()
    } else {
        let signed = sender.delivery_id(&body).map(|id| delivery_of(id.as_bytes(), &hook.name));
        deliver(server, program, hook, &body, sender.event(&body), signed.or(delivery(headers, &hook.name))).await?
    };
    // Slack takes only 200 for a success, and shows its user any other body than the one that it has asked for.
    Ok(match sender.kind {
        Kind::Slack => body["challenge"].as_str().unwrap_or_default().to_owned().into_response(),
        _ => (status, fired).into_response(),
    })
}

fn skipped() -> (StatusCode, Json<Fired>) {
    (StatusCode::OK, Json(Fired { outcome: Outcome::Skipped, id: None }))
}

/// Starts a run, or signals one, unless the webhook's `events` or `if` leave this delivery out.
async fn deliver(
    server: &Server,
    program: Arc<dyn Program>,
    hook: &Webhook,
    body: &Data,
    event: Option<String>,
    delivery: Option<String>,
) -> Result<(StatusCode, Json<Fired>)> {
    let is_listed = hook.events.is_empty() || event.as_ref().is_some_and(|event| hook.events.contains(event));
    let names = Names::default().with("input", body).with("event", &Arc::new(event.into()));
    let invalid =
        |fault: stepkeep_expr::ExprError| Problem::invalid(format!("the body does not fit this webhook: {fault}"));
    if !is_listed || !hook.when.as_ref().map_or(Ok(true), |when| when.holds(&names)).map_err(invalid)? {
        return Ok(skipped());
    }
    let input = hook.input.as_ref().map_or(Ok(body.clone()), |input| input.value(&names)).map_err(invalid)?;
    let fill = |template: &Option<Template>| {
        template.as_ref().map(|template| template.text(&names)).transpose().map_err(invalid)
    };
    let service = server.service(Who::Shared(format!("webhook {}", hook.name)));
    let flow = &program.info().name;
    let (status, outcome, id) = match (fill(&hook.id)?, fill(&hook.signal)?) {
        (Some(id), Some(event)) => {
            if service.summary(&id).await?.flow != *flow {
                return Err(StoreError::NoSuchRun(id).into());
            }
            service.signal(&id, Signal { event, value: input, delivery }).await?;
            (StatusCode::OK, Outcome::Signalled, id)
        }
        (id, _) => {
            let id = id.or(delivery.map(|delivery| program.info().run_id_for(&delivery)));
            let start = async {
                let request = RunRequest::new(program.clone(), id.clone(), input, server.runtime.settings().clone())?;
                service.start(request, DrivenBy::AnyWorker).await
            };
            match (start.await, id) {
                (Ok(started), _) if started.is_new => {
                    (StatusCode::CREATED, Outcome::Started, started.handle.id().into())
                }
                (Ok(started), _) => (StatusCode::OK, Outcome::Repeated, started.handle.id().into()),
                // A repeat need not have the same body.
                (Err(_), Some(id)) if service.summary(&id).await.is_ok_and(|run| run.flow == *flow) => {
                    (StatusCode::OK, Outcome::Repeated, id)
                }
                (Err(error), _) => return Err(error.into()),
            }
        }
    };

    Ok((status, Json(Fired { outcome, id: Some(id) })))
}
