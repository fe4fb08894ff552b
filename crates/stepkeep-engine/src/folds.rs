//! Reading a run back, at a cost that does not follow its length.
//!
//! A long run has a checkpoint in the store, and a process keeps the folds of large runs that it has had in hand. Both
//! are only caches: the records that follow them are always read.

use std::sync::Arc;

use futures::future::BoxFuture;
use stepkeep_core::{Corrupt, Entry, Record, Run, Start, Status, VisitId, json};
use stepkeep_store::Summary;

use crate::{Engine, EngineError};

/// Marks checkpoints, since the fold's fields are free to change. Raise the number when one does.
const FOLD_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+10 ");

/// Fewer records than this are not worth a checkpoint.
const MIN_RECORDS: usize = 256;

/// Reading a record takes as long as reading so many more bytes.
const RECORD_COST: usize = 500;

/// A fold that costs less than this to read is not kept in memory.
const MIN_KEPT: usize = 64 << 10;

/// What reading a run from the store takes, in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReadCost {
    checkpoint: usize,
    /// The records after the checkpoint.
    records: usize,
    /// How many those are.
    count: usize,
}

pub(crate) struct KeptFold {
    run: Run,
    cost: ReadCost,
    /// Its [`Summary::number`], since a later run can have the same id.
    number: u64,
}

impl ReadCost {
    pub(crate) fn of_checkpoint(text: &str) -> Self {
        Self { checkpoint: text.len(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, record: &Record) {
        let data = match &record.entry {
            Entry::RunStarted(start) => json::size(&start.input) + json::size(&start.state),
            Entry::VisitFinished { outcome, .. } => {
                json::size(&outcome.output)
                    + outcome.patch.iter().map(|change| json::size(&change.value)).sum::<usize>()
            }
            Entry::LineAdded(added) => json::size(&added.line),
            Entry::EffectRequested { request: data, .. }
            | Entry::EffectFinished { output: data, .. }
            | Entry::SignalReceived { value: data, .. } => json::size(data),
            _ => 0,
        };
        self.records += RECORD_COST + data;
        self.count += 1;
    }

    /// For a run that is being left in this status, if one is due.
    pub(crate) fn checkpoint(self, run: &Run, status: Status) -> Option<String> {
        if !status.has_ended() {
            // The records since the last one must be as large as it, so the cost of writing them all stays linear.
            let is_due = self.count >= MIN_RECORDS && self.records >= self.checkpoint;
            return if is_due { checkpoint(run) } else { None };
        }
        // This one stays as long as the run, so it must be small beside the journal.
        let length = usize::try_from(run.seq()).ok().filter(|length| *length >= MIN_RECORDS)?;
        checkpoint(run).filter(|text| text.len() <= length * RECORD_COST / 8)
    }

    fn total(self) -> usize {
        self.checkpoint + self.records
    }
}

impl Engine {
    pub(crate) fn fold<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<(Run, ReadCost), EngineError>> {
        Box::pin(async move {
            let cached = match self.kept_fold(id).await? {
                None => self.store.checkpoint(id).await?.and_then(|text| of_checkpoint(&text)),
                kept => kept,
            };
            let (mut run, mut cost) = match cached {
                Some((run, cost)) => (Some(run), cost),
                None => (None, ReadCost::default()),
            };
            self.read(id, run.as_ref().map_or(0, Run::seq), |record| {
                cost.add(&record);
                match &mut run {
                    Some(run) => run.apply(&record)?,
                    None => run = Some(Run::begin(&record)?),
                }
                Ok::<_, EngineError>(())
            })
            .await?;
            let run = run.ok_or(Corrupt::NoStart)?;
            self.keep_fold(&run, cost).await;
            Ok((run, cost))
        })
    }

    /// All that `run` has applied must be durable.
    pub(crate) async fn keep_fold(&self, run: &Run, cost: ReadCost) {
        let id = &run.start().id;
        if run.ended().is_some() || cost.total() < MIN_KEPT {
            self.folds.remove(id);
        } else if self.folds.get(id).is_none_or(|kept| kept.run.seq() < run.seq())
            && let Ok(Summary { number, .. }) = self.store.summary(id).await
        {
            self.folds.insert(id.clone(), KeptFold { run: run.clone(), cost, number }, cost.total());
        }
    }

    /// As it was begun, if its fold is at hand.
    pub(crate) fn kept_start(&self, run: &Summary) -> Option<Arc<Start>> {
        let kept = self.folds.get(&run.id)?;
        let is_same = kept.number == run.number && kept.run.visit(VisitId::RUN)?.began == run.created;
        is_same.then(|| kept.run.start().clone())
    }

    async fn kept_fold(&self, id: &str) -> Result<Option<(Run, ReadCost)>, EngineError> {
        let Some(kept) = self.folds.get(id) else { return Ok(None) };
        let (summary, last) = futures::try_join!(self.store.summary(id), self.store.read(id, kept.run.seq() - 1, 1))?;
        // A database that has been restored may have gone another way since.
        let is_same = summary.number == kept.number && last.first().is_some_and(|last| last.time == kept.run.updated());
        let is_near = summary.last_seq.saturating_sub(kept.run.seq()) <= (kept.cost.total() / RECORD_COST) as u64;
        if is_same && is_near {
            return Ok(Some((kept.run.clone(), kept.cost)));
        }
        self.folds.remove(id);
        Ok(None)
    }
}

fn checkpoint(run: &Run) -> Option<String> {
    serde_json::to_string(run).ok().map(|fold| format!("{FOLD_VERSION}{} {fold}", json::sha256(fold.as_bytes())))
}

/// `None` if it is another version's, or damaged.
fn of_checkpoint(text: &str) -> Option<(Run, ReadCost)> {
    let (hash, fold) = text.strip_prefix(FOLD_VERSION)?.split_once(' ')?;
    if json::sha256(fold.as_bytes()) != hash {
        return None;
    }
    Some((serde_json::from_str(fold).ok()?, ReadCost::of_checkpoint(text)))
}
