//! `?wait=SECONDS`: an answer that is held back until its run has ended, or is at a gate.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::problem::{Problem, Result};
use crate::server::Caller;
use crate::streams::StreamPermit;

const MAX_WAIT_SECONDS: u32 = 300;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct WaitQuery {
    /// Answer once the run has ended or is at a gate, or else after this many seconds.
    #[schemars(range(max = 300))]
    wait: Option<u32>,
}

/// A handler adds this to its answer. The guard does the waiting, so that it counts as a stream and not as a request.
#[derive(Clone)]
pub(crate) struct Wait {
    run: String,
    limit: Duration,
    _permit: Arc<StreamPermit>,
}

impl WaitQuery {
    pub(crate) fn check(self, run: &str, caller: &Caller) -> Result<Option<Extension<Wait>>> {
        let seconds = match self.wait {
            None | Some(0) => return Ok(None),
            Some(seconds @ ..=MAX_WAIT_SECONDS) => seconds,
            Some(_) => return Err(Problem::invalid(format!("`wait` is at most {MAX_WAIT_SECONDS} seconds"))),
        };
        let (limit, permit) = (Duration::from_secs(seconds.into()), Arc::new(caller.open_stream()?));
        Ok(Some(Extension(Wait { run: run.into(), limit, _permit: permit })))
    }
}

/// The same answer with the run as it is after the wait, if it asks for one.
pub(crate) async fn after_wait(caller: &Caller, mut response: Response) -> Response {
    let Some(wait) = response.extensions_mut().remove::<Wait>() else { return response };
    tokio::select! {
        _ = caller.service.await_end_or_gate(&wait.run) => {}
        () = tokio::time::sleep(wait.limit) => {}
        () = caller.server.runtime.stopped() => {}
    }
    match caller.report(&wait.run).await {
        Ok(report) => (response.status(), report).into_response(),
        // The run has been stored, and its caller must learn its id.
        Err(_) => response,
    }
}
