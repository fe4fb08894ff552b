"""Finding the programs, and timing processes and calls."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / "target"
PEERS = TARGET / "peers"
BINARY = os.path.abspath(os.environ.get("STEPKEEP_BIN", TARGET / "release/stepkeep"))
WORKLOADS = os.path.abspath(os.environ.get("WORKLOADS_BIN", TARGET / "release/examples/workloads"))


@dataclass
class Timed:
    seconds: float
    output: str

    def reported_seconds(self) -> float:
        """What a workload's program says of its timed part."""
        return float(json.loads(self.output.splitlines()[-1])["seconds"])


def timed(command: list[str], folder: Path, env: dict[str, str] | None = None, exit_status: int = 0) -> Timed:
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=env or {}, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - began
    if done.returncode != exit_status:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return Timed(seconds, done.stdout.strip())


def seconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def store_bytes(folder: Path) -> int:
    """The size of the SQLite store in this folder, with its write-ahead log."""
    return sum(path.stat().st_size for path in folder.rglob("store.db*") if path.is_file())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def python_peer(name: str) -> list[str]:
    """Installs the peer in an environment of its own, and returns its command. That needs `HERE` as PYTHONPATH."""
    wanted, installed = HERE / f"peers/{name}.txt", PEERS / name / "installed.txt"
    python = str(PEERS / name / "bin/python")
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"installing {name}", file=sys.stderr)
        timed([sys.executable, "-m", "venv", "--clear", str(PEERS / name)], HERE, dict(os.environ))
        timed([python, "-m", "pip", "install", "--quiet", "-r", str(wanted)], HERE, dict(os.environ))
        installed.write_text(wanted.read_text())
    return [python, str(HERE / f"peers/on_{name}.py")]


def python_package(builds: bool) -> list[str]:
    """Installs the Python package as a user would, in an environment of its own, and returns its workloads' command."""
    python = str(PEERS / "stepkeep/bin/python")
    if builds:
        print("building the Python package", file=sys.stderr)
        timed([sys.executable, "-m", "venv", str(PEERS / "stepkeep")], HERE, dict(os.environ))
        timed(
            [python, "-m", "pip", "install", "--quiet", "--force-reinstall", str(HERE.parent)], HERE, dict(os.environ)
        )
    return [python, str(HERE / "python_workloads.py")]
