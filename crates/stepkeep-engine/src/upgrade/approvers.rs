//! An upgrade may ask more of a gate's approvers, and never less.

use stepkeep_core::{EffectId, EffectState, GateKind, Progress, Run};

use super::{Rehearsal, effects_of, refuse};
use crate::EngineError;

/// Refuses unless all that has been put to approvers, and has not gone ahead, is still put to them. `resumed` is the run
/// as it would go on.
pub(super) fn check_kept(before: &Run, resumed: &Run, new: &Rehearsal) -> Result<(), EngineError> {
    for (id, effect) in effects_of(before) {
        let Some(old) = &effect.approvers else { continue };
        if matches!(effect.progress, Progress::Done(Ok(_))) || effect.may_have_written() || resumed.is_stopped(&id) {
            continue;
        }
        if new.exempt.contains(&id) || !new.approvers.get(&id).is_some_and(|approvers| approvers.covers(old)) {
            return refuse(format!(
                "step `{}` has asked {old}, and the new definition would not ask them there; upgrade it once they have \
                 approved, or start a new run",
                before.place(id.visit)
            ));
        }
    }
    Ok(())
}

/// Whether its gate is for other approvers than the new definition's, and so must be opened anew.
pub(super) fn differ(run: &Run, id: &EffectId, effect: &EffectState, new: &Rehearsal) -> bool {
    let is_not_its_own = effect
        .gate
        .and_then(|gate| run.gate(gate))
        .is_some_and(|gate| gate.question.inherited.is_some() || gate.question.kind == GateKind::Tool);
    !is_not_its_own && !new.exempt.contains(id) && effect.approvers.as_deref() != new.approvers.get(id)
}
