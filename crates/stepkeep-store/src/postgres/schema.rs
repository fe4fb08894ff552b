//! Bringing a schema to the current format, however many processes try at once.

use tokio_postgres::{Error, GenericClient};

use super::Db;
use crate::{Result, StoreError};

/// The script at position N moves a store from format N to N + 1. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("format_1.sql")];

impl Db {
    pub(super) async fn migrate(&self) -> Result<()> {
        let (mut session, schema) = (self.reads.connect().await?, &self.address.schema);
        let client = &mut session.client;
        let encoding = client
            .query("SELECT current_setting('server_encoding')", &[])
            .await
            .map_err(|error| self.reads.failed(&error))?;
        if let Some(other) = super::link::first::<&str>(&encoding)?.filter(|name| !["UTF8", "SQL_ASCII"].contains(name))
        {
            return Err(StoreError::BadUrl(format!(
                "its database has the encoding {other}, which cannot hold all text; use one in UTF8"
            )));
        }
        let migrate = async {
            if let found @ Some(1..) = format_of(client, schema).await?
                && found >= Some(MIGRATIONS.len())
            {
                return Ok(found);
            }
            let transaction = client.transaction().await?;
            transaction.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", &[schema]).await?;
            // Another process may have got here first.
            let Some(found) = format_of(&transaction, schema).await? else { return Ok(None) };
            // `IF NOT EXISTS` would still need the right to create one.
            if transaction.query("SELECT FROM pg_namespace WHERE nspname = $1", &[schema]).await?.is_empty() {
                transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
            }
            if found == 0 {
                transaction.batch_execute("CREATE TABLE stepkeep_formats (format int PRIMARY KEY)").await?;
            }
            for (script, format) in MIGRATIONS.iter().zip(1..).skip(found) {
                transaction.batch_execute(&format!("{script}; INSERT INTO stepkeep_formats VALUES ({format})")).await?;
            }
            transaction.commit().await.map(|()| Some(found))
        };
        let place = format!("{}, schema {schema}", self.address.shown);
        match migrate.await.map_err(|error: Error| self.reads.failed(&error))? {
            None => Err(StoreError::BadUrl(format!(
                "{place} has other tables, and was left as it is; name another with ?schema=NAME"
            ))),
            Some(found) if found > MIGRATIONS.len() => {
                Err(StoreError::Newer { path: place.into(), found: found as u32, known: MIGRATIONS.len() as u32 })
            }
            Some(_) => {
                self.reads.adopt(session).await;
                Ok(())
            }
        }
    }
}

/// Zero for a schema that is empty or absent, and `None` for someone else's.
async fn format_of(client: &impl GenericClient, schema: &str) -> Result<Option<usize>, Error> {
    let ours = "SELECT bool_or(tablename = 'stepkeep_formats') FROM pg_tables WHERE schemaname = $1";
    match client.query_one(ours, &[&schema]).await?.try_get(0)? {
        None => Ok(Some(0)),
        Some(false) => Ok(None),
        Some(true) => {
            let found =
                client.query_one(&format!("SELECT max(format) FROM \"{schema}\".stepkeep_formats"), &[]).await?;
            Ok(found.try_get::<_, i32>(0)?.try_into().ok())
        }
    }
}
