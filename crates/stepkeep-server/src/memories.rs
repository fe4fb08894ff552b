//! What agents remember of users.

use axum::Json;
use axum::extract::Query;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepkeep_agent::Memory;
use stepkeep_runtime::{MemoryFilter, Permission};

use crate::conversations::Deleted;
use crate::problem::{Problem, Result};
use crate::route::Route;
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/memories", Permission::ReadOwn, "List what agents remember of a user, newest first", list)
            .query::<MemoryQuery>()
            .answers::<MemoryList>(200),
        Route::delete("/v1/memories", Permission::Start, "Delete a user's memories", delete)
            .query::<MemoryQuery>()
            .answers::<Deleted>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MemoryQuery {
    /// A user leaves it out.
    user: Option<String>,
    /// Only this agent's.
    agent: Option<String>,
    /// Only this one.
    id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct MemoryList {
    memories: Vec<Memory>,
}

impl MemoryQuery {
    fn filter<'a>(&'a self, caller: &'a Caller) -> Result<MemoryFilter<'a>> {
        let user = self.user.as_ref().or(caller.service.who().user().map(|user| &user.name));
        let user = user.ok_or_else(|| Problem::invalid("say whose memories, with `user`"))?;
        Ok(MemoryFilter { user, agent: self.agent.as_deref(), id: self.id.as_deref() })
    }
}

async fn list(caller: Caller, Query(query): Query<MemoryQuery>) -> Result<Json<MemoryList>> {
    Ok(Json(MemoryList { memories: caller.service.memories(query.filter(&caller)?).await? }))
}

async fn delete(caller: Caller, Query(query): Query<MemoryQuery>) -> Result<Json<Deleted>> {
    Ok(Json(Deleted { deleted: caller.service.delete_memories(query.filter(&caller)?).await? }))
}
