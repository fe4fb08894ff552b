//! Who the caller is, tokens, and forgetting a user.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepkeep_core::{Data, GateId, Timestamp, parse_duration};
use stepkeep_engine::RunSecrets;
use stepkeep_runtime::{Forgotten, Permission, Person, Role, TokenReport};

use crate::problem::{Problem, Result};
use crate::request::JsonBody;
use crate::route::Route;
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/me", Permission::SignedIn, "Whom this token stands for", me).answers::<Me>(200),
        Route::post("/v1/tokens", Permission::Administer, "Mint a short-lived token for a user", mint)
            .takes::<MintToken>()
            .answers::<NewToken>(201),
        Route::get("/v1/tokens", Permission::Administer, "List the named tokens", list).answers::<Tokens>(200),
        Route::delete(
            "/v1/tokens/{name}",
            Permission::Administer,
            "Revoke a person's tokens, sessions and links",
            revoke,
        )
        .answers::<Revoked>(200),
        Route::delete("/v1/users/{name}", Permission::Administer, "Remove all that is a user's", forget)
            .answers::<Forgotten>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Me {
    /// The server's own token has none.
    name: Option<String>,
    role: Role,
    groups: Vec<String>,
    flows: Option<Vec<String>>,
    expires_at: Option<Timestamp>,
    /// For a link: all that it opens.
    link: Option<LinkedGate>,
}

#[derive(Serialize, JsonSchema)]
struct LinkedGate {
    run: String,
    gate: GateId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MintToken {
    user: String,
    /// The only ones that they can start and see.
    #[schemars(length(min = 1))]
    flows: Vec<String>,
    /// An object, which each of their runs gets.
    context: Option<Data>,
    /// Each of their runs gets these too. The token does not show them.
    #[serde(default)]
    secrets: RunSecrets,
    /// Such as `15m`, and at most `1d`. Default: `1h`.
    expires_in: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NewToken {
    token: String,
    expires_at: Option<Timestamp>,
}

impl From<(String, Person)> for NewToken {
    fn from((token, person): (String, Person)) -> Self {
        Self { token, expires_at: person.expires }
    }
}

#[derive(Serialize, JsonSchema)]
struct Tokens {
    tokens: Vec<TokenReport>,
}

#[derive(Serialize, JsonSchema)]
struct Revoked {
    revoked: usize,
}

async fn me(caller: Caller) -> Json<Me> {
    let Some(person) = caller.service.who().person() else {
        return Json(Me {
            name: None,
            role: Role::Admin,
            groups: Vec::new(),
            flows: None,
            expires_at: None,
            link: None,
        });
    };
    let Person { name, role, groups, flows, expires, link, .. } = Person::clone(person);
    let link = link.map(|link| LinkedGate { run: link.run, gate: link.gate });
    Json(Me { name: Some(name), role, groups, flows, expires_at: expires, link })
}

async fn mint(caller: Caller, JsonBody(asked): JsonBody<MintToken>) -> Result<(StatusCode, Json<NewToken>)> {
    let MintToken { user, flows, context, secrets, expires_in } = asked;
    for flow in &flows {
        caller.service.program(flow)?;
    }
    let lifetime = expires_in.as_deref().map(parse_duration).transpose().map_err(Problem::invalid)?;
    let person = Person { flows: Some(flows), context, secrets, ..Person::new(user, Role::User) };
    Ok((StatusCode::CREATED, Json(caller.service.mint_token(person, lifetime).await?.into())))
}

async fn list(caller: Caller) -> Result<Json<Tokens>> {
    Ok(Json(Tokens { tokens: caller.service.tokens().await? }))
}

async fn revoke(caller: Caller, Path(name): Path<String>) -> Result<Json<Revoked>> {
    Ok(Json(Revoked { revoked: caller.service.revoke_tokens(&name).await? }))
}

async fn forget(caller: Caller, Path(name): Path<String>) -> Result<Json<Forgotten>> {
    Ok(Json(caller.service.forget(&name).await?))
}
