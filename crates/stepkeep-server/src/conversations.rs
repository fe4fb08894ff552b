//! Conversations.

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepkeep_agent::ConversationReport;
use stepkeep_runtime::{Deletion, Permission};
use stepkeep_store::ConversationFilter;

use crate::problem::{Problem, Result};
use crate::request::{Limit, cut_page, page_size, parse_cursor};
use crate::route::Route;
use crate::server::Caller;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/conversations", Permission::ReadOwn, "List conversations, with their messages", list)
            .query::<ConversationQuery>()
            .answers::<ConversationPage>(200),
        Route::delete(
            "/v1/conversations",
            Permission::Administer,
            "Delete the conversations on a user's topic",
            delete,
        )
        .query::<TopicQuery>()
        .answers::<Deleted>(200),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ConversationQuery {
    user: Option<String>,
    topic: Option<String>,
    owner: Option<String>,
    remote: Option<String>,
    cursor: Option<String>,
    limit: Option<Limit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TopicQuery {
    user: String,
    topic: String,
}

#[derive(Serialize, JsonSchema)]
struct ConversationPage {
    conversations: Vec<ConversationReport>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Deleted {
    pub(crate) deleted: usize,
}

async fn list(caller: Caller, Query(query): Query<ConversationQuery>) -> Result<Json<ConversationPage>> {
    let ConversationQuery { user, topic, owner, remote, cursor, limit } = query;
    let (size, after) = (page_size(limit)?, parse_cursor(cursor.as_deref())?.unwrap_or(0));
    let filter = ConversationFilter { user, topic, owner, remote, after, limit: Some(size + 1) };
    let mut found = caller.service.conversations(filter).await?;
    let next = cut_page(&mut found, size, |(number, _)| *number);
    Ok(Json(ConversationPage {
        conversations: found.into_iter().map(|(_, conversation)| conversation).collect(),
        next,
    }))
}

async fn delete(caller: Caller, Query(TopicQuery { user, topic }): Query<TopicQuery>) -> Result<Json<Deleted>> {
    let filter = ConversationFilter { user: Some(user), topic: Some(topic), ..ConversationFilter::default() };
    match caller.service.delete_conversations(filter).await? {
        Deletion::Done { deleted, kept } if kept.is_empty() => Ok(Json(Deleted { deleted })),
        _ => Err(Problem::new(StatusCode::CONFLICT, "a run holds this topic; let it end, or cancel it")),
    }
}
