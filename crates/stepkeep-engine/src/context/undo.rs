//! Registering a call for its undo, and the gates of an undo.

use serde_json::json;
use stepkeep_core::{
    Data, Decision, EffectId, EffectKind, Entry, Failure, GateKind, Progress, Question, ToolCall, Undoable,
};

use super::Context;
use crate::Call;

impl Context {
    /// Whether a process that has only the run's program could undo a call of this tool.
    pub fn can_undo(&self, tool: &str, declared_in: &str) -> bool {
        let found = self.shared.undoer.as_ref().and_then(|undoer| undoer.declared_in(tool, Some(declared_in)));
        self.shared.is_dry() || !self.is_in_step() || found.is_some()
    }

    /// Ends a call whose first answer, at `key`, was no result.
    pub async fn conclude(&self, key: &str, call: &Call, result: &Result<Data, Failure>) {
        let id = self.id(key);
        let effect = self.effect_state(&id).await;
        if let Ok(output) = result {
            self.register_undo(&id, call, Some(output));
        }
        let Ok(Some(name)) = self.key_name(call, &effect) else { return };
        match result {
            _ if self.shared.is_dry() || effect.is_taken => {}
            Ok(output) => {
                self.settle_key(&id, call, Some(output)).await;
            }
            Err(_) => self.ask_store(self.shared.engine.free_key(&name, &self.run().call_id(effect.seq))).await,
        }
    }

    /// It follows the call's result with no await between them, so that both are in one commit. `output` stands for the
    /// recorded one.
    pub(super) fn register_undo(&self, id: &EffectId, call: &Call, output: Option<&Data>) {
        if !self.is_in_step() {
            return;
        }
        let Some(declared_in) = call.undo.clone() else { return };
        let Some(effect) = self.with_run(|run| run.effect(id).cloned()) else { return };
        let is_own = if self.shared.is_replay {
            self.with_run(|run| run.recorded(id).is_some_and(|recorded| recorded.has_undo))
        } else {
            !effect.is_taken
        };
        let (Progress::Done(result), Some(ended)) = (&effect.progress, effect.ended) else { return };
        let output = output.or(result.as_ref().ok()).cloned().unwrap_or_default();
        if is_own && effect.wrote && effect.undos == 0 && (call.is_result)(&output) {
            self.shared.record(Entry::UndoRegistered(Box::new(Undoable {
                id: id.clone(),
                requested: effect.seq,
                ended,
                scope: self.visit.scope,
                step: self.with_run(|run| run.place(id.visit).to_string()),
                tool: call.name.clone(),
                declared_in,
                business_key: self.key_name(call, &effect).ok().flatten(),
                earlier_fork: None,
                arguments: effect.request,
                output,
            })));
        }
    }

    pub(super) fn is_in_undo(&self) -> bool {
        self.id("").is_in_undo()
    }

    /// A question that is on record keeps its prompt. An answer says that a person has undone the call.
    pub(crate) async fn ask_about_undo(&self, key: &str, prompt: String, call: &Undoable) -> Decision {
        let asked = self.with_run(|run| Some(run.effect(&self.id(key))?.request.as_str()?.to_owned()));
        let prompt = asked.unwrap_or(prompt);
        let request = Call::new(EffectKind::Question, "", json!(prompt));
        let question = Question {
            call: Some(ToolCall { tool: call.tool.clone(), arguments: call.arguments.clone() }),
            ..Question::new(GateKind::Undo, prompt)
        };
        let decided = self.await_decision(key, request, question, |decision, _| Ok(json!(decision).into())).await;
        let decision = decided.ok().and_then(|decision| serde::Deserialize::deserialize(&*decision).ok());
        decision.unwrap_or(Decision::Reject { reason: None })
    }
}
