//! An agent's conversation with its model, and one call on it.
//!
//! The journal gets only what each call adds. A digest that is carried from call to call stands for
//! all before it, so a long conversation is stored and hashed in linear time.

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Settings, Spend, Usage, json};
use stepkeep_engine::{Cache, Call, Context, Reply};
use stepkeep_llm::{Message, Origin, Request, Turn};

use crate::conversation::History;
use crate::{Agent, Host};

/// What a call is assumed to write, for budgets, where its agent sets no `max_tokens`.
const ASSUMED_OUTPUT: u64 = 512;

#[derive(Default)]
pub(crate) struct Transcript {
    /// All that the model has been sent, and has answered.
    sent: Request,
    /// What the next call adds. Only the first has more than messages.
    unsent: Request,
    digest: Value,
    calls: usize,
    /// It is sent after the examples, and no journal holds it.
    pub(crate) history: History,
    examples: usize,
    /// The results in this many messages from the start are no longer sent.
    elided: usize,
    /// Its text is not shown as it comes.
    is_summary: bool,
}

impl Transcript {
    pub(crate) fn new(first: Request, examples: usize, history: History) -> Self {
        Self { unsent: first, digest: history.digest.clone(), examples, history, ..Self::default() }
    }

    /// `digest` stands for the text.
    pub(crate) fn to_summarize(text: String, digest: Value, agent: &Agent, settings: &Settings) -> Self {
        let system =
            "You summarise conversations. Keep names, numbers, decisions, what has been done and what is still open.";
        let words = agent.window.summary_chars().min(3000) / 8;
        let messages =
            vec![Arc::new(Message::user(format!("Summarise the conversation above, in at most {words} words.")))];
        let first =
            Request { system: system.into(), messages, sampling: agent.sampling_for(settings), ..Request::default() };
        Self { is_summary: true, ..Self::new(first, 0, History::of_text(text, digest)) }
    }

    /// Leaves out earlier turns, or failing that, this turn's results but the latest. The calls stay, so
    /// that the model does not make them again. Returns `false` if nothing more can go.
    pub(crate) async fn make_room(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<bool, Failure> {
        let has_results =
            self.sent.messages.iter().skip(self.elided).any(|message| matches!(**message, Message::Tool { .. }));
        if !self.history.halve(cx, host, agent).await? {
            if !has_results {
                return Ok(false);
            }
            self.elided = self.sent.messages.len();
            cx.warn(format!(
                "`{}` overflowed its model's context, so older results of its calls were left out",
                agent.name
            ));
        }
        self.digest = json::digest(&json!([self.digest, self.history.digest, self.elided])).into();
        Ok(true)
    }

    pub(crate) fn push(&mut self, message: Message) {
        self.unsent.messages.push(Arc::new(message));
    }

    /// Without the examples.
    pub(crate) fn into_messages(self) -> Vec<Arc<Message>> {
        self.sent.messages.into_iter().chain(self.unsent.messages).skip(self.examples).collect()
    }

    /// The key of the latest call.
    pub(crate) fn key(&self) -> String {
        format!("model.{}", self.calls)
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls
    }

    pub(crate) async fn ask(&mut self, cx: &Context, host: &Arc<Host>, agent: &Agent) -> Result<Turn, Failure> {
        self.calls += 1;
        let (key, (label, models)) = (self.key(), agent.models_for(&cx.run().settings));
        let mut added = Arc::new(json!(self.unsent));
        cx.secrets().redact(&mut added);
        let whole = self.with(&added)?;
        let output_tokens = whole.sampling.max_tokens.unwrap_or(ASSUMED_OUTPUT);
        let guess =
            Usage { input_tokens: self.with_history(whole.clone()).input_tokens(), output_tokens, ..Usage::default() };
        let cost_nano_usd = host.models.estimate(&models, &guess).ok();
        let estimate = Spend::from(Usage { cost_nano_usd, ..guess });
        let call = Call {
            context: self.digest.clone(),
            retry: agent.retry,
            estimate,
            priced: cost_nano_usd.is_some(),
            cache: agent.cache.map(|lasts| Cache { lasts, scope: json!(models) }),
            is_result: |turn| turn["cut"] != true,
            ..Call::new(EffectKind::Model, label, added.clone())
        };
        let user_budget =
            cx.run().settings.user.as_ref().map(|user| host.user_budget.of_user(user)).unwrap_or_default();
        let (this, key, models, user_budget) = (&*self, key.as_str(), &models, &user_budget);
        let output = cx.call(key, call, |attempt| async move {
            let origin = Origin { run: cx.run().id.clone(), conversation: cx.unique_name() };
            let request = Request { origin, ..this.with_history(this.with(&attempt.request)?) };
            if user_budget.nano_usd.is_some() && cost_nano_usd.is_none() {
                let message = format!(
                    "`{label}` has no price, so `daily_cost_usd` cannot hold; add it to [prices] in stepkeep.toml"
                );
                return Err(Failure::new(FailureKind::Denied, message).into());
            }
            let held = agent.daily.reserve(cx, estimate).await?;
            let held_for_user = match user_budget.reserve(cx, estimate).await {
                Ok(reservation) => reservation,
                Err(error) => {
                    held.settle(cx, Spend::default()).await;
                    return Err(error);
                }
            };
            let stream = (!this.is_summary).then(|| cx.text_stream(key));
            let on_text = |text: &str| {
                if let Some(stream) = &stream {
                    stream.push(text);
                }
            };
            let completion = host.models.complete(models, &request, &on_text).await;
            let spent = match &completion {
                Ok(completion) => completion.usage.map_or(estimate, Spend::from),
                Err(error) => error.usage().map(Spend::from).unwrap_or_default(),
            };
            held.settle(cx, spent).await;
            held_for_user.settle(cx, spent).await;
            let completion = completion?;
            for warning in completion.warnings {
                cx.warn(warning);
            }
            if let Some(stream) = &stream {
                stream.finish();
            }
            Ok(Reply { output: json!(completion.turn), usage: completion.usage })
        });
        let turn: Turn = serde_json::from_value(Value::clone(&*output.await?)).map_err(unreadable)?;

        self.sent = cx.rewritten(key).map_or(Ok(whole), |rewritten| self.with(&rewritten))?;
        self.unsent = Request::default();
        // Ids and reasoning differ from one provider to the next, and are no part of what was asked.
        let calls: Vec<_> = turn.calls.iter().map(|call| [&call.name, &call.arguments]).collect();
        self.digest = json::digest(&json!([self.digest, added, turn.text, calls])).into();
        self.sent.messages.push(Arc::new(Message::Assistant(turn.clone())));
        Ok(turn)
    }

    fn with_history(&self, mut whole: Request) -> Request {
        for message in
            whole.messages.iter_mut().take(self.elided).filter(|message| matches!(***message, Message::Tool { .. }))
        {
            let Message::Tool { results } = Arc::make_mut(message) else { continue };
            for result in results {
                result.text = json::excerpt(&result.text, 200);
            }
        }
        let at = self.examples.min(whole.messages.len());
        whole.messages.splice(at..at, self.history.messages());
        whole
    }

    /// The whole request, given what the next call adds.
    fn with(&self, added: &Data) -> Result<Request, Failure> {
        let added: Request = serde_json::from_value(Value::clone(added)).map_err(unreadable)?;
        if self.sent.messages.is_empty() {
            return Ok(added);
        }
        let mut whole = self.sent.clone();
        whole.messages.extend(added.messages);
        Ok(whole)
    }
}

fn unreadable(error: serde_json::Error) -> Failure {
    Failure::new(FailureKind::Model, format!("a model call was rewritten into something that cannot be read: {error}"))
}
