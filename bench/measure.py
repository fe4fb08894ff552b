"""Timing whole processes."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BINARY = os.path.abspath(os.environ.get("STEPKEEP_BIN", HERE.parent / "target/release/stepkeep"))


@dataclass
class Timed:
    seconds: float
    output: str


def timed(command: list[str], folder: Path, env: dict[str, str] | None = None, exit_status: int = 0) -> Timed:
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=env or {}, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    seconds = time.perf_counter() - began
    if done.returncode != exit_status:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stderr}")
    return Timed(seconds, done.stdout.strip())


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"the workload gave {found!r}, not {wanted!r}")
