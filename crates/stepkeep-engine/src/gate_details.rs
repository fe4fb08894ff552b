//! All that a person needs in order to decide a gate. The JSON form is a promise: add to it, and change nothing.

use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use stepkeep_core::{Attachment, Data, Decision, EffectKind, Gate, GateKind, Progress, Run, Timestamp, json};

use crate::decide::check_fit;
use crate::identity::Eligibility;
use crate::{GateReport, Identity, Proof, Refusal};

/// A longer input is cut, since each of a run's gates has it.
const MAX_INPUT: usize = 20_000;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GateDetails {
    #[serde(flatten)]
    pub gate: GateReport,
    pub opened_at: Option<Timestamp>,
    /// What the run was started with.
    pub input: Data,
    /// Those of the run's input, of the output that led to its step, and of the calls beside its own.
    pub attachments: Vec<Attachment>,
    /// An agent has asked for the call, and gets its result.
    pub by_agent: bool,
    /// What the model wrote as it asked for the call.
    pub reason: Option<String>,
    /// What the tool does.
    pub description: Option<String>,
    /// When a call in doubt was sent, and with which key.
    pub sent_at: Option<Timestamp>,
    pub idempotency_key: Option<String>,
    /// Those that the flow has a use for.
    pub choices: Vec<Choice>,
    /// Why it is not the caller's to decide.
    pub not_yours: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Approve,
    /// An approval with other arguments.
    Edit,
    Reject,
    Answer,
}

impl GateDetails {
    pub(crate) fn new(run: &Run, gate: &Gate, who: &Identity) -> Self {
        let effect = gate.effect.as_ref().and_then(|id| run.effect(id));
        let reply = asking_reply(run, gate);
        let (input, written) = (&run.start().input, run.start().input.to_string());
        Self {
            gate: GateReport::new(run, gate),
            opened_at: run.opened_at(gate.id),
            input: if written.len() > MAX_INPUT {
                Arc::new(json::excerpt(&written, MAX_INPUT).into())
            } else {
                input.clone()
            },
            attachments: attachments(run, gate),
            by_agent: reply.is_some(),
            reason: reply
                .and_then(|reply| reply["text"].as_str())
                .filter(|text| !text.trim().is_empty())
                .map(String::from),
            description: gate.question.description.clone(),
            sent_at: if gate.question.kind == GateKind::InDoubt { effect.map(|effect| effect.sent) } else { None },
            idempotency_key: gate.question.idempotency_key.clone(),
            choices: choices(run, gate, who),
            not_yours: Eligibility::of(run, gate).excludes(who).map(|why| format!("this {why}")),
        }
    }
}

fn attachments(run: &Run, gate: &Gate) -> Vec<Attachment> {
    let mut all = Attachment::all_in(&run.start().input);
    if let Some(id) = &gate.effect
        && let Some(visit) = run.visit(id.visit)
    {
        all.extend(Attachment::all_in(&visit.last));
        // A model's requests have those that tools and messages have brought.
        all.extend(visit.effects_in(id.part()).flat_map(|(_, effect)| Attachment::all_in(&effect.request)));
    }
    let mut seen = HashSet::new();
    all.retain(|attachment| seen.insert(attachment.id.clone()));
    all
}

fn choices(run: &Run, gate: &Gate, who: &Identity) -> Vec<Choice> {
    let anything = Arc::new(json!({}));
    let mut all =
        vec![(Choice::Approve, Decision::Approve { args: None }), (Choice::Reject, Decision::Reject { reason: None })];
    if who.proof != Proof::User {
        all.push((Choice::Edit, Decision::Approve { args: Some(anything.clone()) }));
    }
    if !gate.question.yes_or_no {
        all.push((Choice::Answer, Decision::Answer { value: anything }));
    }
    all.retain(|(_, decision)| !matches!(check_fit(run, gate, decision), Err(Refusal::WrongDecision { .. })));
    all.into_iter().map(|(choice, _)| choice).collect()
}

/// The last reply that a model gave before this call, in a part of the visit that the call lies in.
pub(crate) fn asking_reply<'a>(run: &'a Run, gate: &Gate) -> Option<&'a Data> {
    run.call_at(gate)?;
    let id = gate.effect.as_ref()?;
    let requested = run.effect(id)?.seq;
    let model_calls = run.visit(id.visit)?.effects.iter().filter(|(key, effect)| {
        let part = &key[..key.rfind('/').map_or(0, |at| at + 1)];
        effect.purpose.kind == EffectKind::Model && effect.seq < requested && id.key.starts_with(part)
    });
    let (_, last) = model_calls.max_by_key(|(_, effect)| effect.seq)?;
    let Progress::Done(Ok(reply)) = &last.progress else { return None };
    // A reply with no calls has not asked for this one.
    reply["calls"].get(0)?;
    Some(reply)
}
