//! The connections to one server over TLS.
//!
//! One of reqwest's clients keeps a single HTTP/2 connection, and calls that do not fit on it would wait for others to
//! end. So a busy server gets more clients.

use std::sync::Arc;

use hyper_util::client::legacy::connect::Connection;
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, Error};
use tokio::sync::watch;
use tower::util::MapResultLayer;

use crate::CONNECT_TIMEOUT;

/// Servers take about this many requests at once on one connection.
const MAX_IN_FLIGHT: usize = 100;

/// Each request in flight holds a reference to its client.
pub(crate) struct Server {
    /// It negotiates the HTTP version on each connection.
    first: Arc<Client>,
    /// What `first` last negotiated.
    speaks_http2: watch::Receiver<Option<bool>>,
    /// They assume HTTP/2. Otherwise each request of a burst would open a connection of its own.
    others: Mutex<Vec<Arc<Client>>>,
}

impl Server {
    pub(crate) fn new(builder: ClientBuilder) -> Result<Self, Error> {
        let (found, speaks_http2) = watch::channel(None);
        let first = builder.connector_layer(MapResultLayer::new(note_version(found))).build()?;
        Ok(Self { first: first.into(), speaks_http2, others: Mutex::default() })
    }

    pub(crate) async fn client(&self, builder: impl Fn() -> ClientBuilder) -> Result<Arc<Client>, Error> {
        if has_room(&self.first) || !self.speaks_http2().await {
            return Ok(self.first.clone());
        }
        let mut others = self.others.lock();
        if let Some(client) = others.iter().find(|client| has_room(client)) {
            return Ok(client.clone());
        }
        let client = Arc::new(builder().http2_prior_knowledge().build()?);
        others.push(client.clone());
        Ok(client)
    }

    async fn speaks_http2(&self) -> bool {
        let mut found = self.speaks_http2.clone();
        // The requests that were connecting may all have been cancelled, so this may never be known.
        let _ = tokio::time::timeout(CONNECT_TIMEOUT, found.wait_for(Option::is_some)).await;
        *self.speaks_http2.borrow() == Some(true)
    }
}

fn has_room(client: &Arc<Client>) -> bool {
    Arc::strong_count(client) <= MAX_IN_FLIGHT
}

fn note_version<C: Connection, E>(found: watch::Sender<Option<bool>>) -> impl Fn(Result<C, E>) -> Result<C, E> + Clone {
    move |connected| {
        let is_http2 = connected.as_ref().ok().map(|connection| connection.connected().is_negotiated_h2());
        found.send_modify(|known| *known = is_http2.or(*known).or(Some(false)));
        connected
    }
}
