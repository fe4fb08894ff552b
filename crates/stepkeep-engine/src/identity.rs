//! Who someone is, and whether a gate is theirs to decide.

use serde::{Deserialize, Serialize};
use stepkeep_core::{Approvers, Gate, Run};

use crate::Refusal;

/// A name, and how far it can be believed.
#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub proof: Proof,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// They have the store itself, so the name is taken on trust, and for a member of any group.
    Trusted,
    /// They have the server's own token, which is nobody's name.
    Shared,
    /// They have signed in as one of the staff.
    Staff { groups: Vec<String> },
    /// They have signed in as someone whom runs are for.
    User,
}

impl Identity {
    pub fn trusted(name: impl Into<String>) -> Self {
        Self { name: name.into(), proof: Proof::Trusted }
    }

    pub(crate) fn is_verified(&self) -> bool {
        matches!(self.proof, Proof::Staff { .. } | Proof::User)
    }

    /// Whether this gate is theirs to decide.
    pub(crate) fn check(&self, run: &Run, gate: &Gate) -> Result<(), Refusal> {
        match Eligibility::of(run, gate).excludes(self) {
            Some(why) => Err(Refusal::NotAnApprover { gate: gate.id, why }),
            None => Ok(()),
        }
    }
}

/// All that says who may decide a gate. The index stores this.
#[derive(Serialize, Deserialize)]
pub(crate) struct Eligibility {
    approvers: Option<Approvers>,
    user: String,
    started_by: Vec<String>,
    voted: Vec<String>,
}

impl Eligibility {
    pub(crate) fn of(run: &Run, gate: &Gate) -> Self {
        Self {
            approvers: gate.question.approvers.clone(),
            user: run.start().settings.user().into(),
            started_by: run.start().started_by.clone(),
            voted: run.votes_at(gate.id).iter().map(|vote| vote.by.clone()).collect(),
        }
    }

    pub(crate) fn waits_for(&self, who: &Identity) -> bool {
        self.excludes(who).is_none() && !self.voted.contains(&who.name)
    }

    /// Why this person may not decide the gate, in words that follow the gate's name. `None` if they may.
    pub(crate) fn excludes(&self, Identity { name, proof }: &Identity) -> Option<String> {
        Some(match (&self.approvers, proof) {
            (None | Some(Approvers::Staff { .. }), Proof::User) => "is for the staff to decide".into(),
            (None, _) => return None,
            (Some(approvers), Proof::Shared) => {
                format!("needs {approvers}, and STEPKEEP_TOKEN is nobody's name; sign in, or use a named token")
            }
            (Some(Approvers::User), _) if self.user == *name => return None,
            (Some(Approvers::User), _) => format!("is for the run's user, `{}`, and not for {name}", self.user),
            _ if self.user == *name => format!("needs someone other than {name}, whom the run is for"),
            _ if self.started_by.contains(name) => {
                format!("needs someone other than {name}, who has started or forked the run")
            }
            (Some(Approvers::Staff { group: Some(group), .. }), Proof::Staff { groups }) if !groups.contains(group) => {
                format!("is for the group `{group}`, which {name} is not in")
            }
            _ => return None,
        })
    }
}
