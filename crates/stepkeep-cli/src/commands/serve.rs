//! `serve`, `worker` and `workers`.

use std::sync::Arc;

use serde_json::json;
use stepkeep_core::Settings;
use stepkeep_engine::random_hex;
use stepkeep_server::{Catalog, Log, Node, Server, ServerOptions, Worker};
use tokio::net::TcpListener;

use crate::args::{Serve, Work};
use crate::error::{Error, Exit};
use crate::location::Location;
use crate::project::Project;
use crate::stops::Stops;
use crate::terminal;

pub(crate) async fn serve(project: &Project, args: Serve) -> Result<Exit, Error> {
    let log = Log::new(project.host.secrets(), project.json);
    let catalog = Catalog::open(args.paths, args.options.tools.clone(), project.host.clone(), log.clone());
    let catalog = catalog.map_err(|error| Error::Input(error.to_string()))?;
    let refuse =
        |error| Error::Input(format!("cannot listen on {}: {error}; name another address with --listen", args.listen));
    let listener = TcpListener::bind(&args.listen).await.map_err(refuse)?;
    let address = listener.local_addr().map_err(refuse)?;
    let given = project.env().get("STEPKEEP_TOKEN").map(str::trim).filter(|token| !token.is_empty());
    let token = given.map_or_else(|| random_hex(16), |token| Ok(token.into()))?;

    let (worker, stops) = (worker_of(project, &args.work, &log, true)?, Stops::listen()?);
    log.info("listening", json!({"url": format!("http://{address}")}));
    if given.is_none() {
        let about = json!({"token": token, "sign_in": format!("http://{address}/#token={token}")});
        log.info("STEPKEEP_TOKEN is not set, so this token lasts until the server stops", about);
    }
    if !address.ip().is_loopback() {
        log.warn("other machines can reach this server, and it speaks plain HTTP; put TLS in front of it", json!({}));
    }
    let options = ServerOptions {
        token,
        settings: project.settings(&args.options, Settings::default()),
        max_queued: args.max_queued,
    };
    let server = Server::new(worker.clone(), catalog, options);
    until_stopped(project, &worker, &stops, server.serve(listener)).await
}

pub(crate) async fn worker(project: &Project, args: Work) -> Result<Exit, Error> {
    let log = Log::new(project.host.secrets(), project.json);
    let (worker, stops) = (worker_of(project, &args, &log, false)?, Stops::listen()?);
    log.info("working", json!({"store": project.store.shown()}));
    until_stopped(project, &worker, &stops, worker.work()).await
}

pub(crate) async fn workers(project: &Project) -> Result<Exit, Error> {
    let owners = project.engine()?.store().owners().await?;
    if project.json {
        return terminal::print_json(&owners);
    }
    let rows = owners
        .into_iter()
        .map(|owner| vec![owner.name, owner.serves.join(", "), owner.runs.len().to_string(), owner.runs.join(" ")]);
    terminal::print_table(&["NAME", "SERVES", "HOLDS", "RUNS"], rows.collect(), "No worker is alive.")
}

/// Also starts the nodes, which end with the process.
fn worker_of(project: &Project, args: &Work, log: &Log, has_http: bool) -> Result<Arc<Worker>, Error> {
    let node = |pool: &String| match &project.store {
        Location::Postgres { store, .. } => Node::new(store.clone()?, project.host.clone(), log.clone(), pool.clone())
            .map_err(|error| Error::Input(error.to_string())),
        Location::File(_) => {
            Err(Error::Input("--serves needs a PostgreSQL store; on one machine, name the pool itself".into()))
        }
    };
    let nodes = args.serves.iter().map(node).collect::<Result<Vec<_>, _>>()?;
    let concurrency = args.concurrency.unwrap_or(if nodes.is_empty() || has_http { 256 } else { 0 });
    let worker = Worker::new(project.engine_for_new_run()?, project.host.clone(), log.clone(), concurrency);
    nodes.into_iter().for_each(|node| drop(tokio::spawn(node.serve())));
    Ok(worker)
}

/// The first signal hands the runs back, and the second leaves at once.
async fn until_stopped(
    project: &Project,
    worker: &Worker,
    stops: &Stops,
    work: impl Future<Output = ()>,
) -> Result<Exit, Error> {
    let signals = async {
        stops.first().await;
        worker.stop();
        stops.past(1).await;
    };
    tokio::select! {
        () = work => {}
        () = signals => return Ok(Exit::Unfinished),
    }
    if let Location::Postgres { store: Ok(store), .. } = &project.store {
        store.retire().await;
    }
    Ok(Exit::Completed)
}
