//! Reading runs.

use std::sync::Arc;

use stepkeep_core::{Entry, Graph, Queue, Record, Run, ScopeId, Start, Status, Topic};
use stepkeep_engine::{EngineError, GateReport, Report, SummaryReport, UsageQuery, UsageSummary};
use stepkeep_store::{Filter, Owner, Summary};

use super::{Service, ServiceFuture};
use crate::people::{report_for_link, report_for_user};
use crate::watch::{Follower, Watch};
use crate::{Error, Permission, Program, registry};

impl Service {
    /// All that the actor can start, or could if they had the role for it.
    pub fn programs(&self) -> Result<Vec<Arc<dyn Program>>, Error> {
        self.who().require(Permission::ReadOwn)?;
        let mut programs = self.runtime.registry().served();
        if let Some(person) = self.who().person() {
            programs.retain(|program| person.has_flow(&program.info().name));
        }
        Ok(programs)
    }

    pub fn program(&self, name: &str) -> Result<Arc<dyn Program>, Error> {
        registry::find(&self.programs()?, name)
    }

    pub async fn report(&self, id: &str) -> Result<Report, Error> {
        self.authorize(Permission::SignedIn, id).await?;
        let report = self.engine().report(id).await?;
        Ok(match self.who().person().and_then(|person| person.link.as_ref()) {
            Some(link) => report_for_link(report, self.gate(id, link.gate).await.ok().map(|open| open.gate)),
            None => self.view_of(report),
        })
    }

    /// For runs that [`Service::list`] has given. Also returns those that cannot be read, so that one of them hides no other.
    pub async fn reports(&self, runs: &[Summary]) -> (Vec<Report>, Vec<(String, EngineError)>) {
        let (mut reports, unreadable) = self.engine().reports(runs).await;
        if let Some(user) = self.who().user() {
            // Its id may have passed to another's run since it was listed.
            reports.retain(|report| report.user == user.name);
        }
        (reports.into_iter().map(|report| self.view_of(report)).collect(), unreadable)
    }

    /// The open gates of all runs that can be read.
    pub async fn open_gates(&self) -> Result<Vec<GateReport>, Error> {
        let runs = self.list(Filter { with_open_gates: true, ..Filter::default() }).await?;
        let (reports, _unreadable) = self.reports(&runs).await;
        Ok(reports.into_iter().flat_map(|report| report.gates).collect())
    }

    /// A run's whole journal as JSON Lines.
    pub async fn export(&self, id: &str) -> Result<String, Error> {
        Ok(self.records(id).await?.iter().map(|record| format!("{}\n", serde_json::json!(record))).collect())
    }

    fn view_of(&self, report: Report) -> Report {
        if self.who().user().is_some() { report_for_user(report) } else { report }
    }

    pub async fn summary(&self, id: &str) -> Result<Summary, Error> {
        self.authorize(Permission::ReadOwn, id).await?;
        Ok(self.engine().store().summary(id).await?)
    }

    /// It reads no journal, except to bring the index up to date for a search.
    pub async fn list(&self, mut filter: Filter) -> Result<Vec<Summary>, Error> {
        self.who().require(Permission::ReadOwn)?;
        if !filter.terms.is_empty() {
            self.who().require(Permission::ReadAll)?;
            self.engine().refresh_index().await?;
        }
        let store = self.engine().store();
        let Some(user) = self.who().user() else { return Ok(store.list(filter).await?) };
        if filter.user.as_ref().is_some_and(|asked| *asked != user.name) {
            return Ok(Vec::new());
        }
        filter.user = Some(user.name.clone());
        let (limit, mut runs) = (filter.limit.unwrap_or(usize::MAX), Vec::new());
        loop {
            let page = store.list(filter.clone()).await?;
            let is_last = page.len() < limit;
            filter.after = page.last().map(|run| run.number);
            runs.extend(page.into_iter().filter(|run| user.can_see(run)));
            if is_last || runs.len() >= limit {
                runs.truncate(limit);
                return Ok(runs);
            }
        }
    }

    /// For runs that [`Service::list`] has given.
    pub async fn summaries(&self, runs: Vec<Summary>) -> Result<Vec<SummaryReport>, Error> {
        if self.who().may(Permission::ReadAll) {
            return Ok(self.engine().summaries(runs).await?);
        }
        Ok(runs.into_iter().map(SummaryReport::from).collect())
    }

    pub fn usage(&self, query: UsageQuery) -> ServiceFuture<'_, UsageSummary> {
        Box::pin(async move {
            self.who().require(Permission::ReadAll)?;
            self.engine().refresh_index().await?;
            Ok(self.engine().usage(query).await?)
        })
    }

    /// The run that is first in a topic's queue.
    pub async fn topic_holder(&self, topic: &Topic) -> Result<Option<Summary>, Error> {
        let queue = self.list(Filter { queued_on: Some(Queue::Topic(topic.clone())), ..Filter::default() }).await?;
        Ok(queue.into_iter().find(|run| run.behind.is_none()))
    }

    pub fn start_of<'a>(&'a self, id: &'a str) -> ServiceFuture<'a, Arc<Start>> {
        Box::pin(async move {
            self.who().require(Permission::ReadAll)?;
            Ok(self.engine().start_of(id).await?)
        })
    }

    /// The run as it was after the entry at `seq`.
    pub fn run_at<'a>(&'a self, id: &'a str, seq: u64) -> ServiceFuture<'a, Run> {
        Box::pin(async move {
            self.who().require(Permission::ReadAll)?;
            Ok(self.engine().run_at(id, seq).await?)
        })
    }

    /// That of the run's own flow, or of one of its child runs.
    pub fn graph<'a>(&'a self, id: &'a str, scope: ScopeId) -> ServiceFuture<'a, Option<Arc<Graph>>> {
        Box::pin(async move {
            let start = self.start_of(id).await?;
            if scope.is_root() {
                return Ok(Some(start.graph.clone()));
            }
            let mut graph = None;
            let each = |record: Record| {
                match record.entry {
                    Entry::ChildStarted(child) if child.scope == scope => graph = Some(child.graph),
                    Entry::ChildUpgraded { scope: upgraded, shape } if upgraded == scope => graph = Some(shape.graph),
                    _ => {}
                }
                Ok::<_, EngineError>(())
            };
            self.engine().read(id, 0, each).await?;
            Ok(graph)
        })
    }

    /// The whole journal.
    pub fn records<'a>(&'a self, id: &'a str) -> ServiceFuture<'a, Vec<Record>> {
        Box::pin(async move {
            self.who().require(Permission::ReadAll)?;
            Ok(self.engine().records(id).await?)
        })
    }

    /// The journal from the entry that follows position `after`, as it grows.
    pub fn follow(&self, id: &str, after: u64) -> Follower {
        let follower = Follower::new(self.engine().clone(), self.runtime.worker().follow(id), after);
        match self.who().person() {
            Some(person) if !person.may(Permission::ReadAll) => follower.for_user(person.clone()),
            _ => follower,
        }
    }

    /// The run's events, from its beginning.
    pub fn watch(&self, id: &str) -> Watch {
        Watch::new(self.follow(id, 0))
    }

    /// Whether it waits at a gate, with nothing running. For a user, it may be a gate that they are not shown.
    pub async fn is_at_gate(&self, id: &str) -> Result<bool, Error> {
        Ok(self.summary(id).await?.status == Status::Waiting && self.engine().load(id).await?.gates().next().is_some())
    }

    /// Resolves once the run has ended, or is at a gate with nothing running. It drives nothing itself.
    pub fn await_end_or_gate<'a>(&'a self, id: &'a str) -> ServiceFuture<'a, ()> {
        Box::pin(async move {
            let following = self.runtime.worker().follow(id);
            loop {
                // Before the read, so that no change after it is missed.
                let drive_ended = following.job.drive_ended.notified();
                let run = self.summary(id).await?;
                if run.status.has_ended() || (run.status == Status::Waiting && self.is_at_gate(id).await?) {
                    return Ok(());
                }
                let _ = tokio::time::timeout(following.recheck_after(&run), drive_ended).await;
            }
        })
    }

    /// The processes that are alive.
    pub async fn workers(&self) -> Result<Vec<Owner>, Error> {
        self.who().require(Permission::ReadAll)?;
        Ok(self.engine().store().owners().await?)
    }
}
