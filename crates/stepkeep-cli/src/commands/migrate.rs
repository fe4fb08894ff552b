//! `migrate`.

use serde_json::json;
use stepkeep_runtime::Location;
use stepkeep_store::{PostgresStore, without_password};

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal::{self, counted};

pub(crate) async fn migrate(project: &Project, url: &str) -> Result<Exit, Error> {
    let file = match &project.store {
        Location::File(file) if !project.store.is_absent() => file,
        other => {
            return Err(Error::Input(format!(
                "{} is not a SQLite store; name the one to copy with --store",
                other.shown()
            )));
        }
    };
    let target = PostgresStore::new(url, PostgresStore::DEFAULT_LEASE, project.env())?;
    target.connect()?;
    let runs = target.import(file).await?;
    terminal::warn(&format!(
        "{} is as it was. Use only the new store from now on: a waiting run that goes on in both repeats its side effects",
        file.display()
    ));
    if project.json {
        return terminal::print_json(&json!({"runs": runs}));
    }
    terminal::print(&format!("Copied {} to {}.", counted(runs, "run"), without_password(url)))
}
