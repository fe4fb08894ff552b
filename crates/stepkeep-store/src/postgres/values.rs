//! Values on their way into and out of columns.

use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use super::connection::cause;
use crate::{Result, StoreError};

pub(super) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column).map_err(|error| StoreError::Failed(cause(&error)))
}

/// The first column of the first row, if there is one and it is not null.
pub(super) fn first_value<'a, T: FromSql<'a>>(rows: &'a [Row]) -> Result<Option<T>> {
    rows.first().map_or(Ok(None), |row| get(row, 0))
}

/// PostgreSQL's text cannot hold NUL. JSON needs no such care, since it has an escape for that.
pub(super) fn without_nul(name: &str) -> String {
    name.replace('\0', "\u{FFFD}")
}
