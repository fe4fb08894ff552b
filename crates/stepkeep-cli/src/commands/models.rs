//! `models`.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Serialize;
use stepkeep_core::{Usage, format_duration};
use stepkeep_llm::{EndpointSpec, Models};

use crate::error::{Error, Exit};
use crate::project::Project;
use crate::terminal;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize)]
struct Probed {
    name: String,
    model: String,
    server: Option<String>,
    max_concurrency: Option<u64>,
    priced: bool,
    ok: bool,
    /// How long the probe took, or what is wrong.
    detail: String,
    fallback: Vec<String>,
}

pub(crate) async fn models(project: &Project, mut names: Vec<String>) -> Result<Exit, Error> {
    let models = &project.host.models;
    if names.is_empty() {
        names.extend(models.pools.keys().cloned());
        let others = models.pools.values().flat_map(|pool| pool.fallback.clone());
        for name in others.chain([project.default_model.clone().unwrap_or("local".into())]) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    let mut probes = Vec::new();
    for name in &names {
        let endpoints = models.endpoints(name).map_err(|error| Error::Input(error.to_string()))?;
        probes.extend(endpoints.into_iter().map(|spec| probe(models, name, spec)));
    }
    let mut probed = join_all(probes).await;
    let secrets = project.host.secrets();
    for endpoint in &mut probed {
        secrets.redact_text(&mut endpoint.detail);
    }
    if project.json {
        return terminal::print_json(&probed);
    }
    let rows = probed.into_iter().map(|probed| {
        let slots = probed.max_concurrency.map_or("any".into(), |slots| slots.to_string());
        let status = format!("{} ({})", if probed.ok { "ok" } else { "failing" }, probed.detail);
        let server = probed.server.unwrap_or("-".into());
        let priced = if probed.priced { "yes" } else { "no" }.into();
        vec![probed.name, probed.model, server, slots, priced, probed.fallback.join(", "), status]
    });
    terminal::print_table(&["NAME", "MODEL", "SERVER", "SLOTS", "PRICED", "FALLBACK", "STATUS"], rows.collect(), "")
}

async fn probe(models: &Models, name: &str, spec: EndpointSpec) -> Probed {
    let (model, began) = (models.model(&spec), Instant::now());
    let result = match tokio::time::timeout(PROBE_TIMEOUT, async { model.clone()?.probe().await }).await {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer in {}", format_duration(PROBE_TIMEOUT))),
    };
    Probed {
        ok: result.is_ok(),
        detail: result.err().unwrap_or_else(|| format_duration(began.elapsed())),
        name: name.into(),
        model: spec.model.to_string(),
        server: model.ok().and_then(|model| model.server()),
        max_concurrency: spec.max_concurrency.map(u64::from),
        priced: models.cost(&spec.model, &Usage::default()).is_some(),
        fallback: models.pools.get(name).map(|pool| pool.fallback.clone()).unwrap_or_default(),
    }
}
