//! What a flow reads of the answers to its questions.

use std::collections::BTreeSet;

use super::FileFlow;
use super::act::Action;
use super::check::Reads;
use crate::reader::Mention;

/// Whether the flow reads `approved` of this step's output. `reads` has an element for each step.
pub(super) fn is_yes_or_no(flow: &FileFlow, at: usize, reads: &[Reads], mentions: &[Mention]) -> bool {
    let name = &flow.graph.steps()[at].name;
    reads[at].output_approved
        || successors(flow, at).iter().any(|next| reads[*next].last_approved)
        || mentions.iter().any(|mention| mention.is_of("steps", &[name, "approved"]))
}

fn successors(flow: &FileFlow, at: usize) -> Vec<usize> {
    let step = &flow.graph.steps()[at];
    let listeners = step.emits().flat_map(|label| flow.graph.listeners(label)).copied();
    step.gotos().filter_map(|name| flow.graph.position(name)).chain(listeners).collect()
}

/// The positions of the questions whose answer nothing reads. The flow would go on the same after a rejection.
pub(super) fn unread(flow: &FileFlow, reads: &[Reads], mentions: &[Mention]) -> Vec<usize> {
    let of_steps = mentions.iter().filter(|mention| mention.path.root == "steps");
    let named: BTreeSet<_> = of_steps.map(|mention| mention.path.keys.first()).collect();
    // Where a step's name is computed, as in `steps[name]`, any step may be read.
    if named.contains(&None) {
        return Vec::new();
    }
    let steps = flow.graph.steps();
    let is_read = |question: usize| {
        // A step with no action passes the answer on as its own output.
        let (mut holders, mut seen) = (vec![question], BTreeSet::from([question]));
        while let Some(holder) = holders.pop() {
            let (step, next) = (&steps[holder], successors(flow, holder));
            let is_result = next.is_empty() && flow.output.as_ref().is_none_or(|output| output.reads("last"));
            if reads[holder].output
                || named.contains(&Some(&step.name))
                || is_result
                || next.iter().any(|at| reads[*at].last)
            {
                return true;
            }
            holders.extend(
                next.into_iter().filter(|at| matches!(flow.bodies[*at].action, Action::Pass) && seen.insert(*at)),
            );
        }
        false
    };
    (0..steps.len()).filter(|at| matches!(flow.bodies[*at].action, Action::Ask(..)) && !is_read(*at)).collect()
}
