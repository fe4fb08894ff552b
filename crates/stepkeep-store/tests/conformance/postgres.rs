//! A throwaway PostgreSQL on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// It stops when its standard input closes, so not even a killed test leaves it behind.
const SCRIPT: &str = r#"set -e
"$0/initdb" -D data -U postgres -A trust -E UTF8 --no-sync >&2
"$0/pg_ctl" -D data -w -l log -o "-p $1 -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off" start >&2
echo ready; read -r _ || "$0/pg_ctl" -D data -w -m immediate stop >&2"#;

pub(crate) struct Postgres {
    pub(crate) url: String,
    process: Child,
    _folder: tempfile::TempDir,
}

impl Postgres {
    /// One server for all tests that run at once. `None` if its programs are not installed.
    pub(crate) fn shared() -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock();
        let server = running.upgrade().or_else(|| Some(Arc::new(Self::start(&programs()?))))?;
        *running = Arc::downgrade(&server);
        Some(server)
    }

    fn start(programs: &PathBuf) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT]).arg(programs).arg(port.to_string()).current_dir(&folder);
        // It refuses to run as root.
        if rustix::process::geteuid().is_root() {
            const NOBODY: u32 = 65534;
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        let log = folder.path().join("script.log");
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert!(ready.is_some(), "{}", std::fs::read_to_string(log).unwrap());
        Self { url: format!("postgres://postgres@127.0.0.1:{port}/postgres"), process, _folder: folder }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

fn programs() -> Option<PathBuf> {
    let debian = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = debian.chain(std::env::split_paths(&path)).find(|folder| folder.join("initdb").exists());
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "PostgreSQL's server programs are not installed");
        // Not `eprintln`, which a test that passes would swallow.
        writeln!(
            std::io::stderr(),
            "SKIPPED: a test of the PostgreSQL store. Install the server (Debian: postgresql) to run it."
        )
        .unwrap();
    }
    found
}
