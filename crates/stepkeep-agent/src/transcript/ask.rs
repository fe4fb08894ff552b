//! One call of the model.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::{Either, select};
use serde_json::{Value, json};
use stepkeep_core::{EffectKind, Failure, FailureKind, Spend, TryError, Usage, json};
use stepkeep_engine::{Cache, Call, Context, Reply, TextStream, Try};
use stepkeep_llm::{Completion, Contents, Message, Origin, Request, Turn};

use super::{Transcript, unreadable};
use crate::conversation::{History, LineContent, partial_answer};
use crate::{Agent, Host, ModelCall};

/// What a call is assumed to write, for budgets, where its agent sets no `max_tokens`.
const ASSUMED_OUTPUT: u64 = 512;

impl Transcript {
    pub(crate) async fn ask(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<Turn, Failure> {
        self.calls += 1;
        *self.is_live.get_mut() = false;
        let (key, (label, models)) = (self.key(), agent.models_for(&cx.run().settings));
        let mut added = json!(self.unsent);
        if self.is_note_new {
            // For whoever reads the journal.
            added["in_place_of_earlier_work"] = json!(self.window().and_then(|window| window.note()));
        }
        let mut added = Arc::new(added);
        cx.secrets().redact(&mut added);
        let whole = self.with(&added)?;
        let output_tokens = whole.sampling.max_tokens.unwrap_or(ASSUMED_OUTPUT);
        let guess =
            Usage { input_tokens: self.completed(whole.clone()).input_tokens(), output_tokens, ..Usage::default() };
        let cost_nano_usd = host.models.estimate(&models, &guess).ok();
        let call = Call {
            context: self.digest.clone(),
            retry: agent.retry,
            estimate: Spend::from(Usage { cost_nano_usd, ..guess }),
            priced: cost_nano_usd.is_some(),
            cache: agent.cache.map(|lasts| Cache { lasts, scope: json!(models) }),
            is_result: |turn| turn["cut"] != true && turn["partial"] != true,
            ..Call::new(EffectKind::Model, label, added.clone())
        };
        let output = cx.call(&key, call.clone(), |attempt| self.try_once(cx, host, agent, &call, attempt)).await?;
        let turn: Turn = serde_json::from_value(Value::clone(&output)).map_err(unreadable)?;

        self.sent = cx.rewritten(&key).map_or(Ok(whole), |rewritten| self.with(&rewritten))?;
        (self.unsent, self.is_note_new) = (Request::default(), false);
        // Ids and reasoning differ from one provider to the next, and are no part of what was asked.
        let calls: Vec<_> = turn.calls.iter().map(|call| [&call.name, &call.arguments]).collect();
        self.digest = json::digest(&json!([self.digest, added, turn.text, calls])).into();
        let said = if turn.partial { partial_answer(&turn.text) } else { Message::Assistant(turn.clone()) };
        self.sent.messages.push(Arc::new(said));
        Ok(turn)
    }

    /// Within the daily budgets.
    async fn try_once(
        &self,
        cx: &Context,
        host: &Host,
        agent: &Agent,
        call: &Call,
        attempt: Try,
    ) -> Result<Reply, TryError> {
        let origin = Origin { run: cx.run().id.clone(), conversation: cx.unique_name() };
        let mut request = Request { origin, ..self.completed(self.with(&attempt.request)?) };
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
        let held = agent.daily.reserve(cx, call.estimate).await?;
        let held_for_user = match user_budget.reserve(cx, call.estimate).await {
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
        Ok(Reply { output: json!(completion.turn), usage: completion.usage })
    }

    /// An interruption ends it with the text that has been shown.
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
        let mut writing = Writing { cx, history: &self.history, stream: cx.text_stream(&self.key()), has_ended: false };
        let on_text = |text: &str| writing.stream.push(text);
        let completion = match select(pin!(cx.interrupted()), host.models.complete(models, request, &on_text)).await {
            Either::Left(_) => None,
            Either::Right((completion, _)) => Some(completion),
        };
        writing.has_ended = true;
        match completion {
            Some(completion) => Ok(completion.inspect(|_| writing.stream.finish())?),
            None => Ok(Completion::new(Turn { text: writing.stream.shown(), partial: true, ..Turn::default() }, None)),
        }
    }

    /// Only those that are still sent stay in memory.
    async fn add_contents(&self, cx: &Context, request: &mut Request) {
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
        request.contents = contents;
    }
}

/// A stopped call is only dropped. This then notes what its user has seen, for the next turn.
struct Writing<'a> {
    cx: &'a Context,
    history: &'a History,
    stream: TextStream<'a>,
    has_ended: bool,
}

impl Drop for Writing<'_> {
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
