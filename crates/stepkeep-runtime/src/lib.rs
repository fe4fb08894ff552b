//! The runtime that the command line, the server and the library all stand on.
//!
//! A [`Program`] is whatever can be run, and the [`Registry`] finds one by name or for a stored run. Every request
//! goes through the [`Service`], which authorises it, redacts it and writes it to the store. The worker drives runs,
//! and [`watch`] turns their journals into typed events.

mod catalog;
mod cluster;
pub mod code;
mod config;
mod discovery;
mod error;
mod indexing;
mod location;
mod people;
mod program;
mod registry;
mod removal;
mod retention;
mod runtime;
mod service;
mod telemetry;
mod test_clock;
mod triggers;
pub mod watch;
mod worker;

pub use catalog::{Catalog, CatalogError};
pub use cluster::Node;
pub use config::{Config, ConfigError, OidcConfig, PeopleConfig, read_env};
pub use discovery::{definitions_in, is_test_file, tests_in};
pub use error::Error;
pub use location::Location;
pub use people::{BadToken, Permission, Person, Role, TokenReport};
pub use program::{
    CodeProgram, FileProgram, Info, Program, TriggerMismatch, amended, check_requirements, stored_as, with_trigger,
};
pub use registry::Registry;
pub use removal::Remover;
pub use runtime::{Options, Runtime};
pub use service::{
    Actor, Deletion, DrivenBy, Forgotten, MemoryFilter, Pruned, RunRequest, Service, StartedRun, SteeringRequest,
    UpgradeReport, UpgradeRequest, UpgradeTarget, Who, with_attachments,
};
pub use stepkeep_manifest::Kind;
pub use worker::{ClaimFilter, Foreground, Intent, RunHandle, Until};
