//! The workloads on adk-graph. Run as `adk-graph-workloads STORE WORKLOAD SIZE`, it prints the seconds taken.
//!
//! Its executor awaits one INSERT after each super-step, before it starts the next.

use std::sync::Arc;
use std::time::Instant;

use adk_graph::checkpoint::RetentionPolicy;
use adk_graph::prelude::{
    CompiledGraph, END, ExecutionConfig, NodeContext, NodeOutput, START, SqliteCheckpointer, State, StateGraph,
    StateSchema,
};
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
    // SQLite has one writer, and further connections only sleep on its lock.
    let pool = SqlitePoolOptions::new().max_connections(std::env::var("POOL")?.parse()?).test_before_acquire(std::env::var("PING").is_ok());
    Ok(pool.connect_with(options).await?)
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
    let schema = StateSchema::builder().channel("count");
    let step = move |context: NodeContext| async move {
        let done = count(&context.state);
        let output = NodeOutput::new().with_update("count", done + 1);
        if append && std::env::var("DELTA").is_ok() { return Ok(output.with_update(&format!("t{done}"), text(done))); }
        Ok(if append { output.with_update("texts", json!([text(done)])) } else { output })
    };
    let route = move |state: &State| if count(state) < steps { "step" } else { END }.to_owned();
    StateGraph::new(if append { schema.list_channel("texts") } else { schema }.build())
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
        if std::env::var("EDGE").is_ok() { return graph.add_node_fn(&name, move |_| async move { Ok(NodeOutput::new().with_update("results", item * 2)) }).add_edge(START, &name).add_edge(&name, "join"); }
        graph.add_node_fn(&name, work).add_edge(START, &name)
    })
}

async fn run(graph: Arc<CompiledGraph>, id: usize) -> adk_graph::Result<State> {
    graph.invoke(State::new(), ExecutionConfig::new(&id.to_string()).with_recursion_limit(usize::MAX)).await
}

fn main() -> Result<()> {
    if std::env::var("MULTI").is_ok() { tokio::runtime::Builder::new_multi_thread() } else { tokio::runtime::Builder::new_current_thread() }.enable_all().build()?.block_on(go())
}
async fn go() -> Result<()> {
    let Ok([_, store, workload, size]) = <[_; 4]>::try_from(std::env::args().collect::<Vec<_>>()) else {
        return Err("give a store, a workload and a size".into());
    };
    let size: usize = size.parse()?;
    let (graph, runs, wanted, checkpoints) = match workload.as_str() {
        "chain" => (looping(size, false).compile()?, 1, size, size),
        "many" => (looping(STEPS_PER_RUN, false).compile()?, size, STEPS_PER_RUN, size * STEPS_PER_RUN),
        "growth" if std::env::var("KEEP").is_err() => (looping(size, true).compile()?, 1, size, size),
        // Each checkpoint holds the whole state, so the store is small only if it drops its history.
        "growth" => (looping(size, true).compile()?.with_checkpoint_retention(RetentionPolicy::keep_last(1)), 1, size, 1),
        "fan-out" => (fan_out(size).compile()?, 1, size * (size - 1), 2),
        other => return Err(format!("there is no workload `{other}`").into()),
    };
    let pool = open(&store).await?;
    let cp = SqliteCheckpointer::from_pool(pool.clone()).await?;
    let graph = Arc::new(if let Ok(n) = std::env::var("DELTA") { graph.with_checkpointer(adk_graph::DeltaCheckpointer::new(cp, adk_graph::DeltaConfig{full_snapshot_interval: n.parse()?})) } else { graph.with_checkpointer(cp) });

    let began = Instant::now();
    let ends = try_join_all((0..runs).map(|id| tokio::spawn(run(graph.clone(), id)))).await?;
    let seconds = began.elapsed().as_secs_f64();

    for end in ends {
        let end = end?;
        expect(count(&end), wanted)?;
        if workload == "growth" && std::env::var("DELTA").is_err() {
            expect(end.get("texts").and_then(|texts| texts.as_array()).map_or(0, Vec::len), size)?;
        }
    }
    let stored: i64 = sqlx::query_scalar("SELECT count(*) FROM graph_checkpoints").fetch_one(&pool).await?;
    expect(stored as usize, checkpoints)?;
    println!("{}", json!({"seconds": seconds}));
    Ok(())
}
