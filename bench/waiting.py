"""A server's memory and speed with few and with many waiting runs. It reads /proc, so it needs Linux."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from live_server import PAGE, Server, fill, send, serving
from measure import seconds
from results import expect

ROUNDS = 50
RESTARTS = 9


def first_page(server: Server, what: str) -> None:
    expect(len(send(server.connection, f"/v1/{what}")[what]), PAGE)


def decide(server: Server, order: int) -> None:
    """Approves a run's gate, and returns once the run has completed."""
    run = send(server.connection, f"/v1/runs/r{order}/gates/g1", {"decision": "approve"})
    while run["status"] in ("waiting", "queued", "running"):
        run = send(server.connection, f"/v1/runs/r{order}")
    expect(run["output"], {"approved": True})


def restart(folder: Path, order: int) -> float:
    """From the start of the process until it has completed a run that was waiting."""
    began = time.perf_counter()
    with serving(folder) as server:
        decide(server, order)
        return time.perf_counter() - began


def trial(size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, orders = Path(scratch), range(0, size, size // (ROUNDS + RESTARTS))
        with serving(folder) as server:
            filling = seconds(partial(fill, server, size))
            times = {
                "list runs": median(seconds(partial(first_page, server, "runs")) for _ in range(ROUNDS)),
                "list gates": median(seconds(partial(first_page, server, "gates")) for _ in range(ROUNDS)),
                "decide": median(seconds(partial(decide, server, order)) for order in orders[:ROUNDS]),
            }
            now, peak = server.memory()
        print(f"{size:,} waiting runs, made in {filling:.1f} s: {now:.1f} MiB resident, {peak:.1f} MiB at the peak")
        return times | {"restart": median(restart(folder, order) for order in orders[ROUNDS : ROUNDS + RESTARTS])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("few", type=int, nargs="?", default=1_000)
    parser.add_argument("many", type=int, nargs="?", default=100_000)
    args = parser.parse_args()
    if min(args.few, args.many) < ROUNDS + RESTARTS:
        parser.error(f"it decides {ROUNDS + RESTARTS} runs, and so needs at least as many")
    few, many = trial(args.few), trial(args.many)
    for work in few:
        print(f"{work:10} {few[work] * 1e3:.2f} ms -> {many[work] * 1e3:.2f} ms ({many[work] / few[work]:.1f}x)")


if __name__ == "__main__":
    main()
