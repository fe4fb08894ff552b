//! `backup`.

use std::path::Path;

use serde_json::json;
use stepkeep_runtime::Location;
use stepkeep_store::SqliteStore;

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, counted};

pub(crate) fn backup(project: &Project, to: &Path) -> Result<Exit, Error> {
    let Location::File(store) = &project.store else {
        return Err(Error::Input("`backup` copies a SQLite store; for PostgreSQL, use `pg_dump`".into()));
    };
    if project.store.is_absent() {
        return Err(Error::Input(format!("there is no store at {}; name one with --store", store.display())));
    }
    let runs = SqliteStore::back_up(store, to)?;
    if project.json {
        return terminal::print_json(&json!({"file": to.display().to_string(), "runs": runs}));
    }
    terminal::print(&format!("Copied {} to {}.", counted(runs, "run"), to.display()))
}
