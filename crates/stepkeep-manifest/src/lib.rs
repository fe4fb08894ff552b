//! From YAML and JSON files to flows.
//!
//! Loading reads files and nothing else. It goes on past a fault, so that all are reported at once.

mod agent;
mod autonomy;
mod changes;
mod concurrency;
mod data;
mod definition;
mod diagnostic;
mod fields;
mod flow;
mod in_scope;
mod limits;
mod load;
mod needs;
mod reader;
mod schema;
mod skills;
mod team;
pub mod test;
mod text;
mod tool;
mod trigger;
mod unit;
mod yaml;

pub use concurrency::Concurrency;
pub use data::parse_data;
pub use definition::Definition;
pub use diagnostic::{Diagnostic, Diagnostics, Location};
pub use load::{DeclaredTools, Manifest};
pub use schema::schema;
pub use skills::add_skills;
pub use text::{ReadError, read_text};
pub use trigger::{BadTrigger, Schedule, Trigger, Webhook};
pub use unit::Kind;
