//! The files that a sandbox opens, as rules for Landlock.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};

use super::{SYSTEM, Sandbox, real_paths};
use crate::is_named_after;

/// Before this version, any file could be emptied.
const REQUIRED: ABI = ABI::V3;

/// This one also keeps signals inside the sandbox.
const WANTED: ABI = ABI::V6;

type Rights = BitFlags<AccessFs>;

/// For the calling thread.
pub(super) fn restrict(sandbox: &Sandbox) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?;
    for (path, rights) in grants(sandbox) {
        // Systems differ in which of these they have.
        if let Ok(opened) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(opened, rights))?;
        }
    }
    ruleset.set_compatibility(CompatLevel::HardRequirement).restrict_self().map(drop)
}

fn grants(sandbox: &Sandbox) -> Vec<(PathBuf, Rights)> {
    let hidden = real_paths(&sandbox.hidden);
    let read = AccessFs::from_read(WANTED);
    let write = AccessFs::from_all(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut grants = vec![("/dev/null".into(), AccessFs::from_file(WANTED))];

    let closed = Closed { folders: &real_paths(&sandbox.projects), files: &hidden };
    for path in SYSTEM {
        closed.grant_around(path.into(), read, &mut grants);
    }
    let closed = Closed { folders: &[], files: &hidden };
    for (paths, rights) in [(&sandbox.readable, read), (&sandbox.writable, write)] {
        for path in real_paths(paths) {
            if closed.has_any_below(&path) {
                grants.push((path.clone(), AccessFs::ReadDir.into()));
            }
            closed.grant_around(path, rights, &mut grants);
        }
    }
    grants
}

struct Closed<'a> {
    folders: &'a [PathBuf],
    files: &'a [PathBuf],
}

impl Closed<'_> {
    /// A rule covers all that is below its folder. So one with something closed in it is granted entry by entry.
    fn grant_around(&self, path: PathBuf, rights: Rights, grants: &mut Vec<(PathBuf, Rights)>) {
        if !self.has_any_below(&path) {
            grants.push((path, rights));
            return;
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            // A rule for a link would open whatever that leads to.
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) && !self.has(&entry.path()) {
                self.grant_around(entry.path(), rights, grants);
            }
        }
    }

    fn has_any_below(&self, path: &Path) -> bool {
        self.folders.iter().chain(self.files).any(|closed| closed.starts_with(path))
    }

    fn has(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| folder == path) || self.files.iter().any(|file| is_named_after(path, file))
    }
}
