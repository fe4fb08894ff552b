//! Writes in a run that has been forked, or is a fork. One that another of the family has made needs a person.

use stepkeep_core::{EffectId, EffectState, GateKind, Progress, Question, Write};

use super::Context;
use crate::Call;
use crate::live::Activity;

impl Context {
    pub(crate) fn has_family(&self) -> bool {
        self.shared.lock().has_family
    }

    /// The question to ask first, if another run of the family has made this write.
    pub(super) async fn question_of_repeat(&self, id: &EffectId, call: &Call) -> Option<Question> {
        if self.may_repeat(id) {
            return None;
        }
        let write = self.family_write(id)?;
        let families = self.shared.engine.store.families();
        let reused = self.with_run(|run| run.reused(&write));
        let other = self.ask_store(families.other_writer(&self.run().id, &write, reused)).await?;
        Some(self.repeat_question(&other, call))
    }

    /// Tells the family of a write that is about to be sent. If another run was first, it waits for a person's decision
    /// and returns `false`.
    pub(super) async fn claim_write(&self, id: &EffectId, effect: &EffectState, call: &Call) -> bool {
        let Some(write) = self.family_write(id) else { return true };
        if !effect.may_have_written() {
            self.park_if_stopped(id).await;
        }
        // The write is known by the position of its request, which a crash must not give to another.
        self.shared.durable().await;
        if self.may_repeat(id) {
            self.add_write(id).await;
            return true;
        }
        let families = self.shared.engine.store.families();
        let reused = self.with_run(|run| run.reused(&write));
        let Some(other) = self.ask_store(families.claim_write(&self.run().id, &write, reused)).await else {
            return true;
        };
        let mut question = self.repeat_question(&other, call);
        if effect.may_have_written() {
            // Its process died before the family heard of its last try.
            question = Question { kind: GateKind::InDoubt, schema: None, deadline: None, ..question };
        }
        self.await_gate(id, question).await;
        false
    }

    pub(super) async fn add_write(&self, id: &EffectId) {
        if let Some(write) = self.family_write(id) {
            self.ask_store(self.shared.engine.store.families().add_writes(&self.run().id, &[write])).await;
        }
    }

    /// Tells the family if the write has failed for good. Should that go wrong, a person is only asked needlessly.
    /// Between two tries it says nothing, since the withdrawal could reach the store after the next try has claimed the
    /// write.
    pub(super) async fn withdraw_failed_write(&self, id: &EffectId, effect: &EffectState) {
        if !matches!(effect.progress, Progress::Done(_)) || effect.may_have_written() {
            return;
        }
        let Some(write) = self.family_write(id) else { return };
        let _in_call = self.shared.begin(Activity::InCall);
        self.shared.durable().await;
        let _ = self.shared.engine.store.families().remove_write(&self.run().id, &write).await;
    }

    pub(super) fn family_write(&self, id: &EffectId) -> Option<Write> {
        if self.has_family() { self.with_run(|run| run.write(id)) } else { None }
    }

    /// A person has said so, at a gate or with the step that they forked from.
    fn may_repeat(&self, id: &EffectId) -> bool {
        self.with_run(|run| {
            run.effect(id).is_some_and(|effect| effect.may_repeat)
                || run.visit(id.visit).is_some_and(|visit| visit.lineage.after_fork_point)
        })
    }

    fn repeat_question(&self, other: &str, call: &Call) -> Question {
        let relation = if self.run().forked_from() == Some(other) { "the original" } else { "related by a fork" };
        let prompt =
            format!("This step already wrote in run `{other}`, which is {relation}. Run `{}` as well?", call.name);
        Question { repeats: true, ..self.approval_question(prompt, call) }
    }
}
