"""A `stepkeep serve` process to measure, and requests to it. It reads /proc, so it needs Linux."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from measure import BINARY, HERE
from results import expect

TOKEN = "token-for-the-benchmark"
CLIENTS = 8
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
        # This is the id that Linux gives a process's CPU clock. /proc counts only in hundredths of a second.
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

    def has_runs(self, status: str, count: int) -> bool:
        return f'stepkeep_runs{{status="{status}"}} {count}\n'.encode() in send(self.connection, "/metrics")

    def await_waiting_runs(self, count: int) -> None:
        while not self.has_runs("waiting", count):
            time.sleep(0.1)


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
    """Starts the runs `r0`, `r1` and so on, and returns once they all wait at their gate."""

    def request(order: int) -> object:
        return {"flow": "waiting", "id": f"r{order}", "user": f"u{order // PAGE}", "input": {"order": order}}

    server.start_many(size, request)
    server.await_waiting_runs(size)
