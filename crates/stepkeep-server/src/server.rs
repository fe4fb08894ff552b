//! What every handler is given.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use stepkeep_core::json;
use stepkeep_runtime::{Actor, Runtime, Service, Who};

use crate::oidc::Issuer;
use crate::problem::{Problem, Result};
use crate::request::origin;
use crate::streams::{StreamPermit, Streams};

pub const DEFAULT_MAX_QUEUED: u64 = 100_000;

pub struct Options {
    pub token: String,
    /// With this many runs queued, it takes no more from requests.
    pub max_queued: u64,
}

pub(crate) struct Server {
    pub(crate) runtime: Runtime,
    pub(crate) options: Options,
    pub(crate) issuer: Option<Arc<Issuer>>,
    streams: Streams,
}

pub(crate) type Api = axum::extract::State<Arc<Server>>;

impl Server {
    pub(crate) fn new(runtime: Runtime, options: Options) -> Self {
        let issuer = runtime.people().oidc.clone().map(|config| Arc::new(Issuer::new(config, runtime.host())));
        Self { runtime, options, issuer, streams: Streams::default() }
    }

    /// For links to this server: its `public_url`, or else where this request has reached it.
    pub(crate) fn address(&self, headers: &HeaderMap) -> String {
        self.runtime.host().public_url.clone().unwrap_or_else(|| origin(headers))
    }

    pub(crate) fn service(&self, who: Who) -> Service {
        let loosest_mode = self.runtime.settings().mode;
        self.runtime.service(Actor { who, loosest_mode, max_queued: Some(self.options.max_queued) })
    }
}

/// Whom the guard has let in. It is a handler's only way to the runs.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) server: Arc<Server>,
    pub(crate) service: Service,
}

impl Caller {
    /// `by` is who the request says that it comes from. It counts only for the server's own token, which has no name.
    pub(crate) fn service_as(&self, by: Option<String>) -> Service {
        match (self.service.who(), by) {
            (Who::Shared(_), Some(by)) if !by.is_empty() => self.server.service(Who::Shared(json::excerpt(&by, 200))),
            _ => self.service.clone(),
        }
    }

    pub(crate) fn open_stream(&self) -> Result<StreamPermit> {
        self.server.streams.open(self.service.who().user().map(|user| user.name.as_str()))
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self> {
        let caller = request.extensions.get().cloned();
        caller.ok_or_else(|| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "an open route has asked for its caller"))
    }
}
