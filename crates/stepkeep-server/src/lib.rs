//! Runs that drive themselves: a [`Worker`] takes what is due from the store, and a [`Server`] puts
//! triggers, an HTTP API and a web UI in front of it.

mod catalog;
mod cluster;
mod http;
mod live;
mod log;
mod server;
mod telemetry;
mod triggers;
mod worker;

pub use catalog::{Catalog, CatalogError};
pub use cluster::{Node, join};
pub use log::Log;
pub use server::{Server, ServerOptions};
pub use worker::Worker;
