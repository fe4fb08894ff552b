use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use stepkeep_core as core;

/// Who decides a gate. Whoever has started the run, and its user, are never among the staff who do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approvers(pub(crate) core::Approvers);

impl Approvers {
    /// So many members of this group. 0 counts as 1.
    pub fn group(name: impl Into<String>, count: u32) -> Self {
        Self::staff(Some(name.into()), count)
    }

    /// So many named people, of any group or none. 0 counts as 1.
    pub fn any(count: u32) -> Self {
        Self::staff(None, count)
    }

    /// The run's own user.
    pub fn user() -> Self {
        Self(core::Approvers::User)
    }

    fn staff(group: Option<String>, count: u32) -> Self {
        Self(core::Approvers::Staff { group, count: NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN) })
    }
}

/// What [`Context::approve_by`](crate::Context::approve_by) has been given.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// Their names, in order.
    pub by: Vec<String>,
    /// All of them had signed in. A name that the command or a host gives is only taken on trust.
    pub verified: bool,
}
