"""What the peers' programs share. Each is run as `PROGRAM STORE WORKLOAD SIZE`, like Stepkeep's own.

A cold start times the whole process, so this imports only what every workload needs.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from results import expect

if TYPE_CHECKING:
    import sqlite3

STEPS_PER_RUN = 10


@contextmanager
def stopwatch() -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(json.dumps({"seconds": time.perf_counter() - began}))


def text(index: int) -> str:
    """1 KiB, different for every index."""
    import base64
    import random

    return base64.b64encode(random.Random(index).randbytes(768)).decode()


def expect_durable(connection: "sqlite3.Connection") -> None:
    settings = [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    expect(settings, ["wal", 2])


def main(*workloads: Callable[[str, int], None]) -> None:
    named = {workload.__name__.replace("_", "-"): workload for workload in workloads}
    if len(sys.argv) != 4 or sys.argv[2] not in named:
        raise SystemExit(f"usage: {sys.argv[0]} STORE {'|'.join(named)} SIZE")
    named[sys.argv[2]](sys.argv[1], int(sys.argv[3]))
