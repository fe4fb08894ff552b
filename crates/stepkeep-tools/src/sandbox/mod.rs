//! Confining a program to some folders, with no network.
//!
//! Landlock and seccomp bind the thread that asks for them, and all that it starts. So a program is started from a
//! thread of its own, which then ends. That needs no helper program, and works in a library too.

#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod syscalls;
#[cfg(target_os = "linux")]
mod threads;

use std::path::{Path, PathBuf};

/// What every program needs to read. `/proc` is left out, since it shows the command lines of other processes.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
    "/etc/alternatives", "/etc/ca-certificates", "/etc/fonts", "/etc/gai.conf", "/etc/gitconfig", "/etc/group",
    "/etc/hosts", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types", "/etc/nsswitch.conf", "/etc/os-release",
    "/etc/passwd", "/etc/perl", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/protocols", "/etc/resolv.conf",
    "/etc/services", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/terminfo",
    "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu", "/dev/random", "/dev/urandom", "/dev/zero",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sandbox {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub network: bool,
    /// Folders that stay closed though they lie among the system's, as `/usr/src/app` does.
    pub projects: Vec<PathBuf>,
    /// Files that stay closed in any folder, as do those whose names begin with theirs.
    pub hidden: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this system cannot enforce a sandbox ({0}); that takes Linux 6.2 or later with Landlock, \
     or else write `sandbox: false` to run with all of this user's rights"
)]
pub struct SandboxError(String);

impl SandboxError {
    fn from_cause(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl Sandbox {
    /// Whether one can be enforced here.
    pub fn check() -> Result<(), SandboxError> {
        Self::default().run(|| ())
    }

    /// A hidden file inside a writable folder. A rule covers all that is below its folder, so the folders above such a
    /// file cannot be made writable.
    pub fn closed_file_in_writable(&self) -> Option<PathBuf> {
        let writable = real_paths(&self.writable);
        real_paths(&self.hidden).into_iter().find(|file| writable.iter().any(|folder| file.starts_with(folder)))
    }

    /// Does the work, and whatever it starts, inside the sandbox.
    #[cfg(target_os = "linux")]
    pub(crate) fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, SandboxError> {
        let sandbox = self.clone();
        let (report, outcome) = std::sync::mpsc::channel();
        let confined = move || drop(report.send(files::restrict(&sandbox).map(|()| work())));
        threads::spawn(self.network, Box::new(confined))?;
        let done = outcome.recv().map_err(|_| SandboxError::from_cause("it cannot start a thread"))?;
        done.map_err(|_| SandboxError::from_cause("it has no Landlock, or too old a one"))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn run<T>(&self, _work: impl FnOnce() -> T) -> Result<T, SandboxError> {
        Err(SandboxError::from_cause("it is not Linux"))
    }

    /// A `PATH` without the folders that are closed, or a shell would find programs that it cannot start.
    pub(crate) fn usable_path(&self, path: &str) -> String {
        let granted = || self.readable.iter().chain(&self.writable).map(PathBuf::as_path);
        let is_open = |folder: &&str| {
            SYSTEM.iter().map(Path::new).chain(granted()).any(|open| Path::new(folder).starts_with(open))
        };
        path.split(':').filter(is_open).collect::<Vec<_>>().join(":")
    }
}

/// With links resolved, and without those that do not exist.
fn real_paths(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}
