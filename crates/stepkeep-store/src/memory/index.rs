use std::collections::BTreeMap;

use async_trait::async_trait;

use super::MemoryStore;
use crate::{Index, IndexUpdate, Indexed, Result, Totals, UsageBy, UsageFilter};

pub(super) fn has_terms(own: &[String], wanted: &[String]) -> bool {
    wanted.iter().all(|prefix| own.iter().any(|term| term.starts_with(prefix)))
}

#[async_trait]
impl Index for MemoryStore {
    async fn get(&self, runs: Vec<u64>) -> Result<Vec<Indexed>> {
        let tables = self.tables();
        let found = runs.iter().filter_map(|run| tables.index.get(run));
        Ok(found.map(|last| Indexed { run: last.run, seq: last.seq, json: last.json.clone() }).collect())
    }

    async fn update(&self, updates: Vec<IndexUpdate>) -> Result<()> {
        let mut tables = self.tables();
        for mut update in updates {
            let last = tables.index.get(&update.run);
            if last.map_or(0, |last| last.seq) != update.from
                || tables.runs.values().all(|run| run.number != update.run)
            {
                continue;
            }
            if let Some(last) = last.filter(|last| last.seq > 0) {
                update.terms.clone_from(&last.terms);
            }
            tables.usage.append(&mut update.usage);
            tables.index.insert(update.run, update);
        }
        Ok(())
    }

    async fn gates(&self, terms: Vec<String>, after: String, limit: usize) -> Result<Vec<(String, String)>> {
        let (tables, mut found) = (self.tables(), BTreeMap::new());
        for run in tables.runs.values() {
            for gate in tables.index.get(&run.number).iter().flat_map(|last| &last.gates) {
                if run.gates.contains(&gate.gate) && gate.rank > after && has_terms(&gate.terms, &terms) {
                    found.insert(gate.rank.clone(), gate.json.clone());
                }
            }
        }
        Ok(found.into_iter().take(limit).collect())
    }

    async fn usage(&self, filter: UsageFilter, by: UsageBy) -> Result<Vec<(String, Totals)>> {
        let mut groups = BTreeMap::<String, Totals>::new();
        for usage in &self.tables().usage {
            let fits = (filter.first_day..=filter.last_day).contains(&usage.day)
                && filter.flow.as_ref().is_none_or(|flow| *flow == usage.flow)
                && filter.user.as_ref().is_none_or(|user| *user == usage.user);
            if fits {
                let key = match by {
                    UsageBy::Day => usage.day.to_string(),
                    UsageBy::Flow => usage.flow.clone(),
                    UsageBy::Model => usage.model.clone(),
                    UsageBy::User => usage.user.clone(),
                };
                *groups.entry(key).or_default() += usage.totals;
            }
        }
        Ok(groups.into_iter().collect())
    }

    async fn forget(&self, user: &str) -> Result<()> {
        for usage in self.tables().usage.iter_mut().filter(|usage| usage.user == user) {
            usage.user.clear();
        }
        Ok(())
    }
}
