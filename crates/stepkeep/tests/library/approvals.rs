//! Approvals, and a run beside its fork.

use stepkeep::{Context, Decision, Effect, ErrorKind, Fork, GateKind, Result, RunFilter, Runtime};

struct Refund;

#[stepkeep::flow]
impl Refund {
    #[start]
    async fn pay(&self, cx: Context, euros: u32) -> Result<Vec<String>> {
        let approvers = cx.approve(format!("Refund {euros}?")).await?;
        cx.effect(Effect::write("bank").args(&euros), |_| async { Ok(()) }).await?;
        Ok(approvers)
    }
}

#[tokio::test]
async fn a_rejection_is_an_error_and_a_fork_asks_before_it_pays_as_well() -> Result<()> {
    let (flow, runtime) = (Refund.into_flow()?, Runtime::builder().in_memory());
    let rejected = runtime.start_as("rejected", &flow, 25).await?;
    assert_eq!(rejected.wait().await?.gates[0].kind, GateKind::Approval);
    rejected.decide("g1", Decision::reject("no")).await?;
    assert_eq!(rejected.output::<Vec<String>>().await.unwrap_err().kind(), ErrorKind::Rejected);

    let run = runtime.start_as("r", &flow, 25).await?;
    run.wait().await?;
    let fork = run.fork(Fork::default()).await?;
    assert_eq!(fork.wait().await?.forked_from.as_deref(), Some("r"));
    assert_eq!(runtime.runs(RunFilter::default().forked_from("r")).await?.len(), 1);
    run.decide("g1", Decision::approve().by("lead")).await?;
    assert_eq!(run.output::<Vec<String>>().await?, ["lead"]);
    fork.decide("g1", Decision::approve()).await?;
    assert_eq!(fork.wait().await?.gates[0].tool.as_deref(), Some("bank"));
    Ok(())
}
