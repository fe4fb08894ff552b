"""The requests behind the inbox, a search and the usage page, among 10,000 runs and among 100,000."""

import argparse
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

from live_server import Server, send, serving
from measure import seconds
from postgres import running
from results import expect

USERS = 100
ROUNDS = 100

# Each with the list in its answer, and how long that must be.
PAGES = {
    "inbox": ("/v1/inbox?limit=25", "gates", 25),
    "search, rare": ("/v1/summaries?search=o7x", "runs", 1),
    "search, common": ("/v1/summaries?search=parcel", "runs", 50),
    "search, label": ("/v1/summaries?label=batch%3D3", "runs", 50),
    "usage": ("/v1/usage", "users", USERS),
    "inbox search, rare": ("/v1/inbox?search=o7x", "gates", 1),
    "oldest by time": ("/v1/summaries?until=2000-01-01", "runs", 0),
}


def fill(server: Server, size: int) -> None:
    """Every run waits at a gate, which is the worst for the inbox."""

    def request(number: int) -> object:
        given, labels = {"order": f"o{number}x", "note": "a parcel for the coast"}, {"batch": str(number // 100)}
        return {"flow": "waiting", "user": f"u{number % USERS}", "input": given, "labels": labels}

    server.start_many(size, request)
    server.await_waiting_runs(size)
    expect(send(server.connection, "/v1/usage")["total"]["runs"], size)


def load(server: Server, path: str, field: str, length: int) -> None:
    expect(len(send(server.connection, path)[field]), length)


def trial(size: int, is_on_postgres: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, running() if is_on_postgres else nullcontext() as db:
        if db:
            (Path(scratch) / "stepkeep.toml").write_text(f'store = "{db.url}"')
        with serving(Path(scratch)) as server:
            fill(server, size)
            if db:
                db.sql("VACUUM ANALYZE")
                server.connection.close()
            return {
                name: median(seconds(partial(load, server, *page)) for _ in range(ROUNDS))
                for name, page in PAGES.items()
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    is_on_postgres = parser.parse_args().postgres
    few, many = trial(10_000, is_on_postgres), trial(100_000, is_on_postgres)
    for name in PAGES:
        print(f"{name:20} {few[name] * 1e3:.2f} ms -> {many[name] * 1e3:.2f} ms ({many[name] / few[name]:.1f}x)")


if __name__ == "__main__":
    main()
