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
use stepkeep_engine::{Signal, Started};
use stepkeep_expr::{Names, Template};

use stepkeep_manifest::Webhook;
use stepkeep_store::StoreError;
use tokio::sync::Semaphore;

use super::Api;
use super::guard::bears;
use super::problem::{Problem, Result};
use super::request::{RawBody, delivery};
use super::route::Route;
use crate::Server;
use crate::catalog::Served;

const SIGNATURE: &str = "x-hub-signature-256";

/// Bounds the bodies that are held before anyone knows who sent them.
#[derive(Clone)]
pub(super) struct Senders(Arc<Semaphore>);

impl Default for Senders {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(64)))
    }
}

pub(super) fn routes() -> Vec<Route> {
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
    let (served, hook) = server.catalog.webhook(&name).ok_or_else(refusal)?;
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
    take(&server, &served, &hook, &headers, &body).await.inspect_err(|problem| {
        server.worker.log.warn("refused a webhook", json!({"webhook": name, "error": problem.detail}));
    })
}

async fn take(
    server: &Server,
    served: &Served,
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
    let (status, outcome, id) = match (fill(&hook.id)?, fill(&hook.signal)?) {
        (Some(id), Some(event)) => {
            if server.engine().store().summary(&id).await?.flow != served.name {
                return Err(StoreError::NoSuchRun(id).into());
            }
            server.signal(&id, Signal { event, value: input, delivery }, &format!("webhook {}", hook.name)).await?;
            (StatusCode::OK, Outcome::Signalled, id)
        }
        (id, _) => {
            let new = server.new_run(id.or(delivery.map(|delivery| served.id_for(&delivery))), input)?;
            let id = new.id.clone();
            match server.accept(served, new).await {
                Ok(Started::New) => (StatusCode::CREATED, Outcome::Started, id),
                // A repeat need not have the same body.
                Err(problem)
                    if !server.engine().store().summary(&id).await.is_ok_and(|run| run.flow == served.name) =>
                {
                    return Err(problem);
                }
                Ok(Started::Existing) | Err(_) => (StatusCode::OK, Outcome::Repeated, id),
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
