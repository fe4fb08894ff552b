//! Answers that stay open: the limits on their number, and server-sent events.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::problem::{Problem, Result};

const MAX_STREAMS: usize = 512;
/// So that no user can take them all.
const MAX_STREAMS_OF_USER: usize = 16;

#[derive(Default)]
pub(crate) struct Streams(Arc<Mutex<Open>>);

#[derive(Default)]
struct Open {
    all: usize,
    by_user: HashMap<String, usize>,
}

/// A stream counts until this is dropped.
pub(crate) struct StreamPermit {
    open: Arc<Mutex<Open>>,
    user: Option<String>,
}

impl Streams {
    pub(crate) fn open(&self, user: Option<&str>) -> Result<StreamPermit> {
        let full = |limit| {
            Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("the limit of {limit} streams is reached; close one"))
        };
        let mut open = self.0.lock();
        if open.all >= MAX_STREAMS {
            return Err(full(MAX_STREAMS));
        }
        if let Some(user) = user {
            let own = open.by_user.entry(user.into()).or_default();
            if *own >= MAX_STREAMS_OF_USER {
                return Err(full(MAX_STREAMS_OF_USER));
            }
            *own += 1;
        }
        open.all += 1;
        Ok(StreamPermit { open: self.0.clone(), user: user.map(String::from) })
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        open.all -= 1;
        if let Some(user) = &self.user
            && let Some(own) = open.by_user.get_mut(user)
        {
            *own -= 1;
            if *own == 0 {
                open.by_user.remove(user);
            }
        }
    }
}

/// Server-sent events. Asks `next` for more until it has none. It is asked only as fast as the reader reads.
pub(crate) fn sse<S: Send + 'static, F>(source: S, next: impl Fn(S) -> F + Send + 'static) -> Response
where
    F: Future<Output = Option<(Vec<Event>, S)>> + Send + 'static,
{
    let events = stream::unfold(source, next).flat_map(stream::iter).map(Ok::<_, Infallible>);
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
