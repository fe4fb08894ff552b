//! The writes of runs and their forks.

use async_trait::async_trait;
use stepkeep_core::{Reused, Write};

use super::connection::Params;
use super::values::{first_value, without_nul};
use super::{PostgresStore, found};
use crate::{Families, Result};

pub(super) const ADD_WRITES: &str = "SELECT add_writes($1, $2, $3, $4)";

/// The arrays that [`ADD_WRITES`] takes after the run's id.
pub(super) fn columns(writes: &[Write]) -> (Vec<i64>, Vec<&str>, Vec<&str>) {
    writes.iter().map(|write| (write.seq.cast_signed(), write.place.as_str(), write.request.as_str())).collect()
}

#[async_trait]
impl Families for PostgresStore {
    async fn create(&self, id: &str) -> Result<()> {
        let create = "UPDATE runs SET family = coalesce(family, number) WHERE id = $1 RETURNING 1";
        found(id, self.db.writes.query(create, &[&without_nul(id)]).await?.first().map(drop))
    }

    async fn other_writer(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let [same_place, same_request] = [reused.same_place, reused.same_request].map(u64::cast_signed);
        let select = "SELECT other_writer($1, $2, $3, $4, $5)";
        first_value(
            &self.db.reads.query(select, &[&id, &write.place, &write.request, &same_place, &same_request]).await?,
        )
    }

    async fn claim_write(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let [same_place, same_request, seq] = [reused.same_place, reused.same_request, write.seq].map(u64::cast_signed);
        let claim = "SELECT claim_write($1, $2, $3, $4, $5, $6)";
        let params: Params<'_> = &[&id, &write.place, &write.request, &same_place, &same_request, &seq];
        first_value(&self.db.writes.query(claim, params).await?)
    }

    async fn add_writes(&self, id: &str, writes: &[Write]) -> Result<()> {
        let (seqs, places, requests) = columns(writes);
        self.db.writes.query(ADD_WRITES, &[&id, &seqs, &places, &requests]).await.map(drop)
    }

    async fn remove_write(&self, id: &str, write: &Write) -> Result<()> {
        let delete = "DELETE FROM writes WHERE run = (SELECT number FROM runs WHERE id = $1) AND seq = $2";
        self.db.writes.query(delete, &[&id, &write.seq.cast_signed()]).await.map(drop)
    }
}
