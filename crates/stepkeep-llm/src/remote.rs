//! A model behind HTTP.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use stepkeep_core::format_duration;
use stepkeep_http::header::{CONTENT_TYPE, HeaderValue};
use stepkeep_http::{Client, Method, Response, SendError, open_files, read_up_to, retry_after};

use crate::answer::Answer;
use crate::provider::Address;
use crate::wire::Wire;
use crate::{Class, Completion, Message, Model, ModelError, ModelName, OnText, Request, Turn};

pub(crate) struct Remote {
    pub(crate) model: ModelName,
    pub(crate) address: Address,
    pub(crate) client: Arc<Client>,
    /// The longest that the server may say nothing.
    pub(crate) stall_timeout: Duration,
}

#[async_trait]
impl Model for Remote {
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let mut completion = match self.exchange(request, on_text).await {
            Err(error) => self.exchange(&without_cause(request, &error).ok_or(error)?, on_text).await?,
            Ok(completion) => completion,
        };
        completion.turn.model = self.model.to_string();
        Ok(completion)
    }

    fn server(&self) -> Option<String> {
        Some(self.address.base.origin().ascii_serialization())
    }

    async fn probe(&self) -> Result<(), ModelError> {
        let request = self.http_request(Method::GET, self.address.wire.path_of_list())?;
        let mut response = self.unless_stalled(self.client.send(request)).await?.map_err(broken)?;
        if response.status().is_success() { Ok(()) } else { Err(refusal(&mut response).await) }
    }
}

impl Remote {
    async fn exchange(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let _socket = open_files::for_calls().acquire().await;
        let wire = self.address.wire;
        let mut sent = self.http_request(Method::POST, &wire.path(&self.model.name))?;
        if wire == Wire::Gemini {
            sent.url_mut().query_pairs_mut().append_pair("alt", "sse");
        }
        *sent.body_mut() = serde_json::to_vec(&wire.encode(request, &self.model)).ok().map(Into::into);
        let mut response = self.unless_stalled(self.client.send(sent)).await?.map_err(broken)?;
        if !response.status().is_success() {
            return Err(self.unless_stalled(refusal(&mut response)).await?);
        }
        let mut answer = Answer::new(wire.decoder(request));
        let cut = |error| broken(SendError::new(&self.address.base, error));
        loop {
            match self.unless_stalled(response.chunk()).await.and_then(|chunk| chunk.map_err(cut)) {
                Ok(Some(bytes)) => answer.feed(&bytes, on_text)?,
                Ok(None) => return answer.finish(on_text),
                // An answer that had said it was complete is good, however its connection ends.
                Err(error) => {
                    return answer.finish(on_text).map_err(|own| if own.class.is_transient() { error } else { own });
                }
            }
        }
    }

    fn http_request(&self, method: Method, path: &str) -> Result<stepkeep_http::Request, ModelError> {
        let Address { base, headers, .. } = &self.address;
        let mut url = base.clone();
        url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
        let mut sent = stepkeep_http::Request::new(method, url);
        sent.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in headers {
            let unfit = |_| {
                ModelError::new(
                    Class::Invalid,
                    format!("the key for `{}` holds a character that no header can", self.model),
                )
            };
            sent.headers_mut().insert(*name, value.parse().map_err(unfit)?);
        }
        Ok(sent)
    }

    async fn unless_stalled<T>(&self, wait: impl Future<Output = T>) -> Result<T, ModelError> {
        tokio::time::timeout(self.stall_timeout, wait).await.map_err(|_| {
            let message =
                format!("the server said nothing for {}, the `stall_timeout`", format_duration(self.stall_timeout));
            ModelError::new(Class::Transient, message)
        })
    }
}

fn broken(error: SendError) -> ModelError {
    ModelError::new(Class::Transient, error.to_string())
}

async fn refusal(response: &mut Response) -> ModelError {
    let (body, _) = read_up_to(response, 64 << 10).await.unwrap_or_default();
    let mut error = ModelError::of_answer(response.status().as_u16(), &body);
    error.retry_after = retry_after(response.headers()).or(error.retry_after);
    match response.headers().get("x-should-retry").map(HeaderValue::as_bytes) {
        Some(b"false") if error.class.is_transient() => error.class = Class::Invalid,
        Some(b"true") if error.class == Class::Invalid => error.class = Class::Transient,
        _ => {}
    }
    error
}

/// The request without the optional part that the server has just refused, if that is what happened.
fn without_cause(request: &Request, error: &ModelError) -> Option<Request> {
    let message = Some(error.message.to_lowercase())
        .filter(|_| matches!(error.status, Some(400 | 422)) && error.class == Class::Invalid)?;
    let blames = |words: &[&str]| words.iter().any(|word| message.contains(word));
    if request.schema.is_some() && request.tools.is_empty() && blames(&["schema", "response_format", "output_config"]) {
        return Some(Request { schema: None, ..request.clone() });
    }
    let messages = request.messages.iter().map(|message| match &**message {
        Message::Assistant(turn) => Arc::new(Message::Assistant(Turn { native: None, ..turn.clone() })),
        _ => message.clone(),
    });
    let plain =
        blames(&["encrypted", "signature"]).then(|| Request { messages: messages.collect(), ..request.clone() });
    plain.filter(|plain| plain != request)
}
