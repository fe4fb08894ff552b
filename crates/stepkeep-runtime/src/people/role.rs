//! Who may do what. The names of the roles are stored in tokens.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From the one that may do most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Operator,
    Approver,
    Viewer,
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Any credential will do, a gate's link too.
    SignedIn,
    /// Reading, where a user gets a view of what is theirs.
    ReadOwn,
    ReadAll,
    /// Starting and cancelling runs.
    Start,
    Decide,
    /// Signals, resumes, forks and upgrades.
    Operate,
    /// Tokens and erasure.
    Administer,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Admin, Self::Operator, Self::Approver, Self::Viewer, Self::User];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Operator => "operator",
            Self::Approver => "approver",
            Self::Viewer => "viewer",
            Self::User => "user",
        }
    }

    pub fn grants(self, permission: Permission) -> bool {
        match permission {
            Permission::SignedIn | Permission::ReadOwn => true,
            Permission::ReadAll => self != Self::User,
            Permission::Start => matches!(self, Self::Admin | Self::Operator | Self::User),
            Permission::Decide => self != Self::Viewer,
            Permission::Operate => matches!(self, Self::Admin | Self::Operator),
            Permission::Administer => self == Self::Admin,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
