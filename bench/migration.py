"""How long it takes to move a store from format 1 to the current one, with 10,000 runs and with 100,000."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from measure import BINARY, HERE, timed
from postgres import Postgres, running

FIXTURES = HERE.parent / "tests/formats"
SIZE = 10_000
ROUNDS = 3

# Copies of the fixture's completed run, in SQL that both stores take. `{more}` are PostgreSQL's further columns.
COPY_RUNS = """
CREATE TEMP TABLE copies AS
    WITH RECURSIVE numbers (copy) AS
        (SELECT CAST(1001 AS bigint) UNION ALL SELECT copy + 1 FROM numbers WHERE copy < 1000 + {runs})
    SELECT copy, number AS source FROM numbers, runs WHERE id = 'completed';
INSERT INTO runs (number, id, flow, needs, status, created, ended{more})
    SELECT copy, 'copy' || copy, flow, needs, status, created, ended{more} FROM copies JOIN runs ON number = source;
INSERT INTO journal SELECT position + ((copy - source) << 32), time, entry{blobs}
    FROM copies JOIN journal ON position > source << 32 AND position < (source + 1) << 32 ORDER BY 1;
INSERT INTO blob_uses SELECT copy, {blob} FROM copies JOIN blob_uses ON run = source;
"""


def old_sqlite_store(path: Path, runs: int) -> None:
    shutil.copy(FIXTURES / "format_1.db", path)
    with closing(sqlite3.connect(path)) as store:
        store.executescript(COPY_RUNS.format(runs=runs, more="", blobs="", blob="blob"))
        store.execute("PRAGMA journal_mode = WAL")


def old_postgres_store(db: Postgres, runs: int) -> None:
    db.sql("SET client_min_messages = warning; DROP SCHEMA IF EXISTS stepkeep CASCADE")
    db.restore(FIXTURES / "format_1.sql")
    copy = COPY_RUNS.format(runs=runs, more=", updated, last", blobs=", blobs", blob="hash")
    # A database that has just started counts the fixture's killed processes as alive, and an upgrade waits for them.
    db.sql(f"SET search_path = stepkeep; DELETE FROM owners; {copy} ANALYZE")


def seconds_to_open(store: str) -> float:
    return timed([BINARY, "workers", "--store", store], HERE).seconds


def on_sqlite(runs: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "store.db"
        old_sqlite_store(path, runs)
        return seconds_to_open(str(path))


def on_postgres(runs: int) -> float:
    with running() as db:
        old_postgres_store(db, runs)
        db.sql("CHECKPOINT")
        return seconds_to_open(db.url)


def main() -> None:
    for name, migrate in ("SQLite", on_sqlite), ("PostgreSQL", on_postgres):
        rounds = [[migrate(runs) for runs in (SIZE, 10 * SIZE)] for _ in range(ROUNDS)]
        small, large = (median(pair[side] for pair in rounds) for side in (0, 1))
        print(f"{name:10} {small:.2f} s -> {large:.2f} s ({large / small:.1f}x)")


if __name__ == "__main__":
    main()
