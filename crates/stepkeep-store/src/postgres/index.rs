use async_trait::async_trait;
use serde_json::json;
use tokio_postgres::Row;

use super::values::{get, without_nul};
use super::{Db, PostgresStore};
use crate::index::{MAX_RARE_RUNS, end_of_prefix};
use crate::{Index, IndexUpdate, Indexed, Result, Totals, UsageBy, UsageFilter};

/// Whether `search`, which is a JSON array, has a term that begins with each of `terms`.
pub(super) fn has_terms(search: &str, terms: &str) -> String {
    format!(
        "NOT EXISTS (SELECT FROM unnest({terms}::text[]) wanted WHERE strpos(coalesce({search}, ''), '\"' || wanted) = 0)"
    )
}

#[async_trait]
impl Index for PostgresStore {
    async fn get(&self, runs: Vec<u64>) -> Result<Vec<Indexed>> {
        let runs: Vec<_> = runs.into_iter().map(u64::cast_signed).collect();
        let rows = self.db.reads.query("SELECT run, seq, json FROM summaries WHERE run = ANY ($1)", &[&runs]).await?;
        let number = |row, column| get(row, column).map(i64::unsigned_abs);
        rows.iter().map(|row| Ok(Indexed { run: number(row, 0)?, seq: number(row, 1)?, json: get(row, 2)? })).collect()
    }

    async fn update(&self, mut updates: Vec<IndexUpdate>) -> Result<()> {
        for usage in updates.iter_mut().flat_map(|update| &mut update.usage) {
            for name in [&mut usage.flow, &mut usage.model, &mut usage.user] {
                *name = without_nul(name);
            }
        }
        self.db.writes.query("SELECT update_index($1::text::jsonb)", &[&json!(updates).to_string()]).await.map(drop)
    }

    async fn gates(&self, terms: Vec<String>, after: String, limit: usize) -> Result<Vec<(String, String)>> {
        let select = format!(
            "SELECT rank, json FROM gate_summaries listed WHERE rank > $1 AND {} \
             AND (SELECT true FROM gates WHERE run = listed.run AND gate = listed.gate) ORDER BY rank LIMIT $3",
            has_terms("search", "$2")
        );
        let rows = self.db.reads.query(&select, &[&after, &terms, &i64::try_from(limit).ok()]).await?;
        rows.iter().map(|row| Ok((get(row, 0)?, get(row, 1)?))).collect()
    }

    async fn usage(&self, filter: UsageFilter, by: UsageBy) -> Result<Vec<(String, Totals)>> {
        let select = format!(
            "SELECT {}::text, {} FROM daily_usage \
             WHERE day BETWEEN $1 AND $2 AND flow = coalesce($3, flow) AND \"user\" = coalesce($4, \"user\") GROUP BY 1",
            by.column(),
            Totals::each_column(|column| format!("sum({column})::bigint")),
        );
        let [flow, user] = [filter.flow, filter.user].map(|name| name.as_deref().map(without_nul));
        let rows = self.db.reads.query(&select, &[&filter.first_day, &filter.last_day, &flow, &user]).await?;
        rows.iter().map(|row| Ok((get(row, 0)?, totals(row)?))).collect()
    }

    async fn forget(&self, user: &str) -> Result<()> {
        self.db.writes.query("SELECT forget_usage($1)", &[&without_nul(user)]).await.map(drop)
    }
}

fn totals(row: &Row) -> Result<Totals> {
    let mut values = [0; _];
    for (value, column) in values.iter_mut().zip(1..) {
        *value = get(row, column)?;
    }
    Ok(Totals::of_values(values))
}

impl Db {
    /// The runs of the first of these terms that is [rare](MAX_RARE_RUNS).
    pub(super) async fn runs_of_rare_term(&self, terms: &[String]) -> Result<Option<Vec<i64>>> {
        for term in terms {
            let select = format!(
                "SELECT run FROM terms WHERE term >= $1 AND term < $2 ORDER BY term LIMIT {}",
                MAX_RARE_RUNS + 1
            );
            let rows = self.reads.query(&select, &[term, &end_of_prefix(term)]).await?;
            if rows.len() <= MAX_RARE_RUNS {
                return rows.iter().map(|row| get(row, 0)).collect::<Result<_>>().map(Some);
            }
        }
        Ok(None)
    }
}
