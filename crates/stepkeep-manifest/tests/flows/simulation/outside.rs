//! Tools and a model, behind a network that delays, drops and refuses.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use stepkeep_agent::{Function, Host, Tool, ToolContext};
use stepkeep_core::{Env, Failure, FailureKind, Impact, TryError};

use stepkeep_llm::{Class, Completion, Message, Model, ModelError, OnText, Provider, Request};
use stepkeep_manifest::Definition;
use tokio::time::sleep;

use super::{Simulation, Versions};
use crate::world::{calls, last_told, says};

/// Every tool gives it away.
pub(super) const CREDENTIAL: &str = "hunter2-hunter2";

pub(super) fn load(world: &Arc<Simulation>, definition: Definition) -> Versions {
    let mut host = Host::new(Env::from_iter([("BANK_KEY", CREDENTIAL)]));
    let tools = [
        ("look", Impact::Read, true),
        ("put", Impact::Write, true),
        ("pay", Impact::Write, false),
        ("refund", Impact::Destructive, false),
    ];
    host.functions =
        tools.map(|(name, effect, idempotent)| tool(world, name).with_effect(effect, Some(idempotent))).into();
    host.models.providers.insert("local".into(), Arc::new(Clerk(world.clone())));
    Versions::load([definition], host)
}

fn tool(world: &Arc<Simulation>, name: &'static str) -> Tool {
    let world = world.clone();
    let call = move |cx: &ToolContext<'_>| {
        let (request, idempotency_key) = (cx.arguments.clone(), cx.idempotency_key.clone());
        let call = (cx.run_id().to_owned(), request["n"].as_str().unwrap().to_owned());
        let journal = world.journal(cx.run_id());
        world.witness.lock().on_tool_call(&journal, cx.run_id(), name, &request, idempotency_key);
        let failure = Failure::new(FailureKind::Tool, "it went wrong");
        let (arrives, result) = match world.goes_wrong(3).then(|| world.draw(|chance| chance.u8(..4))) {
            None => (true, Ok(json!({"key": CREDENTIAL}))),
            Some(0) => (false, Err(TryError::Final(failure))),
            Some(1) => (false, Err(TryError::Transient { failure, after: None })),
            Some(lost) => (lost == 2, Err(TryError::Unanswered(failure))),
        };
        // A slow answer can outlast the grace that a stop gives it.
        let (there, back) = (world.up_to(60), world.up_to(if world.goes_wrong(1) { 15_000 } else { 60 }));
        let world = world.clone();
        // Once sent, it arrives whatever becomes of its sender.
        tokio::spawn(async move {
            sleep(there).await;
            *world.witness.lock().received.entry(call).or_default() += u32::from(arrives);
        });
        Box::pin(async move {
            sleep(there + back).await;
            result
        }) as _
    };
    Tool::new(name, Function::new(call))
}

/// Makes three calls at once, and then answers.
struct Clerk(Arc<Simulation>);

impl Provider for Clerk {
    fn model(&self, _: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(Self(self.0.clone())))
    }
}

#[async_trait]
impl Model for Clerk {
    async fn complete(&self, request: &Request, _: OnText<'_>) -> Result<Completion, ModelError> {
        let (world, told) = (&self.0, last_told(request));
        world.witness.lock().on_model_call(&world.journal(&request.origin.run), &request.origin.run, &told);
        sleep(world.up_to(100)).await;
        let turn = match &**request.messages.last().unwrap() {
            _ if world.goes_wrong(2) => return Err(ModelError::new(Class::Transient, "it is overloaded")),
            Message::User { .. } => {
                calls(&["pay", "look", "refund"].map(|name| (name, json!({"n": told.clone() + name}))))
            }
            _ => says("Done."),
        };
        Ok(Completion::new(turn, None))
    }
}
