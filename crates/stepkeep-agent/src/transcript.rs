//! An agent's conversation with its model, and one call on it.
//!
//! The journal gets only what each call adds. A digest that is carried from call to call stands for
//! all before it, so a long conversation is stored and hashed in linear time.

use std::sync::Arc;

use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind, Spend, Usage, json};
use stepkeep_engine::{Cache, Call, Context, Reply};
use stepkeep_llm::{Message, Origin, Request, Turn};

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
}

impl Transcript {
    pub(crate) fn new(first: Request) -> Self {
        Self { unsent: first, ..Self::default() }
    }

    pub(crate) fn push(&mut self, message: Message) {
        self.unsent.messages.push(Arc::new(message));
    }

    pub(crate) fn into_messages(self) -> Vec<Arc<Message>> {
        [self.sent.messages, self.unsent.messages].concat()
    }

    /// The key of the latest call.
    pub(crate) fn key(&self) -> String {
        format!("model.{}", self.calls)
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls
    }

    pub(crate) async fn ask(&mut self, cx: &Context, host: &Host, agent: &Agent) -> Result<Turn, Failure> {
        self.calls += 1;
        let (key, (label, models)) = (self.key(), agent.models_for(&cx.run().settings));
        let mut added = Arc::new(json!(self.unsent));
        cx.secrets().redact(&mut added);
        let whole = self.with(&added)?;
        let output_tokens = whole.sampling.max_tokens.unwrap_or(ASSUMED_OUTPUT);
        let guess = Usage { input_tokens: whole.input_tokens(), output_tokens, ..Usage::default() };
        let cost_nano_usd = host.models.estimate(&models, &guess).ok();
        let call = Call {
            context: self.digest.clone(),
            retry: agent.retry,
            estimate: Spend::from(Usage { cost_nano_usd, ..guess }),
            priced: cost_nano_usd.is_some(),
            cache: agent.cache.map(|lasts| Cache { lasts, scope: json!(models), keeps: |turn| turn["cut"] != true }),
            ..Call::new(EffectKind::Model, label, added.clone())
        };
        let (this, key, models) = (&*self, key.as_str(), &models);
        let output = cx.call(key, call, |attempt| async move {
            let origin = Origin { run: cx.run().id.clone(), conversation: cx.address() };
            let request = Request { origin, ..this.with(&attempt.request)? };
            let completion = host.models.complete(models, &request, &|text| cx.stream_text(key, text)).await?;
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
