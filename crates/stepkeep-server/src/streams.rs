//! The bounds on answers that stay open.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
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
pub(crate) struct Place {
    open: Arc<Mutex<Open>>,
    user: Option<String>,
}

impl Streams {
    pub(crate) fn open(&self, user: Option<&str>) -> Result<Place> {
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
        Ok(Place { open: self.0.clone(), user: user.map(String::from) })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        open.all -= 1;
        if let Some(user) = self.user.take()
            && let Some(own @ 2..) = open.by_user.remove(&user)
        {
            open.by_user.insert(user, own - 1);
        }
    }
}
