//! A model behind HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use stepkeep_core::format_duration;
use stepkeep_http::header::HeaderValue;
use stepkeep_http::{Client, Response, SendError, open_files, read_up_to, retry_after};

use crate::address::Address;
use crate::answer::Answer;
use crate::profile::Profile;
use crate::wire::Wire;
use crate::{Class, Completion, Model, ModelError, ModelName, OnText, Request, embeddings};

/// How many requests one of Gemini's answers may take.
const MAX_CONTINUATIONS: usize = 16;

/// Past this many, all are forgotten and learned anew.
const MAX_PROFILES: usize = 256;

/// The most bytes in one answer of embeddings.
const MAX_EMBEDDINGS_BYTES: usize = 64 << 20;

pub(crate) struct Remote {
    model: ModelName,
    address: Address,
    client: Arc<Client>,
    /// The longest that the server may say nothing.
    stall_timeout: Duration,
    /// By the settings that they were learned with. A server may refuse one value of a field and take another.
    learned: Mutex<HashMap<String, Profile>>,
}

#[async_trait]
impl Model for Remote {
    async fn complete(&self, request: &Request, on_text: OnText<'_>) -> Result<Completion, ModelError> {
        let key = self.key(None).await?;
        let refusal = match self.complete_with(key.as_deref(), request, on_text).await {
            Err(refusal) if refusal.is_key_refused => refusal,
            result => return result,
        };
        self.complete_with(self.key_after(refusal, key).await?.as_deref(), request, on_text).await
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        let key = self.key(None).await?;
        let refusal = match self.embed_with(key.as_deref(), texts).await {
            Err(refusal) if refusal.is_key_refused => refusal,
            result => return result,
        };
        self.embed_with(self.key_after(refusal, key).await?.as_deref(), texts).await
    }

    fn server(&self) -> Option<String> {
        Some(self.address.base.origin().ascii_serialization())
    }

    async fn probe(&self) -> Result<(), ModelError> {
        let key = self.key(None).await?;
        let request = self.address.to_list_models(key.as_deref())?;
        let mut response = self.send(request).await?;
        // The clouds keep no list at this address.
        let has_no_list = response.status() == 404 && matches!(self.model.provider.as_str(), "bedrock" | "vertex");
        if response.status().is_success() || has_no_list {
            return Ok(());
        }
        Err(self.attributed(read_error(&mut response).await, key.as_deref()))
    }
}

impl Remote {
    pub(crate) fn new(model: ModelName, address: Address, client: Arc<Client>, stall_timeout: Duration) -> Self {
        Self { model, address, client, stall_timeout, learned: Mutex::default() }
    }

    async fn key(&self, refused: Option<&str>) -> Result<Option<String>, ModelError> {
        match &self.address.key {
            Some((_, key)) => key.get(refused).await.map(Some),
            None => Ok(None),
        }
    }

    /// A newer key than the refused one, or else the refusal.
    async fn key_after(&self, refusal: ModelError, refused: Option<String>) -> Result<Option<String>, ModelError> {
        let newer = self.key(refused.as_deref()).await?;
        if newer == refused { Err(refusal) } else { Ok(newer) }
    }

    async fn embed_with(&self, key: Option<&str>, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        let mut request = self.address.to_embed(key)?;
        *request.body_mut() = Some(embeddings::encode(&self.model.name, texts).to_string().into());
        let mut response = self.send(request).await?;
        if !response.status().is_success() {
            return Err(self.attributed(self.unless_stalled(read_error(&mut response)).await?, key));
        }
        let read = self.unless_stalled(read_up_to(&mut response, MAX_EMBEDDINGS_BYTES)).await?;
        let (body, _) = read.map_err(|error| connection_error(SendError::new(&self.address.base, error)))?;
        embeddings::decode(&body, texts.len())
    }

    /// Asks again for as long as each refusal names something that can be changed.
    async fn complete_with(
        &self,
        key: Option<&str>,
        request: &Request,
        on_text: OnText<'_>,
    ) -> Result<Completion, ModelError> {
        let settings = json!(request.sampling).to_string();
        let learned = self.learned.lock().get(&settings).cloned();
        let mut profile = learned.unwrap_or_else(|| Profile::new(self.address.wire, &self.model));
        let mut last_refusal = None;
        loop {
            let (readable, left_out) =
                request.readable(profile.takes).await.map_err(|error| self.explained(error, last_refusal.as_ref()))?;
            let request = &*readable;
            let (body, mut warnings) = self.encode(&profile, request, None);
            warnings.extend(left_out);
            let error = match self.exchange(&profile, key, body, request, on_text).await {
                Ok(mut completion) => {
                    // Only now is it certain that the refusals were read rightly.
                    if last_refusal.is_some() {
                        self.keep_profile(settings, profile.for_later_requests());
                    }
                    let reply = &mut completion.reply;
                    reply.model = self.model.to_string();
                    reply.drops_earlier_native = profile.omits_native;
                    if reply.version == self.model.name {
                        reply.version.clear();
                    }
                    return Ok(Completion { warnings, ..completion });
                }
                Err(error) => self.attributed(error, key),
            };
            let sent = profile.encode(request, &self.model).0.fields;
            if !(profile.learn(&error, request, &sent) || profile.learn_attachments(&error, request)) {
                // A gateway may pass on advice to use a path that it does not serve. Its refusal says more.
                return Err(if error.status == Some(404) { last_refusal.unwrap_or(error) } else { error });
            }
            last_refusal = Some(error);
        }
    }

    /// The body and its warnings. It is returned as bytes, so that no JSON tree stays in memory during the call.
    fn encode(&self, profile: &Profile, request: &Request, continuation: Option<String>) -> (Vec<u8>, Vec<String>) {
        let (mut body, warnings) = profile.encode(request, &self.model);
        if self.address.is_vertex
            && profile.wire == Wire::Anthropic
            && let Some(fields) = body.fields.as_object_mut()
        {
            fields.shift_remove("model");
            fields.insert("anthropic_version".into(), "vertex-2023-10-16".into());
        }
        if let Some(token) = continuation {
            body.fields["continuationToken"] = token.into();
        }
        (body.to_bytes(), warnings)
    }

    /// Adds the model's name and its server's last refusal to an error about an attachment that it cannot take.
    fn explained(&self, error: ModelError, refusal: Option<&ModelError>) -> ModelError {
        let said = refusal.map(|refusal| format!(" (it said: {refusal})")).unwrap_or_default();
        ModelError { message: format!("{}: {}{said}", self.model, error.message), ..error }
    }

    fn keep_profile(&self, settings: String, profile: Profile) {
        let mut learned = self.learned.lock();
        if learned.len() >= MAX_PROFILES {
            learned.clear();
        }
        learned.insert(settings, profile);
    }

    /// Names this model as the one that charged for it, and takes the credentials out.
    fn attributed(&self, mut error: ModelError, key: Option<&str>) -> ModelError {
        for (model, _) in &mut error.wasted {
            *model = self.model.to_string();
        }
        self.address.secrets(key).redact_text(&mut error.message);
        error
    }

    async fn exchange(
        &self,
        profile: &Profile,
        key: Option<&str>,
        body: Vec<u8>,
        request: &Request,
        on_text: OnText<'_>,
    ) -> Result<Completion, ModelError> {
        let _socket = open_files::for_calls().acquire().await;
        let mut answer = Answer::new(profile.wire.decoder(request));
        match self.fetch(profile, key, body, request, &mut answer, on_text).await {
            Ok(None) => answer.finish(on_text),
            // An answer that had said it was complete is good, however its connection ends.
            Ok(Some(cut)) => answer
                .finish(on_text)
                .map_err(|own| if own.class.is_transient() { ModelError { wasted: own.wasted, ..cut } } else { own }),
            Err(error) => Err(answer.charged(error)),
        }
    }

    /// Asks for an answer and for each continuation of it. Returns what cut the connection, if anything did.
    async fn fetch(
        &self,
        profile: &Profile,
        key: Option<&str>,
        mut body: Vec<u8>,
        request: &Request,
        answer: &mut Answer,
        on_text: OnText<'_>,
    ) -> Result<Option<ModelError>, ModelError> {
        for requests in 1..=MAX_CONTINUATIONS {
            let mut sent = self.address.to_complete(profile.wire, &self.model.name, key)?;
            *sent.body_mut() = Some(body.into());
            let mut response = self.send(sent).await?;
            if !response.status().is_success() {
                return Err(Box::pin(self.unless_stalled(read_error(&mut response))).await?);
            }
            let cut = self.read(&mut response, answer, on_text).await?;
            if cut.is_some() || requests == MAX_CONTINUATIONS {
                return Ok(cut);
            }
            let Some(token) = answer.continuation(on_text)? else { break };
            body = self.encode(profile, request, Some(token)).0;
        }
        Ok(None)
    }

    /// Returns what cut the connection, if anything did.
    async fn read(
        &self,
        response: &mut Response,
        answer: &mut Answer,
        on_text: OnText<'_>,
    ) -> Result<Option<ModelError>, ModelError> {
        let cut = |error| connection_error(SendError::new(&self.address.base, error));
        loop {
            match self.unless_stalled(response.chunk()).await.and_then(|chunk| chunk.map_err(cut)) {
                Ok(Some(bytes)) => answer.feed(&bytes, on_text)?,
                Ok(None) => return Ok(None),
                Err(cut) => return Ok(Some(cut)),
            }
        }
    }

    async fn send(&self, request: stepkeep_http::Request) -> Result<Response, ModelError> {
        self.unless_stalled(self.client.send(request)).await?.map_err(connection_error)
    }

    async fn unless_stalled<T>(&self, wait: impl Future<Output = T>) -> Result<T, ModelError> {
        tokio::time::timeout(self.stall_timeout, wait).await.map_err(|_| {
            let message =
                format!("the server said nothing for {}, the `stall_timeout`", format_duration(self.stall_timeout));
            ModelError::new(Class::Transient, message)
        })
    }
}

fn connection_error(error: SendError) -> ModelError {
    ModelError::new(Class::Transient, error.to_string())
}

async fn read_error(response: &mut Response) -> ModelError {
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
