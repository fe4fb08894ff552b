//! `upgrade`.

use stepkeep_runtime::{UpgradeReport, UpgradeRequest, UpgradeTarget};

use crate::args::Upgrade;
use crate::error::{Error, Exit};
use crate::programs::PythonPath;
use crate::project::Project;
use crate::terminal::{self, clean, counted};

/// How many runs of one group are named. `--json` has them all.
const MAX_IDS: usize = 10;

pub(crate) async fn upgrade(project: &Project, args: Upgrade) -> Result<Exit, Error> {
    let target = match args.file {
        None => UpgradeTarget::Current,
        Some(file) if PythonPath::parse(&file).is_some() => UpgradeTarget::Program(project.program(&file, None)?),
        Some(file) => UpgradeTarget::File(file),
    };
    let Upgrade { ids, flow, dry_run, .. } = args;
    let request = UpgradeRequest { ids, flow, target, renames: args.rename.into_iter().collect(), dry_run };
    let report = project.service(&project.runtime()?, args.by).upgrade(request).await?;
    if project.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&describe(&report, dry_run))?;
    }
    Ok(if report.refused.is_empty() { Exit::Completed } else { Exit::Failed })
}

fn describe(report: &UpgradeReport, dry_run: bool) -> String {
    let (upgraded, refused) = if dry_run { ("Would upgrade", "Would refuse") } else { ("Upgraded", "Refused") };
    let changes =
        report.upgraded.iter().map(|id| (id, report.changes.get(id).map(|lines| lines.join("\n")).unwrap_or_default()));
    let mut lines = groups(upgraded, changes);
    lines.extend(groups(refused, report.refused.iter().map(|run| (&run.id, run.reason.clone()))));
    if lines.is_empty() {
        lines.push("There is no run to upgrade.".into());
    }
    lines.join("\n")
}

/// Runs that have the same text are shown together.
fn groups<'a>(verb: &str, runs: impl Iterator<Item = (&'a String, String)>) -> Vec<String> {
    let mut groups = std::collections::BTreeMap::<String, Vec<&str>>::new();
    for (id, text) in runs {
        groups.entry(text).or_default().push(id);
    }
    let mut lines = Vec::new();
    for (text, ids) in groups {
        let more = if ids.len() > MAX_IDS { ", …" } else { "" };
        let named = clean(&ids[..ids.len().min(MAX_IDS)].join(", "));
        lines.push(format!("{verb} {}: {named}{more}", counted(ids.len() as u64, "run")));
        lines.extend(clean(&text).lines().map(|line| format!("  {line}")));
    }
    lines
}
