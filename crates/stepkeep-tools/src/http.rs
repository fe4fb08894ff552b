use serde_json::{Map, Value};
use stepkeep_core::{TryError, json};
use stepkeep_http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use stepkeep_http::{Client, Method, Request, SendError, StatusCode, Url, is_transient, read_up_to, retry_after};

use crate::{Bounds, Output, failure};

pub struct HttpCall {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Sent in the query or as a JSON body, as the method suggests.
    pub arguments: Map<String, Value>,
    pub is_write: bool,
}

impl HttpCall {
    pub async fn send(self, client: &Client, bounds: Bounds) -> Result<Output, TryError> {
        let is_write = self.is_write;
        let request = self.request()?;
        let url = request.url().clone();
        bounds
            .in_time(async {
                let mut response = client.send(request).await.map_err(unreached)?;
                let (status, after) = (response.status(), retry_after(response.headers()));
                // 303 is how a server says that a write is done.
                if status.is_success() || status == StatusCode::SEE_OTHER {
                    let body = read_up_to(&mut response, bounds.max_output).await;
                    let (bytes, cut) = body.map_err(|error| unreached(SendError::new(&url, error)))?;
                    return Ok(Output { bytes, cut });
                }
                // Far more is read than shown, so that no credential is cut in two before it is replaced.
                let (body, _) = read_up_to(&mut response, 16 << 10).await.unwrap_or_default();
                let failure = failure(format!("HTTP {status}: {}", String::from_utf8_lossy(&body).trim()));
                let failure = failure.with_status(Some(status.as_u16()));
                let was_redirected = *response.url() != url;
                Err(match status.as_u16() {
                    // The gateway does not know what the server behind it did.
                    502 | 504 => TryError::Unanswered(failure),
                    // Nor does Cloudflare, with 520 and 524. And many servers redirect a request once they have acted on it.
                    520 | 524 | 301 | 302 if is_write => TryError::Unanswered(failure),
                    _ if is_write && was_redirected => TryError::Unanswered(failure),
                    status if is_transient(status) => TryError::Transient { failure, after },
                    _ => TryError::Final(failure),
                })
            })
            .await
    }

    fn request(self) -> Result<Request, TryError> {
        let mut url =
            Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                failure(format!("the endpoint `{}` is not a URL that begins with http:// or https://", self.url))
            })?;
        let in_query = matches!(self.method, Method::GET | Method::HEAD | Method::DELETE);
        if in_query {
            let fixed: Vec<_> = url.query_pairs().map(|(name, _)| name.into_owned()).collect();
            for (name, value) in &self.arguments {
                // Many servers take the last of two values, which would let a model overrule the author.
                if fixed.contains(name) {
                    return Err(failure(format!("`{name}` is fixed by the endpoint, and cannot be an argument")).into());
                }
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                for value in values.iter().filter(|value| !value.is_null()) {
                    url.query_pairs_mut().append_pair(name, &json::to_text(value));
                }
            }
        }
        let mut request = Request::new(self.method, url);
        if !in_query {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(Value::Object(self.arguments).to_string().into());
        }
        for (name, value) in &self.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
            let (name, value) =
                header.ok_or_else(|| failure(format!("the header `{name}` holds a character that no header can")))?;
            request.headers_mut().insert(name, value);
        }
        Ok(request)
    }
}

fn unreached(error: SendError) -> TryError {
    let failure = failure(error.to_string());
    match error {
        SendError::NotSent { .. } => TryError::Transient { failure, after: None },
        SendError::Broken { .. } => TryError::Unanswered(failure),
    }
}
