//! `serve`, `mcp`, `worker` and `workers`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use stepkeep_core::Settings;
use stepkeep_engine::random_hex;
use stepkeep_runtime::{Catalog, ClaimFilter, Location, Node, Options, Program, Runtime};
use tokio::net::TcpListener;
use tracing::{info, warn};

use crate::args::{Mcp, RunOptions, Serve, WorkerOptions};
use crate::error::{Error, Exit};
use crate::programs::PythonPath;
use crate::project::Project;
use crate::stops::Stops;
use crate::{log, terminal};

const DEFAULT_CONCURRENCY: usize = 256;

pub(crate) async fn serve(project: &Project, args: Serve) -> Result<Exit, Error> {
    log::start(project.host.secrets(), project.json);
    let served = Served::open(project, &args.paths, &args.options)?;
    let refuse =
        |error| Error::Input(format!("cannot listen on {}: {error}; name another address with --listen", args.listen));
    let listener = TcpListener::bind(&args.listen).await.map_err(refuse)?;
    let address = listener.local_addr().map_err(refuse)?;
    let given = project.env().get("STEPKEEP_TOKEN").map(str::trim).filter(|token| !token.is_empty());
    let token = match given {
        Some(token) => token.to_owned(),
        None => random_hex(16)?,
    };
    let settings = project.settings(&args.options, Settings::default());
    let runtime = start_runtime(project, &args.worker, settings, DEFAULT_CONCURRENCY)?;
    served.add_to(&runtime);
    let stops = Stops::listen()?;

    info!(url = format!("http://{address}"), "listening");
    if given.is_none() {
        let sign_in = format!("http://{address}/#token={token}");
        info!(token, sign_in, "STEPKEEP_TOKEN is not set, so this token lasts until the server stops");
    }
    if !address.ip().is_loopback() {
        warn!("other machines can reach this server, and it speaks plain HTTP; put TLS in front of it");
    }
    let options = stepkeep_server::Options { token, max_queued: args.max_queued };
    until_stopped(project, &runtime, &stops, stepkeep_server::serve(runtime.clone(), listener, options)).await
}

pub(crate) async fn mcp(project: &Project, args: Mcp) -> Result<Exit, Error> {
    // Before any Python file is imported.
    let (input, output) = terminal::take_standard_streams().map_err(Error::System)?;
    log::start(project.host.secrets(), project.json);
    let served = Served::open(project, &args.paths, &args.options)?;
    let settings = project.settings(&args.options, Settings { user: args.user.clone(), ..Settings::default() });
    let runtime = project.runtime_with_store(Options {
        settings,
        concurrency: Some(DEFAULT_CONCURRENCY),
        ..Options::default()
    })?;
    served.add_to(&runtime);
    let serving =
        stepkeep_server::serve_mcp(runtime.clone(), project.caller_name(args.user), Box::new(input), Box::new(output));
    until_stopped(project, &runtime, &Stops::listen()?, serving).await
}

/// The programs to serve. A manifest is loaded again when its file changes, and a Python file is imported once.
struct Served {
    catalog: Option<Catalog>,
    python_programs: Vec<Arc<dyn Program>>,
}

impl Served {
    fn open(project: &Project, paths: &[PathBuf], options: &RunOptions) -> Result<Self, Error> {
        let (mut manifests, mut python_programs) = (Vec::new(), Vec::new());
        for path in paths {
            match PythonPath::parse(path) {
                Some(python) => python_programs.extend(project.python_programs(&python)?),
                None => manifests.push(path.clone()),
            }
        }
        let catalog = if manifests.is_empty() {
            None
        } else {
            let opened = Catalog::open(manifests, options.tools.clone(), project.host.clone());
            Some(opened.map_err(|error| Error::Input(error.to_string()))?)
        };
        let mut names = HashSet::new();
        for program in catalog.iter().flat_map(Catalog::all).chain(python_programs.iter().cloned()) {
            let name = &program.info().name;
            if !names.insert(name.clone()) {
                return Err(Error::Input(format!(
                    "two files have a `{name}`; rename one, or serve each as FILE.py:NAME"
                )));
            }
        }
        Ok(Self { catalog, python_programs })
    }

    fn add_to(self, runtime: &Runtime) {
        if let Some(catalog) = self.catalog {
            runtime.registry().serve_catalog(catalog);
        }
        for program in self.python_programs {
            info!(flow = program.info().name, "serving");
            runtime.registry().serve(program);
        }
    }
}

pub(crate) async fn worker(project: &Project, args: WorkerOptions) -> Result<Exit, Error> {
    log::start(project.host.secrets(), project.json);
    let default_concurrency = if args.serves.is_empty() { DEFAULT_CONCURRENCY } else { 0 };
    let runtime = start_runtime(project, &args, Settings::default(), default_concurrency)?;
    runtime.start_telemetry();
    let stops = Stops::listen()?;
    info!(store = project.store.shown(), "working");
    until_stopped(project, &runtime, &stops, runtime.work(ClaimFilter::ANY)).await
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
fn start_runtime(
    project: &Project,
    args: &WorkerOptions,
    settings: Settings,
    default_concurrency: usize,
) -> Result<Runtime, Error> {
    let node = |pool: &String| match &project.store {
        Location::Postgres { store, .. } => Node::new(store.clone()?, project.host.clone(), pool.clone())
            .map_err(|error| Error::Input(error.to_string())),
        Location::File(_) => {
            Err(Error::Input("--serves needs a PostgreSQL store; on one machine, name the pool itself".into()))
        }
    };
    let nodes = args.serves.iter().map(node).collect::<Result<Vec<_>, _>>()?;
    let concurrency = Some(args.concurrency.unwrap_or(default_concurrency));
    let runtime = project.runtime_with_store(Options {
        settings,
        concurrency,
        retention: args.retention.or(project.retention),
        ..Options::default()
    })?;
    for node in nodes {
        node.spawn();
    }
    Ok(runtime)
}

/// The first signal hands the runs back, and the second leaves at once.
async fn until_stopped(
    project: &Project,
    runtime: &Runtime,
    stops: &Stops,
    work: impl Future<Output = ()>,
) -> Result<Exit, Error> {
    let signals = async {
        stops.first().cancelled().await;
        runtime.stop();
        stops.second().await;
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
