//! Finding a question whose answer nothing reads. The flow would go on the same after a rejection.

use std::collections::BTreeSet;

use super::FileFlow;
use super::act::Action;
use super::check::Reads;
use crate::reader::Mention;

/// The positions of such steps. `reads` has an element for each step.
pub(super) fn questions(flow: &FileFlow, reads: &[Reads], mentions: &[Mention]) -> Vec<usize> {
    let of_steps = mentions.iter().filter(|mention| mention.path.root == "steps");
    let named: BTreeSet<_> = of_steps.map(|mention| mention.path.keys.first()).collect();
    // Any step may be meant where its name is worked out.
    if named.contains(&None) {
        return Vec::new();
    }
    let steps = flow.graph.steps();
    let is_read = |question: usize| {
        // A step with no action passes the answer on as its own output.
        let (mut holders, mut seen) = (vec![question], BTreeSet::from([question]));
        while let Some(holder) = holders.pop() {
            let step = &steps[holder];
            let listeners = step.emits().flat_map(|label| flow.graph.listeners(label)).copied();
            let next: Vec<_> = step.gotos().filter_map(|name| flow.graph.position(name)).chain(listeners).collect();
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
