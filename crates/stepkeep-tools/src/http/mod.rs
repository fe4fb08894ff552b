//! One HTTP request, and what its answer says of whether it took effect.

mod answer;
mod body;

use base64::prelude::{BASE64_STANDARD, Engine};
use stepkeep_core::{Failure, TryError};
use stepkeep_http::header::{HeaderName, HeaderValue};
use stepkeep_http::{Client, Method, Request, Response, SendError, StatusCode, Url, is_transient, retry_after};

pub use self::answer::{Content, HttpAnswer};
pub use self::body::{Body, form_pairs};
use crate::{Bounds, failure};

/// Far more of an error is read than shown, so that no credential is cut in two before it is replaced.
const MAX_ERROR_BODY: usize = 16 << 10;

#[derive(Clone)]
pub struct HttpCall {
    pub method: Method,
    pub url: String,
    /// Added to that of the URL, which it cannot overrule.
    pub query: Vec<(String, String)>,
    /// Of two with one name, the later counts.
    pub headers: Vec<(String, String)>,
    pub body: Body,
    pub is_write: bool,
}

impl HttpCall {
    pub async fn send(&self, client: &Client, bounds: Bounds) -> Result<HttpAnswer, TryError> {
        let request = self.request(client)?;
        let url = request.url().clone();
        bounds
            .in_time(async {
                let response = client.send(request).await.map_err(try_error)?;
                // 303 is how a server says that a write is done.
                if !response.status().is_success() && response.status() != StatusCode::SEE_OTHER {
                    return Err(self.refusal(&url, response).await);
                }
                let limit = if answer::may_be_media(&response) { bounds.max_media } else { bounds.max_output };
                let answer = HttpAnswer::read(response, limit).await;
                answer.map_err(|error| try_error(SendError::new(&url, error)))
            })
            .await
    }

    async fn refusal(&self, url: &Url, response: Response) -> TryError {
        let (status, after, was_redirected) =
            (response.status(), retry_after(response.headers()), response.url() != url);
        let body = match HttpAnswer::read(response, MAX_ERROR_BODY).await.map(|answer| answer.content) {
            Ok(Content::Text(text)) => String::from_utf8_lossy(&text.bytes).trim().to_owned(),
            Ok(Content::Binary { media_type, .. }) => format!("[{media_type}]"),
            Err(_) => String::new(),
        };
        let failure = failure(format!("HTTP {status}: {body}")).with_status(Some(status.as_u16()));
        match status.as_u16() {
            // The gateway does not know what the server behind it did.
            502 | 504 => TryError::Unanswered(failure),
            // Nor does Cloudflare, with 520 and 524. And many servers redirect a request once they have acted on it.
            520 | 524 | 301 | 302 if self.is_write => TryError::Unanswered(failure),
            _ if self.is_write && was_redirected => TryError::Unanswered(failure),
            status if is_transient(status) => TryError::Transient { failure, after },
            _ => TryError::Final(failure),
        }
    }

    fn request(&self, client: &Client) -> Result<Request, Failure> {
        let mut url =
            Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                failure(format!("the endpoint `{}` is not a URL that begins with http:// or https://", self.url))
            })?;
        let fixed: Vec<_> = url.query_pairs().map(|(name, _)| name.into_owned()).collect();
        for (name, value) in &self.query {
            // Many servers take the last of two values, which would let a model overrule the author.
            if fixed.contains(name) {
                return Err(failure(format!("`{name}` is fixed by the endpoint, and cannot be an argument")));
            }
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = Request::new(self.method.clone(), url);
        for (name, value) in &self.headers {
            let (name, value) = header(name, value)?;
            request.headers_mut().insert(name, value);
        }
        self.body.attach_to(request, client)
    }
}

pub(crate) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
    header.ok_or_else(|| failure(format!("the header `{name}` holds a character that no header can")))
}

/// What follows `Basic` in the header.
pub fn basic_auth(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

fn try_error(error: SendError) -> TryError {
    let failure = failure(error.to_string());
    match error {
        SendError::NotSent { .. } => TryError::Transient { failure, after: None },
        SendError::Broken { .. } => TryError::Unanswered(failure),
    }
}
