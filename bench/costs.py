"""Costs that must not follow a run's length, and what an idle server uses. It needs Linux."""

import argparse
import json
import shutil
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from live_server import TOKEN, Server, send, serving
from measure import BINARY, HERE, seconds, timed
from provider import Provider, completion, serve
from report import table, verdict
from results import expect

FLOWS = HERE / "flows/costs"
# How many requests of one kind are timed at each size.
ROUNDS = 100
IDLE_SECONDS = 20
# The greatest ratio at which a cost still counts as flat, when the size grows ten times or more.
FLAT = 1.5


class Talker(Provider):
    """Has a role send so many messages, and notes when it was asked for each."""

    def __init__(self, messages: int = 0) -> None:
        super().__init__()
        self.messages = messages
        self.times: list[float] = []

    async def answer(self, path: str, body: bytes) -> object:
        if b'"tools"' not in body or len(self.times) == self.messages:
            return completion(content="Yes.")
        self.times.append(time.perf_counter())
        function = {"name": "send_message", "arguments": '{"to": "answerer", "message": "Well?"}'}
        return completion(tool_calls=[{"id": f"call_{len(self.times)}", "type": "function", "function": function}])


@contextmanager
def server_of_flows(provider: Provider | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch, serve(provider or Talker()) as url:
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        with serving(Path(scratch), FLOWS, env) as server:
            yield server


def start(server: Server, flow: str, given: object) -> str:
    return str(send(server.connection, "/v1/runs", {"flow": flow, "input": given}, 201)["id"])


def await_status(server: Server, status: str, pause: float = 0.02) -> None:
    """Waits until every run has this status. It reads the store, so that asking costs the server nothing."""
    with closing(sqlite3.connect(server.folder / ".stepkeep/store.db")) as store:
        while (found := {found for (found,) in store.execute("SELECT status FROM runs")}) != {status}:
            expect(found - {"queued", "running", "waiting", status}, set())
            time.sleep(pause)


def cpu_of_run(flow: str, given: object) -> float:
    with server_of_flows() as server:
        before = server.cpu_seconds()
        start(server, flow, given)
        await_status(server, "completed")
        return server.cpu_seconds() - before


def items_that_wait(size: int) -> float:
    return cpu_of_run("waits", {"size": size})


def decision_among_items(size: int) -> float:
    with server_of_flows() as server:
        run = start(server, "approvals", {"size": size})

        def decide(gate: int) -> None:
            send(server.connection, f"/v1/runs/{run}/gates/g{gate}", {"decision": "approve"})
            await_status(server, "waiting", 0.0005)

        await_status(server, "waiting")
        return median(seconds(partial(decide, gate)) for gate in range(1, ROUNDS + 1))


def signal(server: Server, run: str) -> None:
    """Sends a signal, and returns once the run has taken it and waits again."""
    send(server.connection, f"/v1/runs/{run}/signals/tick", True)
    await_status(server, "waiting", 0.0005)


def wake_up(state_bytes: int) -> float:
    """The difference of two runs, so that storing the state does not count."""

    def cost(wake_ups: int) -> float:
        return cpu_of_run("timers", {"ballast": ["x" * 100] * (state_bytes // 100), "wake_ups": wake_ups})

    return (cost(3 * ROUNDS) - cost(ROUNDS)) / (2 * ROUNDS)


def signal_after(earlier: int) -> float:
    with server_of_flows() as server:
        run = start(server, "signals", {})
        for _ in range(earlier):
            signal(server, run)
        return median(seconds(partial(signal, server, run)) for _ in range(ROUNDS))


def turn_after(earlier: int) -> float:
    body = {"model": "windowed", "topic": "t", "messages": [{"role": "user", "content": "Well?"}]}
    with server_of_flows() as server:

        def turn() -> None:
            expect(send(server.connection, "/v1/chat/completions", body)["choices"][0]["message"]["content"], "Yes.")

        return median([seconds(turn) for _ in range(earlier + ROUNDS)][earlier:])


def team_message_after(earlier: int) -> float:
    talker = Talker(earlier + ROUNDS + 1)
    with server_of_flows(talker) as server:
        start(server, "team", {"message": "Ask."})
        await_status(server, "completed")
    times = talker.times[earlier:]
    expect(len(times), ROUNDS + 1)
    return median(later - sooner for sooner, later in pairwise(times))


def add_long_runs(server: Server, count: int, steps: int) -> None:
    for _ in range(count):
        start(server, "steps", {"size": steps})
    await_status(server, "completed")
    server.connection.close()


def list_of_runs(steps: int) -> float:
    with server_of_flows() as server:
        add_long_runs(server, 50, steps)
        page = partial(send, server.connection, "/v1/runs")
        return median(seconds(lambda: expect(len(page()["runs"]), 50)) for _ in range(ROUNDS))


def prune(steps: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        with serving(Path(scratch), FLOWS / "steps.yaml") as server:
            add_long_runs(server, 200, steps)
            # The index catches up, as it would have long before.
            send(server.connection, "/v1/usage")
        run = timed([BINARY, "prune", "--older-than", "0s", "--json"], Path(scratch))
        expect(len(json.loads(run.output)["removed"]), 200)
        return run.seconds


def idle_share(server: Server) -> float:
    # It is not idle until its index has caught up.
    send(server.connection, "/v1/usage")
    time.sleep(3)
    before = server.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return (server.cpu_seconds() - before) / IDLE_SECONDS


def idle_beside_files(folder: Path, count: int) -> float:
    shutil.copy(FLOWS / "steps.yaml", folder)
    for number in range(count):
        (folder / f"{number}.json").write_text("{}")
    with serving(folder, folder) as server:
        return idle_share(server)


def idle_with_followers(folder: Path, count: int) -> float:
    with serving(folder, FLOWS / "signals.yaml") as server, ExitStack() as followers:
        for _ in range(count):
            run = start(server, "signals", {})
            follower = socket.create_connection((server.connection.host, server.connection.port))
            head = f"GET /v1/runs/{run}/events HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n\r\n"
            followers.enter_context(follower).sendall(head.encode())
            expect(follower.recv(12), b"HTTP/1.1 200")
        return idle_share(server)


def idle_beside_runs_of_others(folder: Path, count: int) -> float:
    """The runs are due, and need a variable that the second server lacks."""
    flow = HERE / "flows/remote_work.yaml"
    with serving(folder, flow, {"API": "http://127.0.0.1:9"}, ["--concurrency", "0"]) as server:
        server.start_many(count, lambda _: {"flow": "remote_work", "input": {"millis": 0}})
    with serving(folder, FLOWS / "steps.yaml") as server:
        share = idle_share(server)
        server.connection.close()
        expect(server.has_runs("queued", count), True)
        return share


# Each with its two sizes, and the greatest ratio that is allowed.
GROWTH: dict[str, tuple[str, Callable[[int], float], int, int, float]] = {
    "waits": ("CPU time of a `for_each` whose items wait, by items", items_that_wait, 500, 5_000, 12),
    "decision": ("One decision, by items", decision_among_items, 2_000, 20_000, 12),
    "wake-up": ("CPU time of a wake-up, by bytes of state", wake_up, 0, 5_000_000, 3),
    "turn": ("A turn with a window of ten messages, by earlier turns", turn_after, 100, 2_000, FLAT),
    "signal": ("A signal, by earlier signals", signal_after, 500, 5_000, FLAT),
    "message": ("A message within a team, by earlier messages", team_message_after, 100, 2_000, FLAT),
    "list": ("A list of 50 runs, by steps in each", list_of_runs, 500, 5_000, FLAT),
    "prune": ("`prune` of 200 runs, by steps in each", prune, 100, 1_000, FLAT),
}
IDLE: dict[str, tuple[str, Callable[[Path, int], float], int]] = {
    "files": ("data files in its folder", idle_beside_files, 10_000),
    "followers": ("followers", idle_with_followers, 500),
    "others": ("runs that it cannot run", idle_beside_runs_of_others, 100_000),
}


def growth_row(name: str) -> list[str]:
    title, measure, few, many, limit = GROWTH[name]
    small, large = measure(few), measure(many)
    figures = (f"{few:,}: {small * 1e3:,.2f} ms", f"{many:,}: {large * 1e3:,.2f} ms")
    return [title, *figures, f"≤ {limit}×", verdict(large / small, "≤", limit)]


def idle_row(name: str) -> list[str]:
    title, measure, count = IDLE[name]
    with tempfile.TemporaryDirectory() as scratch:
        return [f"{count:,} {title}", verdict(100 * measure(Path(scratch), count), "<", 2, "%")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*GROWTH, *IDLE], default=[*GROWTH, *IDLE])
    names = parser.parse_args().only
    print(table(["Cost", "Small", "Large", "Target", "Ratio"], (growth_row(name) for name in names if name in GROWTH)))
    print(table(["An idle server with", "Share of a core"], (idle_row(name) for name in names if name in IDLE)))


if __name__ == "__main__":
    main()
