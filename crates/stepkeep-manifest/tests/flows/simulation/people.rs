//! People who decide gates, send signals, cancel and resume, all at the same time as each other.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::{Decision, GateKind, Status};
use stepkeep_engine::{Engine, EngineError, GateDecision, GateReport, Identity, Signal};
use stepkeep_store::{Filter, StoreError};
use tokio::time::sleep;

use super::Simulation;
use super::promises::Asked;
use crate::world::APPROVE;

/// Does `errand` again and again, until all runs are over.
pub(super) async fn keep_doing(world: &Arc<Simulation>, errand: impl AsyncFn(&Engine) -> Result<(), EngineError>) {
    while !world.is_over() {
        sleep(world.up_to(900)).await;
        // Each is a command of its own, which may die too.
        let (store, engine) = world.connect();
        tokio::select! {
            biased;
            () = store.died.notified() => {}
            done = errand(&engine) => assert!(
                matches!(done, Ok(()) | Err(EngineError::Refused(_) | EngineError::Store(StoreError::Failed(_) | StoreError::Unclear(_) | StoreError::Fenced(_)))),
                "{done:?}"
            ),
        }
        store.inner.expire_leases();
    }
}

pub(super) async fn resume_and_cancel(world: &Simulation, engine: &Engine) -> Result<(), EngineError> {
    for run in world.summaries(Filter::default()) {
        if run.status == Status::Failed {
            match engine.revive(&run.id).await {
                // Another run may hold its topic, and need a decision first.
                Err(EngineError::Refused(_)) => {}
                revived => revived.map(|()| world.count("failed runs resumed"))?,
            }
        } else if world.is_stormy() && world.draw(|chance| chance.u8(..60)) == 0 {
            world.witness.lock().cancelled.insert(run.id.clone());
            engine.request_cancel(&run.id, "someone", false).await?;
        }
    }
    Ok(())
}

pub(super) async fn look(world: &Simulation, engine: &Engine) -> Result<(), EngineError> {
    resume_and_cancel(world, engine).await?;
    for run in world.summaries(Filter { with_open_gates: true, ..Filter::default() }) {
        for gate in engine.report(&run.id).await?.gates {
            sleep(world.up_to(200)).await;
            match gate.event.clone() {
                Some(event) => {
                    let signal = Signal { delivery: Some(event.clone()), event, ..Signal::default() };
                    engine.signal(&run.id, signal.clone(), "someone").await?;
                    world.witness.lock().signals.insert((run.id.clone(), signal.event));
                }
                None => decide(world, engine, gate).await?,
            }
        }
    }
    Ok(())
}

async fn decide(world: &Simulation, engine: &Engine, gate: GateReport) -> Result<(), EngineError> {
    let n = gate.arguments.as_ref().map(|arguments| arguments["n"].as_str().unwrap().to_owned()).unwrap_or_default();
    // They can see what the receiver has, but not what is still on its way there.
    let has_arrived = world.witness.lock().received.get(&(gate.run.clone(), n.clone())).is_some_and(|count| *count > 0);
    let decision = match (gate.kind, world.draw(|chance| chance.u8(..4))) {
        (GateKind::InDoubt, _) if has_arrived => Decision::Answer { value: Arc::new(json!("seen")) },
        (GateKind::Budget, _) => APPROVE,
        (_, 0) => Decision::Reject { reason: None },
        (GateKind::Approval, 1) if gate.arguments.is_some() => {
            Decision::Approve { args: Some(Arc::new(json!({"n": n, "edit": world.up_to(99)}))) }
        }
        _ => APPROVE,
    };
    let at = {
        let asked = &mut world.witness.lock().decisions;
        asked.push(Asked { gate: gate.clone(), n, decision: decision.clone(), accepted: None });
        asked.len() - 1
    };
    let accepted = match engine
        .decide(&gate.run, GateDecision::new(Some(gate.id), decision), &Identity::trusted(at.to_string()))
        .await
    {
        Ok(_) => true,
        Err(EngineError::Refused(_)) => false,
        Err(unclear) => return Err(unclear),
    };
    world.count(if accepted { "decisions" } else { "decisions that lost a race" });
    world.witness.lock().decisions[at].accepted = Some(accepted);
    Ok(())
}
