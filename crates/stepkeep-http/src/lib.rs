//! The one HTTP client, and the few facts about answers that models and tools both need.

pub mod open_files;
mod server;
mod tls;

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap, LOCATION, RANGE, RETRY_AFTER};
use reqwest::redirect::{Action, Attempt, Policy};
pub use reqwest::{Error, Method, Request, RequestBuilder, Response, StatusCode, Url, header, multipart};
use rustls::ClientConfig;

use self::server::Server;

const MAX_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Past this many, all are forgotten. Their calls in flight go on.
const MAX_SERVERS: usize = 256;

/// Never repeats a request by itself: only its caller knows whether that is safe.
#[derive(Default)]
pub struct Client {
    loopback: OnceLock<reqwest::Client>,
    /// Honours the proxy variables.
    remote: OnceLock<reqwest::Client>,
    /// Those with TLS, by origin.
    servers: Mutex<HashMap<String, Arc<Server>>>,
    tls: OnceLock<ClientConfig>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("cannot connect to {origin}: {reason}")]
    NotSent { origin: String, reason: String },
    #[error("the connection to {origin} broke: {reason}")]
    Broken { origin: String, reason: String },
}

impl SendError {
    /// Leaves the URL's path and query out, since they may hold a credential.
    pub fn new(url: &Url, error: Error) -> Self {
        let origin = url.origin().ascii_serialization();
        let error = error.without_url();
        let reason = root_cause(&error).unwrap_or_else(|| error.to_string());
        if error.is_connect() || error.is_builder() {
            Self::NotSent { origin, reason }
        } else {
            Self::Broken { origin, reason }
        }
    }
}

/// The innermost cause, if there is one. The error itself would show the URL, which may hold a credential.
pub fn root_cause(error: &Error) -> Option<String> {
    std::iter::successors(error.source(), |cause| (*cause).source()).last().map(ToString::to_string)
}

impl Client {
    /// Follows redirects for GET and HEAD only, and takes no credential to another origin.
    pub fn send(&self, mut request: Request) -> BoxFuture<'_, Result<Response, SendError>> {
        Box::pin(async move {
            let mut redirects = 0;
            loop {
                let url = request.url().clone();
                let may_follow = matches!(*request.method(), Method::GET | Method::HEAD) && redirects < MAX_REDIRECTS;
                let copy = if may_follow { request.try_clone() } else { None };
                let response = self.send_once(request).await.map_err(|error| match SendError::new(&url, error) {
                    // The server that redirected it did get it.
                    SendError::NotSent { origin, reason } if redirects > 0 => SendError::Broken { origin, reason },
                    error => error,
                })?;
                let (Some(copy), Some(target)) = (copy, redirect_target(&url, &response)) else {
                    return Ok(response);
                };
                request = copy;
                redirects += 1;
                if target.origin() != url.origin() {
                    let kept =
                        request.headers().iter().filter(|(name, _)| [RANGE, ACCEPT, ACCEPT_ENCODING].contains(name));
                    *request.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
                    *request.body_mut() = None;
                }
                *request.url_mut() = target;
            }
        })
    }

    async fn send_once(&self, request: Request) -> Result<Response, Error> {
        let url = request.url();
        if url.scheme() != "https" {
            return self.for_url(url)?.execute(request).await;
        }
        let client = self.server(url)?.client(|| self.builder(url)).await?;
        let mut response = client.execute(request).await?;
        response.extensions_mut().insert(client);
        Ok(response)
    }

    fn server(&self, url: &Url) -> Result<Arc<Server>, Error> {
        let (origin, mut servers) = (url.origin().ascii_serialization(), self.servers.lock());
        if let Some(server) = servers.get(&origin) {
            return Ok(server.clone());
        }
        if servers.len() >= MAX_SERVERS {
            servers.clear();
        }
        let server = Arc::new(Server::new(self.builder(url))?);
        servers.insert(origin, server.clone());
        Ok(server)
    }

    /// It follows no redirect.
    pub fn for_url(&self, url: &Url) -> Result<&reqwest::Client, Error> {
        let slot = if is_loopback(url) { &self.loopback } else { &self.remote };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let client = self.builder(url).build()?;
        Ok(slot.get_or_init(|| client))
    }

    /// For a library that makes its own requests to one server. It follows 307 and 308 within that origin.
    pub fn for_server(url: &Url) -> Result<reqwest::Client, Error> {
        Self::default().builder(url).redirect(Policy::custom(follow_within_origin)).build()
    }

    fn builder(&self, url: &Url) -> reqwest::ClientBuilder {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls.get_or_init(tls::config).clone())
            .user_agent(concat!("stepkeep/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            // Servers commonly close an idle connection at 5 s, and a write sent just then is in doubt.
            .pool_idle_timeout(Duration::from_secs(4));
        if is_loopback(url) { builder.no_proxy() } else { builder }
    }
}

fn redirect_target(from: &Url, response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    from.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

fn follow_within_origin(attempt: Attempt<'_>) -> Action {
    let (status, target) = (attempt.status(), attempt.url());
    let keeps_request = matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let is_same_origin = attempt.previous().iter().all(|url| url.origin() == target.origin());
    if keeps_request && is_same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        return attempt.follow();
    }
    let target = format!("{}{}", target.origin().ascii_serialization(), target.path());
    attempt.error(format!("HTTP {status} leads to {target}; if that is right, use it as the address"))
}

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// The start of a body, unpacked, and whether there was more.
pub async fn read_up_to(response: &mut Response, limit: usize) -> Result<(Vec<u8>, bool), Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// A body as text, by the charset that its answer's headers declare.
pub async fn decode(headers: &HeaderMap, body: Vec<u8>) -> String {
    let mut answer = http::Response::new(body);
    answer.headers_mut().extend(headers.get(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind.clone())));
    // It is all in memory, so reading it cannot fail.
    Response::from(answer).text().await.unwrap_or_default()
}

/// Whether an answer with this status is worth asking for again.
pub fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// How long the server asks its client to wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
    let millis = text("retry-after-ms").and_then(|millis| millis.parse::<f64>().ok());
    let exact = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
    exact.or_else(|| parse_retry_after(text(RETRY_AFTER.as_str())?))
}

/// Reads the value of a `Retry-After` header: seconds, or a date.
pub fn parse_retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Duration::try_from(date.duration_since(jiff::Timestamp::now())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_from_seconds_milliseconds_or_a_date() {
        let pause = |name: &'static str, value: &str| {
            retry_after(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(pause("retry-after", "2"), Some(Duration::from_secs(2)));
        assert_eq!(pause("retry-after-ms", "1500"), Some(Duration::from_millis(1500)));
        assert!(pause("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT").unwrap() > Duration::from_secs(86_400));
        for junk in ["-1", "NaN", "1e999", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"] {
            assert_eq!(pause("retry-after", junk), None, "{junk}");
        }
    }
}
