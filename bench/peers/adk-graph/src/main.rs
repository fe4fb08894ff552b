//! The workloads on adk-graph. Run as `adk-graph-workloads STORE WORKLOAD SIZE`, it prints the seconds taken.
//!
//! Its executor awaits one INSERT after each super-step, before it starts the next.

use std::sync::Arc;
use std::time::Instant;

use adk_graph::prelude::{
    CompiledGraph, END, ExecutionConfig, NodeContext, NodeOutput, START, SqliteCheckpointer, State, StateGraph,
    StateSchema,
};
use adk_graph::{DeltaCheckpointer, DeltaConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use serde_json::json;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqlitePoolOptions, SqliteSynchronous};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const STEPS_PER_RUN: usize = 10;

async fn open(store: &str) -> Result<SqlitePool> {
    let options = SqliteConnectOptions::new()
        .filename(store)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full);
    // Of one, two and four connections, two are the fastest.
    Ok(SqlitePoolOptions::new().max_connections(2).test_before_acquire(false).connect_with(options).await?)
}

fn expect(found: usize, wanted: usize) -> Result<()> {
    if found == wanted { Ok(()) } else { Err(format!("the workload gave {found}, not {wanted}").into()) }
}

fn count(state: &State) -> usize {
    state.get("count").and_then(|count| count.as_u64()).unwrap_or(0) as usize
}

fn text(index: usize) -> String {
    let mut bytes = [0; 768];
    fastrand::Rng::with_seed(index as u64).fill(&mut bytes);
    BASE64_STANDARD.encode(bytes)
}

fn looping(steps: usize, append: bool) -> StateGraph {
    let step = move |context: NodeContext| async move {
        let done = count(&context.state);
        let output = NodeOutput::new().with_update("count", done + 1);
        // A delta holds each key that has changed, whole. So the store is small only with a key for each text.
        Ok(if append { output.with_update(&format!("text{done}"), text(done)) } else { output })
    };
    let route = move |state: &State| if count(state) < steps { "step" } else { END }.to_owned();
    StateGraph::new(StateSchema::builder().channel("count").build())
        .add_node_fn("step", step)
        .add_edge(START, "step")
        .add_conditional_edges("step", route, [("step", "step"), (END, END)])
}

/// The items share one super-step, and so one commit: none is recorded by itself.
fn fan_out(items: usize) -> StateGraph {
    let join = |context: NodeContext| async move {
        let results: Vec<usize> = context.get_as("results").unwrap_or_default();
        Ok(NodeOutput::new().with_update("count", results.iter().sum::<usize>()))
    };
    let schema = StateSchema::builder().channel("count").list_channel("results").build();
    (0..items).fold(StateGraph::new(schema).add_node_fn("join", join).add_edge("join", END), |graph, item| {
        let name = format!("item{item}");
        // A plain edge to the join would copy the whole state once for each item.
        let work = move |_| async move { Ok(NodeOutput::new().with_update("results", item * 2).with_goto(["join"])) };
        graph.add_node_fn(&name, work).add_edge(START, &name)
    })
}

async fn run(graph: Arc<CompiledGraph>, id: usize) -> adk_graph::Result<State> {
    graph.invoke(State::new(), ExecutionConfig::new(&id.to_string()).with_recursion_limit(usize::MAX)).await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Ok([_, store, workload, size]) = <[_; 4]>::try_from(std::env::args().collect::<Vec<_>>()) else {
        return Err("give a store, a workload and a size".into());
    };
    let size: usize = size.parse()?;
    let (graph, runs, wanted, checkpoints) = match workload.as_str() {
        "chain" => (looping(size, false), 1, size, size),
        "many" => (looping(STEPS_PER_RUN, false), size, STEPS_PER_RUN, size * STEPS_PER_RUN),
        "growth" => (looping(size, true), 1, size, size),
        "fan-out" => (fan_out(size), 1, size * (size - 1), 2),
        other => return Err(format!("there is no workload `{other}`").into()),
    };
    let (graph, pool, grows) = (graph.compile()?, open(&store).await?, workload == "growth");
    let checkpointer = SqliteCheckpointer::from_pool(pool.clone()).await?;
    let graph = Arc::new(if grows {
        graph.with_checkpointer(DeltaCheckpointer::new(checkpointer, DeltaConfig { full_snapshot_interval: 1_000_000 }))
    } else {
        graph.with_checkpointer(checkpointer)
    });

    let began = Instant::now();
    let ends = try_join_all((0..runs).map(|id| tokio::spawn(run(graph.clone(), id)))).await?;
    let seconds = began.elapsed().as_secs_f64();

    for end in ends {
        let end = end?;
        expect(count(&end), wanted)?;
        expect(end.keys().filter(|key| key.starts_with("text")).count(), if grows { size } else { 0 })?;
    }
    let stored: i64 = sqlx::query_scalar("SELECT count(*) FROM graph_checkpoints").fetch_one(&pool).await?;
    expect(stored as usize, checkpoints)?;
    println!("{}", json!({"seconds": seconds}));
    Ok(())
}
