"""A throwaway PostgreSQL on loopback, for benchmarks and tests."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# It refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


class Postgres:
    def __init__(self, folder: Path) -> None:
        initdb = next(iter(glob.glob("/usr/lib/postgresql/*/bin/initdb")), shutil.which("initdb"))
        if not initdb:
            raise RuntimeError("PostgreSQL's server programs are not installed (Debian: postgresql)")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.programs, self.folder, self.data = Path(initdb).parent, folder, folder / "data"
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        self.own(folder)
        self.call("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def own(self, path: Path) -> None:
        if USER:
            shutil.chown(path, USER)

    def call(self, program: str, *args: str) -> str:
        command = [str(self.programs / program), *args]
        return subprocess.run(command, user=USER, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def start(self, *settings: str) -> None:
        fixed = [f"port={self.port}", "listen_addresses=127.0.0.1", f"unix_socket_directories={self.folder}"]
        options = " ".join(f"-c {setting}" for setting in [*fixed, *settings])
        self.call("pg_ctl", "-D", "data", "-w", "-l", "log", "-o", options, "start")

    def crash(self) -> None:
        if (self.data / "postmaster.pid").exists():
            self.call("pg_ctl", "-D", "data", "-w", "-m", "immediate", "stop")

    def restore(self, dump: Path) -> None:
        shutil.copy(dump, self.folder)
        self.call("psql", "-Xq", "--set=ON_ERROR_STOP=1", "--file", dump.name, self.url)

    def sql(self, statement: str) -> str:
        return self.call(
            "psql", "-XAtq", "-h", str(self.folder), "-p", str(self.port), "-U", "postgres", "-c", statement
        ).strip()


@contextmanager
def running(*settings: str) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        try:
            server.start(*settings)
            yield server
        finally:
            server.crash()
