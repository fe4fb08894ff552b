//! Making an HTTP call, for a tool of type `http` or an operation of an OpenAPI document.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value, json};
use stepkeep_agent::{Caller, Destination, SimpleAction, ToolContext};
use stepkeep_core::{Failure, Impact, Secrets, TryError};
use stepkeep_expr::{Names, Path, Template};
use stepkeep_http::Method;
use stepkeep_tools::{Content, HttpAnswer, HttpCall, Output};

use super::auth::Auth;

/// Turns a call's arguments into a request.
pub(in crate::tool) trait Mapping: Send + Sync {
    fn method(&self) -> Method;

    /// `call` has the method, and the endpoint as its URL. `unused` are the arguments that no template has read.
    fn complete(&self, call: &mut HttpCall, unused: Map<String, Value>, cx: &ToolContext<'_>) -> Result<(), Failure>;

    /// What tells its requests from others to the same endpoint, for the cache.
    fn identity(&self, names: &Names) -> Option<String>;
}

/// What all operations of one API may share.
#[derive(Clone)]
pub(in crate::tool) struct Settings {
    pub(super) headers: Vec<(String, Template)>,
    pub(super) auth: Option<Auth>,
    pub(super) full_response: bool,
}

#[derive(Clone)]
pub(in crate::tool) struct Http {
    pub(in crate::tool) endpoint: Template,
    pub(in crate::tool) settings: Settings,
    pub(in crate::tool) mapping: Arc<dyn Mapping>,
}

#[async_trait]
impl SimpleAction for Http {
    fn default_effect(&self) -> Impact {
        let is_read = matches!(self.mapping.method(), Method::GET | Method::HEAD | Method::OPTIONS);
        if is_read { Impact::Read } else { Impact::Destructive }
    }

    fn open_files(&self) -> u32 {
        1
    }

    fn retries_by_default(&self) -> bool {
        true
    }

    fn destination(&self, names: &Names) -> Option<Destination> {
        let Settings { headers, auth, full_response } = &self.settings;
        let credential = auth.as_ref().map_or(Some(String::new()), |auth| auth.identity(names))?;
        let place = format!("{} {} {credential} {full_response}", self.mapping.method(), self.mapping.identity(names)?);
        Destination::filled(place, [&self.endpoint].into_iter().chain(headers.iter().map(|(_, value)| value)), names)
    }

    async fn send(&self, cx: &ToolContext<'_>) -> Result<Value, TryError> {
        let HttpAnswer { status, headers, content, .. } = self.exchange(self.request(cx)?, cx).await?;
        let body = match content {
            Content::Binary { bytes, .. } if is_attachment(&bytes, cx) => {
                cx.keep_attachments(stepkeep_media::inline(cx.tool_name(), &bytes.bytes)).await
            }
            content => value_of(content, cx),
        };
        if !self.settings.full_response {
            return Ok(body);
        }
        Ok(json!({"status": status, "headers": headers.into_iter().collect::<Value>(), "body": body}))
    }
}

impl Http {
    pub(super) fn request(&self, cx: &ToolContext<'_>) -> Result<HttpCall, Failure> {
        let mut unused = cx.arguments.as_object().cloned().unwrap_or_default();
        // An address such as `/shards/{{ args.id[:2] }}` has only a part of the argument, so that is still sent.
        remove_used_arguments(&mut unused, self.endpoint.unsliced_paths());
        for (name, value) in &self.settings.headers {
            // A header that is only made from an argument, as an idempotency key is, does not take its place.
            let holds_argument = value.is_expression() && !name.eq_ignore_ascii_case("idempotency-key");
            if holds_argument && cx.edition().shapes_http_requests() {
                remove_used_arguments(&mut unused, value.unsliced_paths());
            }
        }
        let key = utf8_percent_encode(&cx.idempotency_key, CONTROLS).to_string();
        let mut call = HttpCall {
            method: self.mapping.method(),
            url: cx.fill(&self.endpoint)?,
            query: Vec::new(),
            headers: vec![("idempotency-key".into(), key)],
            body: stepkeep_tools::Body::None,
            is_write: !cx.effect.is_read(),
        };
        self.mapping.complete(&mut call, unused, cx)?;
        call.headers.extend(cx.fill_pairs(&self.settings.headers)?);
        Ok(call)
    }

    /// No token gets into the result, whichever tool it was granted for.
    pub(super) async fn exchange(&self, call: HttpCall, cx: &ToolContext<'_>) -> Result<HttpAnswer, TryError> {
        let mut secrets = Secrets::default();
        let result = self.send_with_auth(call, cx, &mut secrets).await;
        cx.host.tokens.add_to(&mut secrets);
        match result {
            result if secrets.is_empty() => result,
            Ok(answer) => Ok(answer.redacted(&secrets)),
            Err(mut error) => {
                secrets.redact_text(&mut error.failure_mut().message);
                Err(error)
            }
        }
    }

    /// A call that is refused with an OAuth token is sent once more, with a new one.
    async fn send_with_auth(
        &self,
        mut call: HttpCall,
        cx: &ToolContext<'_>,
        sent: &mut Secrets,
    ) -> Result<HttpAnswer, TryError> {
        let Some(auth) = &self.settings.auth else { return call.send(&cx.host.client, cx.bounds).await };
        let first = auth.credential(cx, None).await?;
        sent.add("token", &first.secret);
        // It goes first, so that a header of the same name under `headers` replaces it.
        call.headers.insert(0, first.header);
        match (call.send(&cx.host.client, cx.bounds).await, auth) {
            (Err(TryError::Final(Failure { status: Some(401), .. })), Auth::Client(_)) => {
                call.headers[0] = auth.credential(cx, Some(&first.secret)).await?.header;
                call.send(&cx.host.client, cx.bounds).await
            }
            (result, _) => result,
        }
    }
}

pub(super) fn remove_used_arguments<'p>(arguments: &mut Map<String, Value>, paths: impl IntoIterator<Item = &'p Path>) {
    for name in paths.into_iter().filter(|path| path.root == "args").filter_map(|path| path.keys.first()) {
        arguments.shift_remove(name);
    }
}

/// A step gets the bytes themselves, which it can pass on as an attachment or in any other way.
fn is_attachment(body: &Output, cx: &ToolContext<'_>) -> bool {
    let is_for_model = cx.caller != Caller::Step && cx.edition().attaches_results();
    is_for_model && !body.cut && stepkeep_media::media_type(&body.bytes).is_some()
}

pub(super) fn value_of(content: Content, cx: &ToolContext<'_>) -> Value {
    let (media_type, bytes) = match content {
        // The quotes round a lone JSON string are no part of what it says.
        Content::Text(text) if text.bytes.starts_with(b"\"") => return cx.read_value(text),
        Content::Text(text) => return cx.read(text),
        Content::Binary { media_type, bytes } => (media_type, bytes),
    };
    let size = bytes.bytes.len();
    match (cx.caller, bytes.cut) {
        (Caller::Step, false) => {
            json!({"media_type": media_type, "size": size, "base64": BASE64_STANDARD.encode(bytes.bytes)})
        }
        (Caller::Step, true) => {
            cx.warn(format!(
                "an answer of {media_type} was left out, since it passes the `max_output` of {size} bytes"
            ));
            json!({"media_type": media_type})
        }
        (_, cut) => {
            let over = if cut { "over " } else { "" };
            format!("[The answer is {over}{size} bytes of {media_type}. It is not text, and is left out.]").into()
        }
    }
}
