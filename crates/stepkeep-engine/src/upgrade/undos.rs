//! An undo that an upgrade adds to a tool also covers the calls that the run has made already.

use std::collections::BTreeMap;

use stepkeep_core::{Entry, Run, Undoable, VisitId};
use stepkeep_store::Filter;

use crate::keys::stored_name;
use crate::{Engine, EngineError, Undoer};

impl Engine {
    /// The journal up to `end` is read only if some tool has an undo.
    pub(super) async fn calls_that_gain_an_undo(
        &self,
        run: &Run,
        end: u64,
        undoer: &dyn Undoer,
    ) -> Result<Vec<Undoable>, EngineError> {
        if undoer.is_empty() {
            return Ok(Vec::new());
        }
        let (mut past, mut calls) = (None::<Run>, BTreeMap::new());
        self.read(&run.start().id, 0, |record| {
            if record.seq > end {
                return Ok(());
            }
            let Some(past) = &mut past else {
                past = Some(Run::begin(&record)?);
                return Ok(());
            };
            past.apply(&record)?;
            match record.entry {
                Entry::EffectFinished { id, output, reused: false, cached: false, .. } if id.visit != VisitId::RUN => {
                    let (Some(effect), Some(visit)) = (past.effect(&id), past.visit(id.visit)) else { return Ok(()) };
                    let is_write = !effect.purpose.effect.is_read();
                    if is_write && let Some(declared_in) = undoer.declared_in(&effect.purpose.name, None) {
                        let call = Undoable {
                            requested: effect.seq,
                            ended: record.seq,
                            scope: visit.scope,
                            step: past.place(id.visit).to_string(),
                            tool: effect.purpose.name.clone(),
                            declared_in,
                            arguments: effect.request.clone(),
                            output,
                            business_key: None,
                            earlier_fork: None,
                            id,
                        };
                        calls.insert(call.requested, call);
                    }
                }
                Entry::UndoRegistered(call) => {
                    calls.remove(&call.requested);
                }
                _ => {}
            }
            Ok::<_, EngineError>(())
        })
        .await?;
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let forks = Filter { forked_from: Some(run.start().id.clone()), limit: Some(1), ..Filter::default() };
        let fork = self.store.list(forks).await?.pop().map(|fork| fork.id);
        for call in calls.values_mut() {
            call.business_key = undoer.business_key(run.start(), call).map(|key| stored_name(&call.tool, &key));
            call.earlier_fork.clone_from(&fork);
        }
        Ok(calls.into_values().collect())
    }
}
