//! The writes of runs and their forks.

use async_trait::async_trait;
use stepkeep_core::{Reused, Write};

use super::MemoryStore;
use super::tables::{ListedWrite, Tables};
use crate::{Families, Result};

impl Tables {
    fn other_writer(&mut self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let run = self.run(id)?;
        let (own, family) = (run.number, run.family);
        let others = || self.writes.values().filter(|listed| Some(listed.family) == family && listed.run != own);
        let at_place = others().filter(|listed| listed.write.place == write.place).nth(reused.same_place as usize);
        let of_request =
            others().filter(|listed| listed.write.request == write.request).nth(reused.same_request as usize);
        Ok(at_place.or(of_request).map(|listed| listed.writer.clone()))
    }

    fn add_write(&mut self, id: &str, write: &Write) -> Result<()> {
        let run = self.run(id)?;
        if let Some(family) = run.family {
            let listed = ListedWrite { family, run: run.number, writer: id.into(), write: write.clone() };
            self.writes.entry((listed.run, write.seq)).or_insert(listed);
        }
        Ok(())
    }
}

#[async_trait]
impl Families for MemoryStore {
    async fn create(&self, id: &str) -> Result<()> {
        let mut tables = self.tables();
        let run = tables.run(id)?;
        run.family.get_or_insert(run.number);
        Ok(())
    }

    async fn other_writer(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        self.tables().other_writer(id, write, reused)
    }

    async fn claim_write(&self, id: &str, write: &Write, reused: Reused) -> Result<Option<String>> {
        let mut tables = self.tables();
        let run = tables.run(id)?.number;
        if tables.writes.contains_key(&(run, write.seq)) {
            return Ok(None);
        }
        let other = tables.other_writer(id, write, reused)?;
        if other.is_none() {
            tables.add_write(id, write)?;
        }
        Ok(other)
    }

    async fn add_writes(&self, id: &str, writes: &[Write]) -> Result<()> {
        let mut tables = self.tables();
        writes.iter().try_for_each(|write| tables.add_write(id, write))
    }

    async fn remove_write(&self, id: &str, write: &Write) -> Result<()> {
        let mut tables = self.tables();
        let run = tables.run(id)?.number;
        tables.writes.remove(&(run, write.seq));
        Ok(())
    }
}
