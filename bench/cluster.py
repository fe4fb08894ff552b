"""On one PostgreSQL: steps a second beside DBOS, the cost of a claim in a full table, and four workers against one."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import product
from statistics import median

from measure import BINARY, HERE, WORKLOADS, python_peer, timed
from postgres import Postgres, running
from provider import Provider, serve
from results import expect

ROUNDS = 5
RUNS = 500


class Slow(Provider):
    async def answer(self, path: str, body: bytes) -> object:
        await asyncio.sleep(int(path[1:]) / 1000)
        return "ok"


def beside_dbos() -> None:
    dbos = python_peer("dbos")
    ours, theirs = [], []
    with running() as db:
        for number in range(ROUNDS):
            for name in "ours", "theirs":
                db.sql(f"CREATE DATABASE {name}{number}")
            base = f"postgresql://postgres@127.0.0.1:{db.port}"
            run = timed([WORKLOADS, f"{base}/ours{number}", "rust", "many", str(RUNS)], HERE)
            peer = timed([*dbos, f"{base}/theirs{number}", "many", str(RUNS)], HERE, {"PYTHONPATH": str(HERE)})
            ours.append(10 * RUNS / run.reported_seconds())
            theirs.append(10 * RUNS / peer.reported_seconds())
    our, their = median(ours), median(theirs)
    print(f"many runs: {our:,.0f} steps a second, DBOS {their:,.0f} ({our / their:.1f}x)")


def queue(db: Postgres, schema: str, runs: int, millis: int) -> None:
    flow, given = str(HERE / "flows/remote_work.yaml"), f'{{"millis": {millis}}}'
    command = [BINARY, "run", flow, "--detach", "--input", given, "--store", f"{db.url}?schema={schema}"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: timed(command, HERE), range(runs)))


@contextmanager
def worker(db: Postgres, schema: str, api: str, concurrency: int) -> Iterator[None]:
    command = [BINARY, "worker", "--concurrency", str(concurrency), "--store", f"{db.url}?schema={schema}"]
    with subprocess.Popen(command, env={"API": api}, cwd=HERE, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def drain(db: Postgres, schema: str, api: str, workers: int, concurrency: int) -> float:
    """Returns the seconds from the workers' start to the last run's end."""
    began = time.time()
    with ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(worker(db, schema, api, concurrency))
        while db.sql(f"SELECT count(*) FROM {schema}.runs WHERE status IN ('queued', 'running')") != "0":
            time.sleep(0.3)
    expect(db.sql(f"SELECT count(*) FROM {schema}.runs WHERE status <> 'completed'"), "0")
    return int(db.sql(f"SELECT max(ended) FROM {schema}.runs")) / 1000 - began


def claim_millis(db: Postgres, api: str, ended: int) -> float:
    """The database's own mean time in the claim of a real worker, which takes one run at a time."""
    schema = f"ended{ended}"
    timed([BINARY, "runs", "--store", f"{db.url}?schema={schema}"], HERE)
    db.sql(
        f"INSERT INTO {schema}.runs (id, flow, needs, status, created, updated, ended, last) "
        f"SELECT 'old' || n, 'remote_work', '', 'completed', n, n, n, 1 FROM generate_series(1, {ended}) n"
    )
    db.sql(f"VACUUM ANALYZE {schema}.runs")
    queue(db, schema, RUNS, 0)
    db.sql("SELECT pg_stat_statements_reset()")
    drain(db, schema, api, 1, 1)
    return float(db.sql("SELECT mean_exec_time FROM pg_stat_statements WHERE query LIKE '%WITH RECURSIVE wanted%'"))


def claims() -> None:
    with running("shared_preload_libraries=pg_stat_statements") as db, serve(Slow()) as api:
        db.sql("CREATE EXTENSION pg_stat_statements")
        empty, full = (claim_millis(db, api, ended) for ended in (0, 1_000_000))
    print(f"a claim: {empty:.2f} ms with no ended run, {full:.2f} ms with a million ({full / empty:.2f}x)")


def scale() -> None:
    """Each worker has as much to do in both cases, so that its start weighs the same."""
    rates: dict[int, list[float]] = {1: [], 4: []}
    with running() as db, serve(Slow()) as api:
        for number, workers in product(range(3), rates):
            schema, runs = f"workers{workers}_{number}", 320 * workers
            queue(db, schema, runs, 200)
            rates[workers].append(runs / drain(db, schema, api, workers, 8))
    one, four = median(rates[1]), median(rates[4])
    print(f"runs a second: {one:.1f} on one worker, {four:.1f} on four ({four / one:.2f}x)")


if __name__ == "__main__":
    parts = {"dbos": beside_dbos, "claims": claims, "scale": scale}
    for part in sys.argv[1:] or parts:
        parts[part]()
