// A package holds its own copy of the page.
#![doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#![warn(missing_docs)]

mod agent;
mod approvers;
mod attachment;
mod context;
mod data;
mod error;
mod graph;
mod hook;
pub mod model;
mod runtime;
mod team;
pub mod testing;
mod tool;
mod trigger;

pub use agent::{Agent, Limits};
pub use approvers::{Approval, Approvers};
pub use attachment::Attachment;
pub use context::{Context, Effect};
pub use data::{Json, State};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use graph::{Arrival, Flow, Graph, Listen, Next, Node, Question, Returned, Step, Steps, StepsOf};
pub use hook::{Call, Hook, Verdict, Visit};
#[cfg(feature = "serve")]
pub use runtime::ServeOptions;
pub use runtime::{
    Builder, Conversation, Decided, Decision, Entry, Event, Events, Fork, Gate, GateKind, InDoubt, Memory, Mode,
    Report, Run, RunFilter, RunOptions, RunSummary, Runtime, Said, Status, Steering, Topic, Undone, Upgrade,
    UpgradeReport, Usage, UserToken, Watch,
};
pub use stepkeep_macros::{flow, tool};
pub use team::Team;
pub use tool::{Tool, Tools, Try};
pub use trigger::Trigger;

/// For the macros' own use. None of it is promised.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde};

    /// What a tool's function returned. The inherent method wins where that is a `Result`, under whatever alias.
    pub struct Output<T>(pub T);

    impl<T, E: Into<crate::BoxError>> Output<Result<T, E>> {
        pub fn result(self) -> crate::Result<T> {
            self.0.map_err(Into::into)
        }
    }

    pub trait Plain<T> {
        fn result(self) -> crate::Result<T>;
    }

    impl<T> Plain<T> for Output<T> {
        fn result(self) -> crate::Result<T> {
            Ok(self.0)
        }
    }
}
