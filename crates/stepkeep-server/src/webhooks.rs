//! Webhooks. A sender learns which run it has reached, and nothing of that run.

use std::sync::Arc;

use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use stepkeep_core::json::{hex, sha256};
use stepkeep_engine::Signal;
use stepkeep_expr::{Names, Template};

use stepkeep_manifest::Webhook;
use stepkeep_runtime::{DrivenBy, Program, RunRequest};
use stepkeep_store::StoreError;
use tokio::sync::Semaphore;

use crate::guard::bears;
use crate::problem::{Problem, Result};
use crate::request::{RawBody, delivery};
use crate::route::Route;
use crate::server::Api;
use crate::server::Server;

const SIGNATURE: &str = "x-hub-signature-256";

/// Bounds the bodies that are held before anyone knows who sent them.
#[derive(Clone)]
pub(crate) struct Senders(Arc<Semaphore>);

impl Default for Senders {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(64)))
    }
}

pub(crate) fn routes() -> Vec<Route> {
    let route = Route::post("/hooks/{name}", "Fire a webhook, with its own secret", fire)
        .open()
        .header("X-Hub-Signature-256", "`sha256=` and the body's HMAC. Or send the secret as a bearer token.")
        .header("X-GitHub-Delivery", "It fires once for each value.")
        .header("Idempotency-Key", "The same.");
    vec![route.takes::<serde_json::Value>().answers::<Fired>(201).answers::<Fired>(200)]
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
    Extension(senders): Extension<Senders>,
    headers: HeaderMap,
    request: Request,
) -> Result<(StatusCode, Json<Fired>)> {
    // A stranger is not told which webhooks there are.
    let refusal = || {
        let detail = "no webhook of this name has that secret; sign the body in X-Hub-Signature-256, or send the secret as a bearer token";
        Problem::new(StatusCode::UNAUTHORIZED, detail)
    };
    let (program, hook) = server.runtime.registry().webhook(&name).ok_or_else(refusal)?;
    let secret = hook.secret.as_ref().map_err(|_| refusal())?;
    let is_known = bears(&headers, secret);
    if !is_known && !headers.contains_key(SIGNATURE) {
        return Err(refusal());
    }
    let busy =
        |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many webhooks are arriving at once; try again shortly");
    let turn = senders.0.try_acquire_many(u32::from(!is_known)).map_err(busy)?;
    let body = RawBody::from_request(request, &()).await?;
    if !is_known && !is_signed(&headers, &body.0, secret) {
        return Err(refusal());
    }
    drop(turn);
    take(&server, program, &hook, &headers, &body).await.inspect_err(|problem| {
        tracing::warn!(webhook = name, error = server.runtime.host().redacted(&problem.detail), "refused a webhook");
    })
}

async fn take(
    server: &Server,
    program: Arc<dyn Program>,
    hook: &Webhook,
    headers: &HeaderMap,
    body: &RawBody,
) -> Result<(StatusCode, Json<Fired>)> {
    let (input, delivery) = (Arc::new(body.json()?.unwrap_or(json!({}))), delivery(headers, &hook.name));
    let names = Names::default().with("input", &input);
    let unfit =
        |fault: stepkeep_expr::ExprError| Problem::unfit(format!("the body does not fit this webhook: {fault}"));
    if !hook.when.as_ref().map_or(Ok(true), |when| when.holds(&names)).map_err(unfit)? {
        return Ok((StatusCode::OK, Json(Fired { outcome: Outcome::Skipped, id: None })));
    }
    let fill = |template: &Option<Template>| {
        template.as_ref().map(|template| template.text(&names)).transpose().map_err(unfit)
    };
    let service = server.service_for(Some(format!("webhook {}", hook.name)));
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

/// It compares digests, so the time that it takes tells nothing of the signature.
fn is_signed(headers: &HeaderMap, body: &[u8], secret: &str) -> bool {
    let (Some(given), Ok(mac)) = (headers.get(SIGNATURE), Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()))
    else {
        return false;
    };
    let right = format!("sha256={}", hex(&mac.chain_update(body).finalize().into_bytes()));
    sha256(&given.as_bytes().to_ascii_lowercase()) == sha256(right.as_bytes())
}
