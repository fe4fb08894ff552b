//! Finding runs without reading their journals.

use std::time::SystemTime;

use stepkeep_engine::Search;
use stepkeep_store::Filter;

use super::report::system_time;
use super::{Runtime, Status};
use crate::Error;

/// Which runs [`Runtime::runs`] lists. By default, the newest 100 of all.
#[derive(Clone, Debug)]
pub struct RunFilter(Filter);

impl Default for RunFilter {
    fn default() -> Self {
        Self(Filter { newest_first: true, limit: Some(100), ..Filter::default() })
    }
}

impl RunFilter {
    /// Only those with this status.
    pub fn status(self, status: Status) -> Self {
        Self(Filter { status: Some(status.to_stored()), ..self.0 })
    }

    /// Only those of the flow with this name.
    pub fn flow(self, name: impl Into<String>) -> Self {
        Self(Filter { flow: Some(name.into()), ..self.0 })
    }

    /// Only those of this user.
    pub fn user(self, name: impl Into<String>) -> Self {
        Self(Filter { user: Some(name.into()), ..self.0 })
    }

    /// Only those where each of these words begins one of the id, flow, user, topic, labels or input.
    pub fn search(self, words: impl Into<String>) -> Self {
        self.with(&Search { text: Some(words.into()), ..Search::default() })
    }

    /// Only those with this [label](crate::RunOptions::label).
    pub fn label(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(&Search { labels: [(name.into(), value.into())].into(), ..Search::default() })
    }

    fn with(mut self, search: &Search) -> Self {
        self.0.terms.extend(search.terms());
        self
    }

    /// Only the forks of the run with this id.
    pub fn forked_from(self, id: impl Into<String>) -> Self {
        Self(Filter { forked_from: Some(id.into()), ..self.0 })
    }

    /// Only those started before this one. Give the last of a page to get the next.
    pub fn before(self, run: &RunSummary) -> Self {
        Self(Filter { after: Some(run.number), ..self.0 })
    }

    /// At most so many.
    pub fn limit(self, runs: usize) -> Self {
        Self(Filter { limit: Some(runs), ..self.0 })
    }
}

/// A run in a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunSummary {
    /// For [`Runtime::run`].
    pub id: String,
    /// Its flow's name.
    pub flow: String,
    /// Its status.
    pub status: Status,
    /// When it was started.
    pub created: SystemTime,
    /// The time of its last entry.
    pub updated: SystemTime,
    number: u64,
}

impl Runtime {
    /// Lists runs, newest first.
    pub async fn runs(&self, filter: RunFilter) -> Result<Vec<RunSummary>, Error> {
        let runs = self.service().list(filter.0).await.map_err(Error::of_runtime)?;
        let summaries = runs.into_iter().map(|run| RunSummary {
            id: run.id,
            flow: run.flow,
            status: Status::of(run.status),
            created: system_time(run.created),
            updated: system_time(run.updated),
            number: run.number,
        });
        Ok(summaries.collect())
    }
}
