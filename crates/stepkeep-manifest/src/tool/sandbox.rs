//! The sandbox of a shell, a command or an MCP server.

use std::path::PathBuf;

use stepkeep_agent::Host;
use stepkeep_tools::Sandbox;

use super::Declaration;
use crate::definition::shown;
use crate::reader::Reader;

pub(super) const FIELDS: [&str; 4] = ["sandbox", "network", "readable", "writable"];

/// The files of a project that may hold credentials.
const PRIVATE_FILES: [&str; 3] = [".env", ".mcp.json", "stepkeep.toml"];

impl Reader<'_> {
    /// `None` if it is to run with all of the user's rights.
    pub(super) fn sandbox(&mut self, fields: Declaration<'_>, is_default: bool) -> Option<Sandbox> {
        if !self.reads_newer_fields() {
            return None;
        }
        let flag = |reader: &mut Self, name| reader.leniently(|reader| reader.flag(fields.get(name)?));
        if !flag(self, "sandbox").unwrap_or(is_default) {
            for (name, stray) in FIELDS[1..].iter().filter_map(|name| Some((name, fields.get(name)?))) {
                self.error_if_strict(&stray.span, format!("`{name}` has no effect without `sandbox: true`"));
            }
            return None;
        }
        if let Err(error) = Sandbox::check() {
            self.loader.needs.missing.insert(error.to_string());
        }
        let projects = vec![self.folder.clone(), std::env::current_dir().unwrap_or_default()];
        let sandbox = Sandbox {
            network: flag(self, "network").unwrap_or(false),
            readable: self.granted_paths(fields, "readable"),
            writable: self.granted_paths(fields, "writable"),
            hidden: hidden_files(&projects, &self.loader.host),
            projects,
        };
        if let (Some(node), Some(closed)) = (fields.get("writable"), sandbox.closed_file_in_writable()) {
            let message = format!(
                "this holds {}, which stays closed, so no file can be added, replaced or removed in the folders above that",
                shown(&closed)
            );
            self.warn(&node.span, message).help("put the work in a folder of its own, and name that");
        }
        Some(sandbox)
    }

    /// The same for a program of the author's, which must be able to read the folder that it runs in.
    pub(super) fn sandbox_for_program(&mut self, fields: Declaration<'_>, folder: PathBuf) -> Option<Sandbox> {
        let mut sandbox = self.sandbox(fields, false)?;
        sandbox.hidden.extend(PRIVATE_FILES.map(|name| folder.join(name)));
        sandbox.readable.push(folder);
        Some(sandbox)
    }

    fn granted_paths(&mut self, fields: Declaration<'_>, name: &str) -> Vec<PathBuf> {
        let Some(node) = fields.get(name) else { return Vec::new() };
        self.refuse_template(name, node);
        let paths: Vec<_> = self.names(node).into_iter().map(|(path, _)| self.folder.join(path)).collect();
        let needs = &mut self.loader.needs;
        for path in &paths {
            if !path.exists() && !needs.names_unset_variable(path) {
                needs.missing.insert(format!("{} does not exist, and a sandbox has it as `{name}`", path.display()));
            }
        }
        paths
    }
}

fn hidden_files(projects: &[PathBuf], host: &Host) -> Vec<PathBuf> {
    let private = projects.iter().flat_map(|folder| PRIVATE_FILES.map(|name| folder.join(name)));
    private.chain(host.store.clone()).chain(host.data_folder.path()).collect()
}
