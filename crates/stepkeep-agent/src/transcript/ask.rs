//! One call of the model.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::{Either, select};
use serde::Deserialize;
use serde_json::json;
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Spend, TryError, Usage, json};
use stepkeep_engine::{Cache, Call, Context, Reply, TextStream, Try};
use stepkeep_llm::{Completion, Contents, Message, ModelReply, Origin, Request};

use super::{Transcript, unreadable};
use crate::conversation::{History, LineContent, partial_answer};
use crate::{Agent, Host, ModelCall};

/// What a call is assumed to write, for budgets, where its agent sets no `max_tokens`.
const ASSUMED_OUTPUT: u64 = 512;

impl Transcript {
    pub(crate) async fn ask(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<ModelReply, Failure> {
        self.calls += 1;
        *self.is_live.get_mut() = false;
        let (key, (label, models)) = (self.key(), agent.models_for(&cx.run().settings));
        let (added, whole) = self.next_request(cx)?;
        let origin = Origin { run: cx.run().id.clone(), conversation: cx.unique_name() };
        let request = Request { origin, ..self.with_history(whole.clone()) };
        let output_tokens = whole.sampling.max_tokens.unwrap_or(ASSUMED_OUTPUT);
        let guess = Usage { input_tokens: request.input_tokens(), output_tokens, ..Usage::default() };
        let cost_nano_usd = host.models.estimate(&models, &guess).ok();
        let call = Call {
            context: self.digest.clone(),
            retry: agent.retry,
            estimate: Spend::from(Usage { cost_nano_usd, ..guess }),
            priced: cost_nano_usd.is_some(),
            cache: agent.cache.map(|lasts| Cache { lasts, scope: json!(models) }),
            is_result: |reply| reply["cut"] != true && reply["partial"] != true,
            ..Call::new(EffectKind::Model, label, added.clone())
        };
        let send = |attempt| self.try_once(cx, host, agent, &call, &request, attempt);
        let output = cx.call(&key, call.clone(), send).await?;
        let reply = ModelReply::deserialize(&*output).map_err(unreadable)?;

        self.sent = match cx.rewritten(&key) {
            Some(rewritten) => self.with_recorded(&rewritten)?,
            None => whole,
        };
        self.unsent = Request::default();
        self.is_note_new = false;
        // Ids and reasoning differ from one provider to the next, and are no part of what was asked.
        let calls: Vec<_> = reply.calls.iter().map(|call| [&call.name, &call.arguments]).collect();
        self.digest = json::digest(&json!([self.digest, added, reply.text, calls])).into();
        let said = if reply.partial { partial_answer(&reply.text) } else { Message::Assistant(reply.clone()) };
        self.sent.messages.push(Arc::new(said));
        Ok(reply)
    }

    /// What the call adds, as the journal will have it, and all that has then been sent.
    fn next_request(&self, cx: &Context) -> Result<(Data, Request), Failure> {
        let mut written = json!(self.unsent);
        if self.is_note_new {
            // For whoever reads the journal.
            written["in_place_of_earlier_work"] = json!(self.window().and_then(|window| window.note()));
        }
        let written = Arc::new(written);
        let mut added = written.clone();
        cx.secrets().redact(&mut added);
        let whole = if Arc::ptr_eq(&added, &written) {
            self.extended_by(self.unsent.clone())
        } else {
            self.with_recorded(&added)?
        };
        Ok((added, whole))
    }

    /// Makes one try, within the daily budgets. `request` is sent unless a hook has rewritten the call.
    async fn try_once(
        &self,
        cx: &Context,
        host: &Host,
        agent: &Agent,
        call: &Call,
        request: &Request,
        attempt: Try,
    ) -> Result<Reply, TryError> {
        let mut request = Cow::Borrowed(request);
        if !Arc::ptr_eq(&attempt.request, &call.request) {
            let rewritten = self.with_history(self.with_recorded(&attempt.request)?);
            request = Cow::Owned(Request { origin: request.origin.clone(), ..rewritten });
        }
        self.add_contents(cx, &mut request).await;
        let user_budget =
            cx.run().settings.user.as_ref().map(|user| host.user_budget.of_user(user)).unwrap_or_default();
        if user_budget.nano_usd.is_some() && !call.priced {
            let message = format!(
                "`{}` has no price, so `daily_cost_usd` cannot hold; add it to [prices] in stepkeep.toml",
                call.name
            );
            return Err(Failure::new(FailureKind::Denied, message).into());
        }
        let held = Box::pin(agent.daily.reserve(cx, call.estimate)).await?;
        let held_for_user = match Box::pin(user_budget.reserve(cx, call.estimate)).await {
            Ok(reservation) => reservation,
            Err(error) => {
                held.settle(cx, Spend::default()).await;
                return Err(error);
            }
        };
        let completion = self.complete(cx, host, &agent.models_for(&cx.run().settings).1, &request).await;
        let spent = match &completion {
            Ok(completion) => completion.usage.map_or(call.estimate, Spend::from),
            Err(error) => error.failure().usage.as_deref().copied().map(Spend::from).unwrap_or_default(),
        };
        held.settle(cx, spent).await;
        held_for_user.settle(cx, spent).await;
        let completion = completion?;
        for warning in completion.warnings {
            cx.warn(warning);
        }
        self.is_live.store(true, Ordering::Relaxed);
        Ok(Reply { output: json!(completion.reply), usage: completion.usage })
    }

    /// Sends the request. If a message interrupts it, the reply is partial, and has the text that was shown by then.
    async fn complete(
        &self,
        cx: &Context,
        host: &Host,
        models: &[&str],
        request: &Request,
    ) -> Result<Completion, TryError> {
        if let Some(stand_ins) = &host.stand_ins
            && let Some(scripted) = stand_ins.model(ModelCall { cx, host, key: &self.key(), models, request })
        {
            return scripted;
        }
        if self.is_summary {
            return Ok(host.models.complete(models, request, &|_| {}).await?);
        }
        let mut guard =
            StreamGuard { cx, history: &self.history, stream: cx.text_stream(&self.key()), has_ended: false };
        let on_text = |text: &str| guard.stream.push(text);
        let completion = match select(pin!(cx.interrupted()), host.models.complete(models, request, &on_text)).await {
            Either::Left(_) => None,
            Either::Right((completion, _)) => Some(completion),
        };
        guard.has_ended = true;
        let Some(completion) = completion else {
            return Ok(Completion::new(
                ModelReply { text: guard.stream.shown(), partial: true, ..ModelReply::default() },
                None,
            ));
        };
        let completion = completion?;
        guard.stream.finish();
        Ok(completion)
    }

    /// Gives the request the bytes of its attachments. Those that it no longer has are dropped from memory.
    async fn add_contents(&self, cx: &Context, request: &mut Cow<'_, Request>) {
        let mut contents = BTreeMap::new();
        for attachment in request.attachments() {
            let known = self.contents.lock().get(&attachment.id).cloned();
            let found = match known {
                Some(known) => Some(known),
                None => cx.load_attachment(attachment).await.map(|base64| Arc::new(Contents::new(base64))),
            };
            contents.extend(found.map(|found| (attachment.id.clone(), found)));
        }
        self.contents.lock().clone_from(&contents);
        if !contents.is_empty() {
            request.to_mut().contents = contents;
        }
    }
}

/// A stopped call gets no error: its future is just dropped. This guard then notes what the user has seen, for the next
/// turn.
struct StreamGuard<'a> {
    cx: &'a Context,
    history: &'a History,
    stream: TextStream<'a>,
    has_ended: bool,
}

impl Drop for StreamGuard<'_> {
    fn drop(&mut self) {
        if self.has_ended || std::thread::panicking() || !self.cx.is_stopping() {
            return;
        }
        let text = self.stream.shown();
        if !text.is_empty() {
            self.history.add_line(self.cx, &LineContent::Stopped { text });
        }
    }
}
