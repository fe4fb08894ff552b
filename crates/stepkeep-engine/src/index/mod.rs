//! Keeping the store's [index](stepkeep_store::Index) up with the journals.

mod inbox;
mod overview;
mod terms;
mod usage;

use std::collections::HashMap;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use stepkeep_core::{Entry, Status};
use stepkeep_store::{Filter, IndexUpdate, Indexed, StoreError, Summary};

pub use self::inbox::{Inbox, InboxQuery};
use self::overview::Overview;
pub use self::overview::SummaryReport;
pub use self::terms::Search;
pub use self::usage::{UsageQuery, UsageRow, UsageSummary};
use crate::{Engine, EngineError};

/// How many runs go into one commit.
const BATCH: usize = 256;
const READS_AT_ONCE: usize = 8;

impl Engine {
    /// Takes in what journals have gained. That is one quick query if they have gained nothing.
    pub fn refresh_index(&self) -> BoxFuture<'_, Result<(), EngineError>> {
        Box::pin(async move {
            // Two at a time would only do the same work.
            let _guard = self.indexing.lock().await;
            let mut after = None;
            loop {
                let filter =
                    Filter { unindexed: true, newest_first: true, after, limit: Some(BATCH), ..Filter::default() };
                let runs = self.store.list(filter).await?;
                let is_last = runs.len() < BATCH;
                after = runs.last().map(|run| run.number);
                let mut behind = self.with_indexed(runs).await?;
                // A run that is being driven stays unindexed, though it may have gained nothing.
                behind.retain(|(run, old)| {
                    run.status != Status::Running || old.as_ref().is_none_or(|old| old.seq < run.last_seq)
                });
                let updates: Vec<_> = stream::iter(behind)
                    .map(|(run, old)| self.update_for(run, old))
                    .buffered(READS_AT_ONCE)
                    .try_collect()
                    .await?;
                if !updates.is_empty() {
                    self.store.index().update(updates).await?;
                }
                if is_last {
                    return Ok(());
                }
            }
        })
    }

    /// It reads only the records that the index has not taken in, and writes nothing.
    pub fn summaries(&self, runs: Vec<Summary>) -> BoxFuture<'_, Result<Vec<SummaryReport>, EngineError>> {
        Box::pin(async move {
            let mut reports = Vec::new();
            for (run, old) in self.with_indexed(runs).await? {
                let (overview, _) = self.catch_up(&run, old).await?;
                reports.push(SummaryReport::new(run, overview));
            }
            Ok(reports)
        })
    }

    async fn with_indexed(&self, runs: Vec<Summary>) -> Result<Vec<(Summary, Option<Indexed>)>, StoreError> {
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.store.index().get(runs.iter().map(|run| run.number).collect()).await?;
        let mut found: HashMap<_, _> = found.into_iter().map(|indexed| (indexed.run, indexed)).collect();
        let indexed: Vec<_> = runs.iter().map(|run| found.remove(&run.number)).collect();
        Ok(runs.into_iter().zip(indexed).collect())
    }

    async fn update_for(&self, run: Summary, old: Option<Indexed>) -> Result<IndexUpdate, EngineError> {
        let (overview, mut update) = self.catch_up(&run, old).await?;
        if overview.may_have_gates()
            && let Some(fold) = skip_unreadable(self.read_run(&run.id).await)?
        {
            update.gates = inbox::indexed(run.number, &fold);
        }
        Ok(IndexUpdate { json: json!(overview).to_string(), ..update })
    }

    /// The caller must add the JSON and the gates to the update.
    async fn catch_up(&self, run: &Summary, old: Option<Indexed>) -> Result<(Overview, IndexUpdate), EngineError> {
        let (from, mut overview) = match old {
            Some(old) => (old.seq, serde_json::from_str(&old.json).unwrap_or_default()),
            None => (0, Overview::default()),
        };
        let mut update = IndexUpdate { run: run.number, from, seq: from, ..IndexUpdate::default() };
        let mut usage = usage::UsageDelta::default();
        if from < run.last_seq {
            let read = self.read(&run.id, from, |record| {
                if let Entry::RunStarted(start) = &record.entry {
                    update.terms = terms::of_run(start);
                }
                overview.apply(&record, &mut usage);
                update.seq = record.seq;
                Ok(())
            });
            skip_unreadable(read.await)?;
        }
        Ok((overview, IndexUpdate { last_seq: update.seq.max(run.last_seq), usage: usage.rows(run), ..update }))
    }
}

/// A run that is damaged, gone or a later version's must not keep the others out of the index.
fn skip_unreadable<T>(result: Result<T, EngineError>) -> Result<Option<T>, EngineError> {
    use StoreError::{Damaged, DamagedMail, NewerRun, NoSuchRun};
    match result {
        Err(
            EngineError::Corrupt(_)
            | EngineError::Store(Damaged { .. } | DamagedMail { .. } | NewerRun { .. } | NoSuchRun(_)),
        ) => Ok(None),
        result => result.map(Some),
    }
}
