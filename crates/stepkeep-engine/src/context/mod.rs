//! What a step can do. Each effect has a key that is unique within its visit, and by which the
//! journal answers it when the visit runs again.
//!
//! A stopped visit gets no error from its effects: those that have not begun simply never resolve,
//! and the visit is dropped as soon as its calls that must not be repeated are settled.

mod access;
mod approvers;
mod attachments;
mod attempts;
mod branch;
mod cache;
mod call;
mod child;
mod conversation;
mod delay;
mod doubt;
mod effect;
mod family;
mod gate;
mod hooks;
mod limits;
mod link;
mod once;
mod past;
mod reminders;
mod steering;
mod text;
mod undo;
mod upgrade;
mod wait;

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use stepkeep_core::{
    Account, AccountId, Data, EffectId, EffectState, Entry, Failure, Outcome, Place, Run, ScopeId, Secrets, Start,
    Timestamp, View, VisitId,
};

pub use self::access::{Access, AccessGuard};
pub use self::branch::{Branch, Hold};
pub use self::conversation::OwnLine;
use self::link::LinkToSend;
pub use self::reminders::Reminder;
pub use self::text::TextStream;
pub use self::wait::Wait;
use crate::live::{Activity, BranchId, Live, Shared};
use crate::{Budget, Event, Flow, Limits, RunSecrets};

/// What a scope's visits inherit from the visit that started it.
pub(crate) struct Inherited {
    flow: Arc<dyn Flow>,
    /// The run's own first.
    budgets: Vec<Budget>,
    deadline: Option<Timestamp>,
    depth: usize,
    /// See [`Context::senders`].
    senders: Vec<String>,
    reminders: Vec<Reminder>,
}

impl Inherited {
    pub(crate) fn of_root(flow: Arc<dyn Flow>) -> Self {
        let budget =
            Budget { account: AccountId::default(), limits: flow.limits().with_defaults(), scope: ScopeId::ROOT };
        Self { flow, budgets: vec![budget], deadline: None, depth: 0, senders: Vec::new(), reminders: Vec::new() }
    }
}

/// What a `settled` join has heard from one step.
#[derive(serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival<'a> {
    Passed(&'a Value),
    /// It failed into its `on_error`.
    Failed(&'a Value),
    Missing,
}

/// What all parts of a visit share.
struct VisitInfo {
    id: VisitId,
    scope: ScopeId,
    step: String,
    time: Timestamp,
    view: View,
    last: Data,
    failed: BTreeSet<String>,
    start: Arc<Start>,
    inherited: Arc<Inherited>,
    draft: Mutex<Outcome>,
}

#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    visit: Arc<VisitInfo>,
    /// The prefix of this context's keys.
    part: String,
    item: Option<usize>,
    branch: BranchId,
    /// When the nearest enclosing timeout fires.
    deadline: Option<Timestamp>,
    budgets: Vec<Budget>,
    /// Earliest first.
    reminders: Vec<Reminder>,
    link: Option<Arc<LinkToSend>>,
}

impl Context {
    pub(crate) fn of_visit(shared: &Arc<Shared>, live: &Live, id: VisitId) -> Option<Self> {
        let visit = live.run.visit(id)?;
        let recorded = if shared.is_replay { live.run.recorded_visit(id) } else { None };
        let info = VisitInfo {
            id,
            scope: visit.scope,
            step: visit.step.clone(),
            time: recorded.map_or(visit.began, |recorded| recorded.began),
            view: visit.view.clone(),
            last: visit.last.clone(),
            failed: visit.failed.clone(),
            start: live.run.start().clone(),
            inherited: live.inherited.get(&visit.scope)?.clone(),
            draft: Mutex::default(),
        };
        Some(Self::new(shared, info))
    }

    /// For what a flow does outside its steps. No hook sees its calls, and only an undo opens gates.
    pub(crate) fn of_scope(shared: &Arc<Shared>, live: &Live, scope: ScopeId, step: &str) -> Option<Self> {
        let info = VisitInfo {
            id: VisitId::RUN,
            scope,
            step: step.into(),
            time: shared.engine.now(),
            view: live.run.scope(scope)?.view.clone(),
            last: Data::default(),
            failed: BTreeSet::new(),
            start: live.run.start().clone(),
            inherited: live.inherited.get(&scope)?.clone(),
            draft: Mutex::default(),
        };
        Some(Self { deadline: None, reminders: Vec::new(), ..Self::new(shared, info) })
    }

    fn new(shared: &Arc<Shared>, visit: VisitInfo) -> Self {
        let (deadline, budgets) = (visit.inherited.deadline, visit.inherited.budgets.clone());
        Self {
            shared: shared.clone(),
            branch: BranchId(visit.id, 0),
            reminders: visit.inherited.reminders.clone(),
            visit: Arc::new(visit),
            part: String::new(),
            item: None,
            deadline,
            budgets,
            link: None,
        }
    }

    pub fn run(&self) -> &Arc<Start> {
        &self.visit.start
    }

    pub fn step(&self) -> &str {
        &self.visit.step
    }

    /// Its step, with the path to its child run.
    pub fn place(&self) -> Place {
        let path = self.with_run(|run| run.scope(self.visit.scope).map(|scope| scope.path.clone()));
        Place { path: path.unwrap_or_default(), step: self.step().into() }
    }

    /// The run, or the child run, as it was when the visit began.
    pub fn view(&self) -> &View {
        &self.visit.view
    }

    /// The output of the visit that led here.
    pub fn last(&self) -> &Data {
        &self.visit.last
    }

    /// What the `settled` join that led here has heard under this label.
    pub fn arrival(&self, label: &str) -> Arrival<'_> {
        match self.visit.last.get(label) {
            None => Arrival::Missing,
            Some(error) if self.visit.failed.contains(label) => Arrival::Failed(error),
            Some(output) => Arrival::Passed(output),
        }
    }

    /// Whether the flow's start led here, and no other visit.
    pub fn is_start(&self) -> bool {
        self.visit.view.steps.is_empty() && self.visit.last.is_null()
    }

    pub fn began(&self) -> Timestamp {
        self.visit.time
    }

    /// All that is kept out of the journal.
    pub fn secrets(&self) -> &Secrets {
        self.link.as_ref().map_or(&self.shared.secrets, |link| &link.secrets)
    }

    /// For tools alone.
    pub fn run_secrets(&self) -> &RunSecrets {
        &self.shared.run_secrets
    }

    /// A context whose keys cannot clash with those of another part.
    pub fn part(&self, name: &str) -> Self {
        Self { part: format!("{}{name}/", self.part), ..self.clone() }
    }

    /// The part for one item of a list.
    pub fn item(&self, index: usize) -> Self {
        Self { item: Some(index), ..self.part(&index.to_string()) }
    }

    /// A context whose calls also count against these limits.
    pub fn limited(&self, limits: Limits) -> Self {
        let mut cx = self.clone();
        if limits != Limits::default() {
            let account = AccountId(format!("{}/{}", self.visit.id.0, self.part));
            cx.budgets.push(Budget { account, limits, scope: self.visit.scope });
        }
        cx
    }

    /// Every budget that covers this context, outermost first.
    pub fn budgets(&self) -> &[Budget] {
        &self.budgets
    }

    pub fn account(&self, budget: &Budget) -> Account {
        self.with_run(|run| run.account(&budget.account))
    }

    /// Each budget of the visit's scope, with which visit this one is on its account.
    pub fn ordinals(&self) -> Vec<(&Budget, u64)> {
        let ordinals = self.with_run(|run| run.visit(self.visit.id).map(|visit| visit.ordinals.clone()));
        self.visit.inherited.budgets.iter().zip(ordinals.unwrap_or_default()).collect()
    }

    /// Waits until a model call has ended. Returns `false` at once if none is under way.
    pub async fn await_spending(&self) -> bool {
        let reserved = |live: &Live| live.run.account(&AccountId::default()).reserved;
        let before = {
            let live = self.shared.lock();
            if !live.is_active(Activity::Spending) {
                return false;
            }
            reserved(&live)
        };

        self.shared
            .until(|live| (!live.is_active(Activity::Spending) || reserved(live) != before).then_some(true))
            .await
    }

    /// The request of the effect at `key`, if a hook or a person changed it.
    pub fn rewritten(&self, key: &str) -> Option<Data> {
        self.with_run(|run| {
            run.effect(&self.id(key)).filter(|effect| effect.rewritten).map(|effect| effect.request.clone())
        })
    }

    /// Whether the journal has an effect at this key, or, with a final slash, in this part.
    pub fn has(&self, key: &str) -> bool {
        let key = self.key(key);
        self.with_run(|run| {
            let first = run.visit(self.visit.id).and_then(|visit| visit.effects_in(&key).next());
            first.is_some_and(|(found, _)| key.ends_with('/') || *found == key)
        })
    }

    /// Whether the journal has any effect in this part.
    pub fn has_effects(&self) -> bool {
        self.with_run(|run| run.visit(self.visit.id).is_some_and(|visit| visit.effects_in(&self.part).next().is_some()))
    }

    /// Shows `read` each effect that the journal has in this part, with its key there.
    pub fn read_effects(&self, mut read: impl FnMut(&str, &EffectState)) {
        self.with_run(|run| {
            for (key, effect) in run.visit(self.visit.id).into_iter().flat_map(|visit| visit.effects_in(&self.part)) {
                read(&key[self.part.len()..], effect);
            }
        });
    }

    /// The position of the run's latest record.
    pub fn position(&self) -> u64 {
        self.with_run(Run::seq)
    }

    /// Carries what [`Flow::act`] has worked out over to [`Flow::follow`]. Returns what was carried before.
    pub fn replace_draft(&self, outcome: Outcome) -> Outcome {
        std::mem::replace(&mut self.visit.draft.lock(), outcome)
    }

    /// The one value of this type that all steps share while this process holds the run. It is for caches.
    pub fn memo<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let memos = &mut self.shared.lock().memos;
        if let Some(memo) = memos.iter().find_map(|memo| memo.clone().downcast::<T>().ok()) {
            return memo;
        }
        let memo = Arc::<T>::default();
        memos.push(memo.clone());
        memo
    }

    /// Whether a write has succeeded in this part.
    pub fn wrote(&self) -> bool {
        self.with_run(|run| run.visit(self.visit.id).is_some_and(|visit| visit.wrote(&self.part)))
    }

    /// Adds to the run's warnings, unless they already say this.
    pub fn warn(&self, mut message: String) {
        self.secrets().redact_text(&mut message);
        let live = &mut *self.shared.lock();
        if !live.run.warnings().contains(&message) {
            live.record(Entry::Warning { message });
        }
    }

    /// Fails the visit from one of its concurrent parts. The others are stopped as by any stop.
    pub fn fail(&self, failure: Failure) {
        self.shared.record(Entry::VisitStopping { visit: self.visit.id, error: failure.at_step(self.step()) });
    }

    /// The full key of an effect, to name in [`Failure::causes`].
    pub fn key(&self, key: &str) -> String {
        format!("{}{key}", self.part)
    }

    /// Tells this part of this visit from all others, in any run.
    pub fn unique_name(&self) -> String {
        format!("{}/{}/{}", self.run().id, self.visit.id.0, self.part)
    }

    pub fn count_items(&self, done: usize, total: usize) {
        self.shared.observe(Event::Items { visit: self.visit.id, done, total });
    }

    /// For use within a try at a call, whose result is recorded.
    pub fn ledger(&self) -> &dyn stepkeep_store::Ledger {
        self.shared.engine.store.ledger()
    }

    /// For use within a try at a call, whose result is recorded.
    pub fn items(&self) -> &dyn stepkeep_store::Items {
        self.shared.engine.store.items()
    }

    /// Whether its visit has been stopped, or this process is leaving the run.
    pub fn is_stopping(&self) -> bool {
        self.is_stopped(&self.id(""))
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Resolves once the visit that started this child run has stopped waiting for it.
    pub(crate) async fn orphaned(&self) {
        let is_current = |live: &Live| {
            live.inherited.get(&self.visit.scope).is_some_and(|now| Arc::ptr_eq(now, &self.visit.inherited))
        };
        match self.visit.scope {
            ScopeId::ROOT => std::future::pending().await,
            _ => self.shared.until(|live| (!is_current(live)).then_some(())).await,
        }
    }

    /// `false` for a notice, a reminder, a `verify` and an undo.
    pub fn is_in_step(&self) -> bool {
        self.visit.id != VisitId::RUN
    }

    pub(crate) fn visit_id(&self) -> VisitId {
        self.visit.id
    }

    pub(crate) fn flow(&self) -> &dyn Flow {
        &*self.visit.inherited.flow
    }

    pub(crate) fn output_of_scope(&self, last: Data) -> Result<Data, Failure> {
        self.flow().output(self, self.view(), last)
    }

    pub fn id(&self, key: &str) -> EffectId {
        EffectId::new(self.visit.id, self.key(key))
    }

    fn with_run<T>(&self, read: impl FnOnce(&Run) -> T) -> T {
        read(&self.shared.lock().run)
    }

    /// The time, which unlike [`Context::note`] is not recorded.
    pub fn now(&self) -> Timestamp {
        self.shared.engine.now()
    }

    /// The accounts besides the run's own.
    fn accounts(budgets: &[Budget]) -> Vec<AccountId> {
        budgets.iter().skip(1).map(|budget| budget.account.clone()).collect()
    }
}
