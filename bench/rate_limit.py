"""How close three workers keep a tool to its rate limit, as its receiver counts, on each store."""

import subprocess
import tempfile
import time
from bisect import bisect_left
from contextlib import ExitStack
from pathlib import Path

from measure import BINARY, HERE, timed
from postgres import running
from provider import Provider, serve

# As in the flow.
RATE = 20
CALLS_IN_A_RUN = 4

RUNS = 150
WORKERS = 3


class Counting(Provider):
    def __init__(self) -> None:
        super().__init__()
        self.arrivals: list[float] = []

    async def answer(self, path: str, body: bytes) -> object:
        self.arrivals.append(time.monotonic())
        return "ok"


def trial(name: str, store: str) -> None:
    bank = Counting()
    with tempfile.TemporaryDirectory() as scratch, serve(bank) as url, ExitStack() as workers:
        env = {"API": url, "STEPKEEP_STORE": store}
        for _ in range(RUNS):
            timed([BINARY, "run", str(HERE / "flows/limited.yaml"), "--detach"], Path(scratch), env)
        for _ in range(WORKERS):
            worker = subprocess.Popen([BINARY, "worker"], cwd=scratch, env=env, stderr=subprocess.DEVNULL)
            workers.enter_context(worker)
            workers.callback(worker.terminate)
        while len(bank.arrivals) < RUNS * CALLS_IN_A_RUN:
            time.sleep(0.1)
    times = bank.arrivals
    # The first second's calls may all go at once, and so say nothing of the pace.
    pace = (len(times) - RATE) / (times[-1] - times[RATE - 1])
    busiest = max(bisect_left(times, start + 1) - at for at, start in enumerate(times))
    print(f"{name:11} {pace / RATE:.1%} of {RATE} calls a second; at most {busiest} in any second")


if __name__ == "__main__":
    trial("SQLite", "store.db")
    with running() as db:
        trial("PostgreSQL", db.url)
