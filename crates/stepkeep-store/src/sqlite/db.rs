//! One connection to the store. Other modules add their operations to it, and the writer or a reader supplies the
//! transaction.

use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use stepkeep_core::Status;

use super::Fault;
use super::owner::Owners;
use crate::StoreError;

pub(super) type Result<T> = std::result::Result<T, Fault>;

pub(super) struct Db {
    pub(super) connection: Connection,
    pub(super) owners: Arc<Owners>,
    pub(super) path: PathBuf,
}

impl Db {
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    pub(super) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }
}

pub(super) fn status(row: &Row<'_>, column: usize) -> rusqlite::Result<Status> {
    let unknown =
        || rusqlite::Error::FromSqlConversionFailure(column, Type::Text, "a run has an unknown status".into());
    Status::from_name(row.get_ref(column)?.as_str()?).ok_or_else(unknown)
}

/// A value for `LIMIT`.
pub(super) fn limit(limit: Option<usize>) -> i64 {
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(i64::MAX)
}

pub(super) fn failed(error: impl ToString) -> StoreError {
    StoreError::Failed(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_status_is_reported_as_that() {
        let connection = Connection::open_in_memory().unwrap();
        let error = connection.query_row("SELECT 'asleep'", [], |row| status(row, 0)).unwrap_err();
        assert!(error.to_string().contains("a run has an unknown status"), "{error}");
    }
}
