//! Gates with approvers: counting their votes, and which of its original's gates a fork must still ask at.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Corrupt, Run};
use crate::{
    Approvers, Data, Decided, Decider, Decision, EffectId, EffectKind, Entry, Gate, GateId, InheritedGate, Record,
    Vote, json,
};

/// What one more vote does at a gate. The vote is handed back, and an approval then holds any edited arguments.
pub enum Counted {
    /// This person's vote for the same thing has been counted already.
    Repeated,
    MoreNeeded(Vote),
    Decides(Vote),
}

/// What a fork has done about one gate that it has inherited.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Inheritance {
    /// Its approvers have decided a gate at the same place in the fork.
    is_decided: bool,
    /// The fork has taken a decision of the original's there.
    is_reused: bool,
    /// They have approved a write in its place.
    is_confirmed: bool,
}

impl Inheritance {
    fn is_settled(self) -> bool {
        self.is_confirmed || (self.is_decided && !self.is_reused)
    }
}

impl Run {
    /// Every decision and vote that a person has made, in order.
    pub fn decisions(&self) -> &[Decided] {
        &self.decisions
    }

    /// The votes that count: those since the last one that was for something else.
    pub fn votes_at(&self, gate: GateId) -> &[Vote] {
        let votes = self.votes.get(&gate).map_or(&[][..], Vec::as_slice);
        let Some(last) = votes.last() else { return &[] };
        let agreeing = votes.iter().rev().take_while(|vote| vote.decision == last.decision).count();
        &votes[votes.len() - agreeing..]
    }

    /// The tool that a gate is about, and its arguments as approvers have left them so far.
    pub fn call_at<'a>(&'a self, gate: &'a Gate) -> Option<(&'a str, &'a Data)> {
        let effect = gate.effect.as_ref().and_then(|id| self.effect(id));
        let (tool, arguments) = match (effect, &gate.question.call) {
            (Some(effect), _) if effect.purpose.kind == EffectKind::Tool => (&effect.purpose.name, &effect.request),
            (_, Some(call)) => (&call.tool, &call.arguments),
            _ => return None,
        };
        Some((tool, self.edit_at(gate.id).unwrap_or(arguments)))
    }

    /// Stands for all that a person is shown at this gate. It changes when someone edits the arguments.
    pub fn digest_of(&self, gate: &Gate) -> String {
        let arguments = self.call_at(gate).map(|(_, arguments)| &**arguments).unwrap_or_default();
        format!("{:.16}", json::digest_list(&[&json!([self.start.nonce, gate.id]), arguments]))
    }

    pub fn count_vote(&self, gate: &Gate, mut vote: Vote) -> Counted {
        if let Decision::Approve { args } = &mut vote.decision
            && (args.is_none() || args.as_ref() == self.call_at(gate).map(|(_, shown)| shown))
        {
            *args = self.edit_at(gate.id).cloned();
        }
        // A reader may find a vote both in the inbox and in the journal.
        if self.votes.get(&gate.id).is_some_and(|votes| votes.contains(&vote)) {
            return Counted::Repeated;
        }
        let agreeing: Vec<_> = self.votes_at(gate.id).iter().filter(|other| other.decision == vote.decision).collect();
        let needed = gate.question.approvers.as_ref().map_or(1, Approvers::count);
        if agreeing.iter().any(|other| other.by == vote.by) {
            Counted::Repeated
        } else if agreeing.len() + 1 >= needed || matches!(vote.decision, Decision::Reject { .. }) {
            Counted::Decides(vote)
        } else {
            Counted::MoreNeeded(vote)
        }
    }

    /// The first inherited gate whose approvers must still be asked before this write is sent, with its position.
    pub fn owed_before(&self, call: &EffectId) -> Option<(usize, &InheritedGate)> {
        let (gates, effect) = (&self.start.past.as_ref()?.gates, self.effect(call)?);
        let ended_in_original = self.recorded(call).and_then(|recorded| Some(recorded.end.as_ref()?.seq));
        gates.iter().enumerate().find(|(at, gate)| {
            let came_before = ended_in_original.is_some_and(|ended| ended < gate.opened);
            let is_approved = effect.approved_by.iter().any(|approvers| approvers.covers(&gate.approvers));
            // The fork's file may no longer give this tool its approvers, or may call it a read. So each of its calls
            // needs them, even once the gate is settled.
            let is_its_tool = gate.tool.as_ref() == Some(&effect.purpose.name);
            let is_settled = self.inheritances.get(at).is_some_and(|inheritance| inheritance.is_settled());
            !came_before && !is_approved && (is_its_tool || (!is_settled && !effect.purpose.effect.is_read()))
        })
    }

    /// The arguments that the latest vote at this gate has approved, if they were edited.
    fn edit_at(&self, gate: GateId) -> Option<&Data> {
        match &self.votes.get(&gate)?.last()?.decision {
            Decision::Approve { args } => args.as_ref(),
            _ => None,
        }
    }

    pub(super) fn add_vote(&mut self, gate: GateId, vote: &Vote) {
        self.note_decision(gate, vote);
        if self.gates.contains_key(&gate) {
            self.votes.entry(gate).or_default().push(vote.clone());
        }
    }

    /// Notes who has decided a gate. Call this before the gate is closed, since that forgets its earlier votes.
    pub(super) fn note_deciding_vote(&mut self, id: GateId, last: &Vote) {
        let Some(gate) = self.gates.get(&id).cloned() else { return };
        if last.decision == Decision::Expire {
            return;
        }
        self.note_decision(id, last);
        let agreeing = self.votes_at(id).iter().filter(|vote| vote.decision == last.decision);
        let deciders: Vec<_> =
            agreeing.chain([last]).map(|vote| Decider { by: vote.by.clone(), verified: vote.verified }).collect();
        let Some(effect_id) = gate.effect else { return };
        let Ok(effect) = self.effect_mut(&effect_id) else { return };
        effect.decided_by.extend(deciders);
        if matches!(last.decision, Decision::Approve { args: Some(_) }) {
            effect.approved_by.clear();
        }
        let Some(approvers) = gate.question.approvers else { return };
        if matches!(last.decision, Decision::Reject { .. }) {
            return;
        }
        effect.approved_by.push(approvers.clone());
        match gate.question.inherited {
            Some(at) => self.inheritances.entry(at).or_default().is_confirmed = true,
            None => {
                for (at, inherited) in self.inherited_at(&effect_id) {
                    self.inheritances.entry(at).or_default().is_decided |= approvers.covers(&inherited);
                }
            }
        }
    }

    /// For an effect whose result is taken from the past run.
    pub(super) fn note_reuse(&mut self, id: &EffectId) {
        let deciders = self.recorded(id).map(|recorded| recorded.decided_by.clone()).unwrap_or_default();
        if deciders.is_empty() {
            return;
        }
        for (at, _) in self.inherited_at(id) {
            self.inheritances.entry(at).or_default().is_reused = true;
        }
        if let Ok(effect) = self.effect_mut(id) {
            effect.decided_by = deciders;
        }
    }

    fn note_decision(&mut self, id: GateId, Vote { decision, by, verified, at }: &Vote) {
        let Some(gate) = self.gates.get(&id) else { return };
        let step = format!("{}{}", self.scope(gate.scope).map_or("", |scope| &scope.path), gate.step);
        let decision = decision.name().into();
        self.decisions.push(Decided { gate: id, step, decision, by: by.clone(), verified: *verified, at: *at });
    }

    /// The inherited gates at this effect's place, each with its position.
    fn inherited_at(&self, id: &EffectId) -> Vec<(usize, Approvers)> {
        let place = self.place(id.visit).without_items();
        let gates = self.start.past.iter().flat_map(|past| &past.gates).enumerate();
        gates.filter(|(_, gate)| gate.place == place).map(|(at, gate)| (at, gate.approvers.clone())).collect()
    }
}

impl InheritedGate {
    /// The gates that a fork of this journal's run inherits.
    pub fn all_in(records: &[Record]) -> Result<Vec<Self>, Corrupt> {
        let (first, rest) = records.split_first().ok_or(Corrupt::NoStart)?;
        let mut run = Run::begin(first)?;
        let of_earlier_runs = run.start.past.iter().flat_map(|past| &past.gates);
        let mut all: Vec<_> = of_earlier_runs.map(|gate| Self { opened: 0, ..gate.clone() }).collect();
        for record in rest {
            run.apply(record)?;
            let Entry::GateOpened { gate } = &record.entry else { continue };
            let (Some(approvers), Some(effect), None) =
                (&gate.question.approvers, &gate.effect, gate.question.inherited)
            else {
                continue;
            };
            let place = run.place(effect.visit).without_items();
            let tool = run.call_at(gate).map(|(tool, _)| tool.to_owned());
            if !all.iter().any(|known| (&known.approvers, &known.place, &known.tool) == (approvers, &place, &tool)) {
                let prompt = gate.question.prompt.clone();
                all.push(Self { approvers: approvers.clone(), place, prompt, tool, opened: record.seq });
            }
        }
        Ok(all)
    }
}
