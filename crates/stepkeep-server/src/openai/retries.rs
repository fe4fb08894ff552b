//! Finding the run of a chat request that its client has sent before.
//!
//! OpenAI's clients try again by themselves after a timeout, and send no idempotency key. They do say that it is a retry.
//! So a run's id begins with a digest of its request, by which any server on the store finds it.

use std::time::Duration;

use axum::http::HeaderMap;
use serde_json::json;
use stepkeep_core::{Data, Settings, json};
use stepkeep_engine::random_hex;
use stepkeep_runtime::Info;
use stepkeep_store::Filter;

use crate::problem::Result;
use crate::request::delivery;
use crate::server::Caller;

/// The clients' own default.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// The longest that they pause between two tries.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const PAGE: usize = 500;

pub(super) async fn run_id(
    caller: &Caller,
    headers: &HeaderMap,
    program: &Info,
    input: &Data,
    settings: &Settings,
) -> Result<String> {
    let user = caller.service.who().user().map(|user| &user.name);
    match (delivery(headers, "chat"), user) {
        // Two users may send the same key.
        (Some(key), Some(user)) => return Ok(format!("r{:.24}", json::digest(&json!([program.name, user, key])))),
        (Some(key), None) => return Ok(program.run_id_for(&key)),
        (None, _) => {}
    }
    let request = json::digest_list(&[&json!([program.name, user.or(settings.user.as_ref()), settings.topic]), input]);
    let prefix = format!("r{request:.12}-");
    if let Some(age) = max_age_of_first_try(headers)
        && let Some(id) = newest_run(caller, &program.name, &prefix, age).await?
    {
        return Ok(id);
    }
    Ok(prefix + &random_hex(4)?)
}

/// `None` if this is the first try.
fn max_age_of_first_try(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds = |name: &str| Duration::try_from_secs_f64(text(name)?.parse().ok()?).ok();
    let retries: u32 = text("x-stainless-retry-count")?.parse().ok().filter(|retries| *retries > 0)?;
    let timeout = seconds("x-stainless-read-timeout").or(seconds("x-stainless-timeout")).unwrap_or(DEFAULT_TIMEOUT);
    Some(timeout.saturating_add(MAX_PAUSE).saturating_mul(retries))
}

async fn newest_run(caller: &Caller, flow: &str, prefix: &str, max_age: Duration) -> Result<Option<String>> {
    let now = caller.server.runtime.now();
    let mut filter = Filter { flow: Some(flow.into()), newest_first: true, limit: Some(PAGE), ..Filter::default() };
    loop {
        let page = caller.service.list(filter.clone()).await?;
        let Some(last) = page.last() else { return Ok(None) };
        filter.after = Some(last.number);
        for run in page {
            if now.since(run.created) > max_age {
                return Ok(None);
            }
            if run.id.starts_with(prefix) {
                return Ok(Some(run.id));
            }
        }
    }
}
