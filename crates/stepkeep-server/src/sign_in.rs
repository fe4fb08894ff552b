//! Signing in to the UI through the issuer, by the code flow with PKCE.
//!
//! The page keeps what a sign-in needs between its two halves, so any server can finish one and no cookie is set. It
//! ends with a temporary token, since an ID token often lasts only minutes.

use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stepkeep_engine::random_hex;
use stepkeep_runtime::{Permission, Who};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::auth::{AuthError, bearer};
use crate::oidc::{Challenge, Issuer};
use crate::people::NewToken;
use crate::problem::{Problem, Result};
use crate::request::JsonBody;
use crate::route::{OPEN, Route};
use crate::server::{Api, Caller, Server};

/// Sign-in requests that are being answered at once. They need no token, and each may wait for the issuer.
const MAX_SIGN_INS: usize = 32;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/sign-in", OPEN, "How people sign in here", ways).answers::<Ways>(200),
        Route::post("/v1/sign-in", OPEN, "Begin a sign-in through the issuer", begin)
            .takes::<Begin>()
            .answers::<Begun>(200),
        Route::post("/v1/session", OPEN, "Finish that sign-in, and get a token", finish)
            .takes::<Finish>()
            .answers::<NewToken>(201),
        Route::delete("/v1/session", Permission::SignedIn, "End this token, if it is a temporary one", sign_out)
            .answers::<Value>(200),
    ]
}

#[derive(Clone)]
pub(crate) struct SignInLimit(Arc<Semaphore>);

impl Default for SignInLimit {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_SIGN_INS)))
    }
}

impl SignInLimit {
    fn acquire(&self) -> Result<SemaphorePermit<'_>> {
        let busy = |_| {
            Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many people are signing in at once; try again shortly")
        };
        self.0.try_acquire().map_err(busy)
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SignInWays")]
struct Ways {
    oidc: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "BeginSignIn")]
struct Begin {
    /// The UI's address, as the issuer has it registered.
    redirect_uri: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BegunSignIn")]
struct Begun {
    /// Where the browser goes.
    url: String,
    /// It must come back with this.
    state: String,
    challenge: Challenge,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FinishSignIn")]
struct Finish {
    code: String,
    /// If the browser has come back with one.
    iss: Option<String>,
    challenge: Challenge,
}

async fn ways(State(server): Api) -> Json<Ways> {
    Json(Ways { oidc: server.issuer.is_some() })
}

async fn begin(State(server): Api, Extension(limit): Extension<SignInLimit>, request: Request) -> Result<Json<Begun>> {
    let (issuer, _permit) = (issuer_of(&server)?, limit.acquire()?);
    let JsonBody(Begin { redirect_uri }) = JsonBody::from_request(request, &()).await?;
    let state = random_hex(16)?;
    let challenge = Challenge { redirect_uri, verifier: random_hex(32)?, nonce: random_hex(16)? };
    let url = issuer.sign_in_url(&state, &challenge).await;
    let url = url.map_err(|error| AuthError::from(error).refuse(&server, "/v1/sign-in"))?;
    Ok(Json(Begun { url, state, challenge }))
}

async fn finish(
    State(server): Api,
    Extension(limit): Extension<SignInLimit>,
    request: Request,
) -> Result<(StatusCode, Json<NewToken>)> {
    let (issuer, _permit) = (issuer_of(&server)?, limit.acquire()?);
    let JsonBody(Finish { code, iss, challenge }) = JsonBody::from_request(request, &()).await?;
    let person = issuer.redeem(&code, iss.as_deref(), &challenge).await;
    let person = person.map_err(|error| AuthError::from(error).refuse(&server, "/v1/session"))?;
    tracing::info!(name = person.name, role = person.role.name(), "signed in");
    let session = server.service(Who::Shared("sign-in".into())).mint_token(person, Some(issuer.config.session)).await?;
    Ok((StatusCode::CREATED, Json(session.into())))
}

async fn sign_out(caller: Caller, headers: HeaderMap) -> Result<Json<Value>> {
    caller.service.sign_out(bearer(&headers).unwrap_or_default()).await?;
    Ok(Json(json!({})))
}

fn issuer_of(server: &Server) -> Result<&Arc<Issuer>> {
    server
        .issuer
        .as_ref()
        .ok_or_else(|| Problem::not_found("this server has no issuer; add [oidc] to its stepkeep.toml"))
}
