//! `rmcp`'s HTTP client, with a fix for errors that have no id.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use http::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use sse_stream::Sse;

type Headers = HashMap<HeaderName, HeaderValue>;
type Answer<T> = Result<T, StreamableHttpError<stepkeep_http::Error>>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

/// Many servers refuse a request with an error that has no id. `rmcp` would go on waiting for the request's answer.
#[derive(Clone)]
pub(super) struct HttpClient<C>(pub(super) C);

impl<C: StreamableHttpClient<Error = stepkeep_http::Error> + Sync> StreamableHttpClient for HttpClient<C> {
    type Error = stepkeep_http::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Answer<StreamableHttpPostResponse> {
        self.post_message_with_response_limits(url, message, session, token, headers, Default::default()).await
    }

    async fn post_message_with_response_limits(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Answer<StreamableHttpPostResponse> {
        let id = if let ClientJsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let mut answer =
            self.0.post_message_with_response_limits(url, message, session, token, headers, limits).await?;
        if let StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(refusal), _) = &mut answer
            && refusal.id.is_none()
        {
            // This one comes from a handler that broke down, perhaps after it had done the work.
            if refusal.error.code == ErrorCode::INTERNAL_ERROR {
                let said = format!("HTTP 500: {}", refusal.error.message);
                return Err(StreamableHttpError::UnexpectedServerResponse(said.into()));
            }
            refusal.id = id;
        }
        Ok(answer)
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Answer<()> {
        self.0.delete_session(url, session, token, headers).await
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Answer<Events> {
        self.0.get_stream(url, session, last_event, token, headers).await
    }

    async fn get_stream_with_max_sse_event_size(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
        max_size: usize,
    ) -> Answer<Events> {
        self.0.get_stream_with_max_sse_event_size(url, session, last_event, token, headers, max_size).await
    }
}
