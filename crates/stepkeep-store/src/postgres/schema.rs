//! Bringing a schema to the current format, however many processes try at once.

use std::time::{Duration, Instant};

use stepkeep_core::Record;
use tokio_postgres::{Client, Error, GenericClient, Transaction};

use super::heartbeat::POLL_INTERVAL;
use super::values::{first_value, get};
use super::{Db, PostgresStore, families, reads};
use crate::format_2::{RunFacts, find_families, writes_in};
use crate::{Result, StoreError};

/// The script at position N moves a store from format N to N + 1. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("format_1.sql"), include_str!("format_2.sql")];

const FUNCTIONS: &str = include_str!("functions.sql");
const FUNCTIONS_VERSION: i32 = 3;

/// How long an upgrade waits for the leases of older processes to end, since those may have been killed.
const OLDER_LEASES_TIMEOUT: Duration = PostgresStore::DEFAULT_LEASE.saturating_add(Duration::from_secs(2));

/// How many runs a migration reads in one statement.
const RUNS_PER_STATEMENT: usize = 1000;

#[derive(Clone, Copy)]
struct Versions {
    /// Zero for a schema that is empty or absent.
    format: usize,
    functions: i32,
}

impl Versions {
    fn are_current(self) -> bool {
        self.format == MIGRATIONS.len() && self.functions >= FUNCTIONS_VERSION
    }
}

impl Db {
    pub(super) async fn migrate(&self) -> Result<()> {
        let (mut session, spare) = self.reads.connect_unless_pooled().await?;
        let client = &mut session.client;
        self.check_encoding(client).await?;
        if !self.versions(client).await?.are_current() {
            self.await_older_processes(client).await?;
            let transaction = client.transaction().await.map_err(self.failed())?;
            self.upgrade(&transaction).await?;
            transaction.commit().await.map_err(self.failed())?;
        }
        self.reads.adopt(session).await;
        self.writes.adopt(spare).await;
        Ok(())
    }

    async fn check_encoding(&self, client: &Client) -> Result<()> {
        let encoding = client.query("SELECT current_setting('server_encoding')", &[]).await.map_err(self.failed())?;
        match first_value::<&str>(&encoding)? {
            None | Some("UTF8" | "SQL_ASCII") => Ok(()),
            Some(other) => Err(StoreError::BadUrl(format!(
                "its database has the encoding {other}, which cannot hold all text; use one in UTF8"
            ))),
        }
    }

    /// An older process could not record the answers to the calls that it has under way.
    async fn await_older_processes(&self, client: &Client) -> Result<()> {
        let began = Instant::now();
        loop {
            // The owners come first. If the format is still old after that, none of them is of this version.
            let owners = match self.versions(client).await?.format {
                0 => return Ok(()),
                _ => client.query("SELECT name FROM live_owners LIMIT 1", &[]).await.map_err(self.failed())?,
            };
            let Some(owner) = first_value(&owners)? else { return Ok(()) };
            if self.versions(client).await?.format == MIGRATIONS.len() {
                return Ok(());
            }
            if began.elapsed() > OLDER_LEASES_TIMEOUT {
                return Err(StoreError::UsedByOlder { store: self.location(), owner });
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn upgrade(&self, transaction: &Transaction<'_>) -> Result<()> {
        let (schema, failed) = (&self.address.schema, self.failed());
        transaction
            .execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", &[schema])
            .await
            .map_err(failed)?;
        // Another process may have got here first.
        let found = self.versions(transaction).await?;
        if found.are_current() {
            return Ok(());
        }
        let mut scripts = Vec::new();
        // `IF NOT EXISTS` would still need the right to create one.
        if transaction.query("SELECT FROM pg_namespace WHERE nspname = $1", &[schema]).await.map_err(failed)?.is_empty()
        {
            scripts.push(format!("CREATE SCHEMA \"{schema}\""));
        }
        if found.format == 0 {
            scripts.push("CREATE TABLE stepkeep_formats (format int PRIMARY KEY)".into());
        }
        for (script, format) in MIGRATIONS.iter().zip(1..).skip(found.format) {
            scripts.push(format!("{script}; INSERT INTO stepkeep_formats VALUES ({format})"));
        }
        scripts.push(format!("{FUNCTIONS}; UPDATE stepkeep_functions SET version = {FUNCTIONS_VERSION}"));
        for script in scripts {
            transaction.batch_execute(&script).await.map_err(failed)?;
        }
        if found.format == 1 {
            self.fill_format_2(transaction).await?;
        }
        Ok(())
    }

    async fn fill_format_2(&self, transaction: &Transaction<'_>) -> Result<()> {
        let failed = self.failed();
        let mut runs = Vec::new();
        let rows = transaction.query("SELECT number, id FROM runs ORDER BY number", &[]).await.map_err(failed)?;
        for chunk in rows.chunks(RUNS_PER_STATEMENT) {
            let ids = chunk.iter().map(|row| get(row, 1)).collect::<Result<Vec<&str>>>()?;
            for (row, journal) in chunk.iter().zip(self.journals(transaction, &ids, 1).await?) {
                runs.push(RunFacts::new(get(row, 0)?, get(row, 1)?, journal.unwrap_or_default().first()));
            }
        }
        find_families(&mut runs);
        let update = "UPDATE runs SET \"user\" = given.name, original = given.original, family = given.family \
            FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[]) given (number, name, original, family) \
            WHERE runs.number = given.number";
        for chunk in runs.chunks(RUNS_PER_STATEMENT) {
            let (numbers, users, originals, families): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
                chunk.iter().map(|run| (run.number, &run.user, &run.original, run.family)).collect();
            transaction.execute(update, &[&numbers, &users, &originals, &families]).await.map_err(failed)?;
        }
        for run in runs.iter().filter(|run| run.family.is_some()) {
            let writes = writes_in(self.journals(transaction, &[&run.id], i64::MAX).await?.pop().flatten());
            let (seqs, places, requests) = families::columns(&writes);
            transaction.execute(families::ADD_WRITES, &[&run.id, &seqs, &places, &requests]).await.map_err(failed)?;
        }
        Ok(())
    }

    /// The first `limit` records of each, or `None` for one that is damaged.
    async fn journals(
        &self,
        transaction: &Transaction<'_>,
        ids: &[&str],
        limit: i64,
    ) -> Result<Vec<Option<Vec<Record>>>> {
        let (afters, limits) = (vec![0_i64; ids.len()], vec![limit; ids.len()]);
        let rows = transaction.query(reads::PAGES, &[&ids, &afters, &limits]).await.map_err(self.failed())?;
        let pages = ids.iter().zip(reads::into_pages(rows, ids.len())?);
        Ok(pages.map(|(id, rows)| reads::records(id, 0, limit as usize, &rows?).ok()).collect())
    }

    /// Refuses a schema that is someone else's, or a later version's.
    async fn versions(&self, client: &impl GenericClient) -> Result<Versions> {
        let (schema, failed) = (&self.address.schema, self.failed());
        let ours = "SELECT bool_or(tablename = 'stepkeep_formats') FROM pg_tables WHERE schemaname = $1";
        let format = match first_value(&client.query(ours, &[schema]).await.map_err(failed)?)? {
            None => 0,
            Some(false) => {
                let why = format!(
                    "{} has other tables, and was left as it is; name another with ?schema=NAME",
                    self.location()
                );
                return Err(StoreError::BadUrl(why));
            }
            Some(true) => {
                let rows = client.query("SELECT max(format) FROM stepkeep_formats", &[]).await.map_err(failed)?;
                first_value(&rows)?.map_or(0, i32::unsigned_abs)
            }
        };
        let known = MIGRATIONS.len() as u32;
        if format > known {
            return Err(StoreError::Newer { path: self.location().into(), found: format, known });
        }
        let mut functions = 0;
        if format == known {
            let rows = client.query("SELECT version FROM stepkeep_functions", &[]).await.map_err(failed)?;
            functions = first_value(&rows)?.unwrap_or(0);
        }
        Ok(Versions { format: format as usize, functions })
    }

    fn location(&self) -> String {
        format!("{}, schema {}", self.address.shown, self.address.schema)
    }

    fn failed(&self) -> impl Fn(Error) -> StoreError + Copy {
        |error| self.reads.failed(&error)
    }
}
