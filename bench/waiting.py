"""A server's memory and speed with few and with many waiting runs. It reads /proc, so it needs Linux."""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

from measure import BINARY, HERE
from results import expect

TOKEN = "token-for-the-benchmark"
CLIENTS = 8
ROUNDS = 50
RESTARTS = 9
# The runs in a page of a list, and of each user.
PAGE = 50


@dataclass
class Server:
    pid: int
    folder: Path
    connection: HTTPConnection

    def memory(self) -> tuple[float, float]:
        """Resident now and at its peak, in MiB."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(status["VmRSS"].split()[0]) / 1024, int(status["VmHWM"].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        # Linux numbers a process's clock so. /proc counts only in hundredths of a second.
        return time.clock_gettime(~self.pid << 3 | 2)

    def start_many(self, count: int, request: Callable[[int], object]) -> None:
        def queue(first: int) -> None:
            with closing(HTTPConnection(self.connection.host, self.connection.port)) as connection:
                for number in range(first, count, CLIENTS):
                    send(connection, "/v1/runs", request(number), 201)

        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(queue, range(CLIENTS)))
        # The server has closed it if it has been idle, and the next request opens it again.
        self.connection.close()


def send(connection: HTTPConnection, path: str, body: object = None, status: int = 200, token: str = TOKEN) -> Any:
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
    connection.request(method, path, data, {"authorization": f"Bearer {token}"})
    answer = connection.getresponse()
    text = answer.read()
    expect(answer.status, status)
    return json.loads(text) if answer.headers.get_content_type() == "application/json" else text


@contextmanager
def serving(
    folder: Path,
    flows: Path = HERE / "flows/waiting.yaml",
    env: dict[str, str] | None = None,
    flags: Sequence[str] = (),
) -> Iterator[Server]:
    """The log goes to a file, since a pipe that nobody reads would stall the server."""
    command = [BINARY, "serve", str(flows), "--listen", "127.0.0.1:0", *flags]
    log, env = folder / "log", {"STEPKEEP_TOKEN": TOKEN, **(env or {})}
    with log.open("w") as out, subprocess.Popen(command, cwd=folder, env=env, stderr=out) as run:
        try:
            while not (lines := [line for line in log.read_text().split("\n")[:-1] if '"listening"' in line]):
                if run.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.0005)
            with closing(HTTPConnection(json.loads(lines[0])["url"].removeprefix("http://"))) as connection:
                yield Server(run.pid, folder, connection)
        finally:
            run.terminate()


def fill(server: Server, size: int) -> None:
    def request(order: int) -> object:
        return {"flow": "waiting", "id": f"r{order}", "user": f"u{order // PAGE}", "input": {"order": order}}

    server.start_many(size, request)
    while f'stepkeep_runs{{status="waiting"}} {size}\n'.encode() not in send(server.connection, "/metrics"):
        time.sleep(0.1)


def first_page(server: Server, what: str) -> None:
    expect(len(send(server.connection, f"/v1/{what}")[what]), PAGE)


def decide(server: Server, order: int) -> None:
    """Until the run has completed."""
    run = send(server.connection, f"/v1/runs/r{order}/gates/g1", {"decision": "approve"})
    while run["status"] in ("waiting", "queued", "running"):
        run = send(server.connection, f"/v1/runs/r{order}")
    expect(run["output"], {"approved": True})


def seconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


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
