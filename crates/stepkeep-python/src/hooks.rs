//! Hooks that are written in Python.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use stepkeep_core::{Data, EffectKind, Failure, FailureKind};
use stepkeep_engine::{Call, Context, Hook, Verdict};

use crate::bridge::Target;

/// It has a target for each method that the Python class has written, so the others cost nothing.
pub(crate) struct PythonHook {
    pub(crate) before_step: Option<Target>,
    pub(crate) before_call: Option<Target>,
    pub(crate) after_call: Option<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PythonVerdict {
    Continue,
    Rewrite(Data),
    Deny(String),
    Ask(String),
}

/// A hook that fails lets nothing through.
async fn ask(target: &Target, request: &Value) -> Verdict {
    let verdict = match target.ask(request, &|_| {}).await {
        Ok(verdict) => PythonVerdict::deserialize(&*verdict).map_err(|fault| fault.to_string()),
        Err(mut error) => Err(error.failure_mut().message.clone()),
    };
    match verdict {
        Ok(PythonVerdict::Continue) => Verdict::Continue,
        Ok(PythonVerdict::Rewrite(request)) => Verdict::Rewrite(request),
        Ok(PythonVerdict::Deny(reason)) => Verdict::Deny(reason),
        Ok(PythonVerdict::Ask(prompt)) => Verdict::Ask(prompt),
        Err(why) => Verdict::Deny(format!("a hook failed: {why}")),
    }
}

fn visit(cx: &Context) -> Value {
    json!({"run": cx.run().id, "user": cx.run().settings.user(), "step": cx.step()})
}

fn call(cx: &Context, call: &Call) -> Value {
    let mut fields = visit(cx);
    fields["name"] = json!(call.name);
    fields["is_model"] = json!(call.kind == EffectKind::Model);
    fields["is_write"] = json!(!call.effect.is_read());
    fields["request"] = json!(call.request);
    fields
}

#[async_trait]
impl Hook for PythonHook {
    async fn before_step(&self, cx: &Context) -> Verdict {
        match &self.before_step {
            Some(target) => ask(target, &json!({"visit": visit(cx)})).await,
            None => Verdict::Continue,
        }
    }

    async fn before_call(&self, cx: &Context, made: &Call) -> Verdict {
        match &self.before_call {
            Some(target) => ask(target, &json!({"call": call(cx, made)})).await,
            None => Verdict::Continue,
        }
    }

    async fn after_call(&self, cx: &Context, made: &Call, result: Result<Data, Failure>) -> Result<Data, Failure> {
        let (Some(target), Ok(output)) = (&self.after_call, &result) else { return result };
        match ask(target, &json!({"call": call(cx, made), "output": output})).await {
            Verdict::Rewrite(output) => Ok(output),
            Verdict::Deny(reason) => Err(Failure::new(FailureKind::Denied, reason)),
            _ => result,
        }
    }
}
