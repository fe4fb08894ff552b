"""The workloads on CrewAI's flows, with `@persist`. That saves the state after each step, but not the position."""

# CrewAI is too large to install only for its types.
# mypy: disable-error-code="import-not-found, misc, untyped-decorator"

import asyncio
import sqlite3
import types
from contextlib import closing
from typing import Any

from crewai.flow.flow import Flow, FlowState, and_, listen, or_, router, start
from crewai.flow.persistence import SQLiteFlowPersistence, persist
from results import expect
from workload import STEPS_PER_RUN, expect_durable, main, stopwatch, text

QUIET = {"suppress_flow_events": True, "tracing": False, "max_method_calls": 1_000_000}
HELD: list[sqlite3.Connection] = []


class State(FlowState):
    count: int = 0
    texts: list[str] = []
    results: list[int] = []


def persistence(store: str) -> Any:
    opened = SQLiteFlowPersistence(store)
    # CrewAI connects for each save, and the last connection to close folds the log in. With one held, it is
    # three times as fast.
    HELD.append(sqlite3.connect(store))
    HELD[-1].execute("SELECT count(*) FROM flow_states").fetchall()
    return opened


def expect_snapshots(store: str, wanted: int) -> None:
    with closing(sqlite3.connect(store)) as connection:
        expect_durable(connection)
        expect(connection.execute("SELECT count(*) FROM flow_states").fetchone()[0], wanted)


def looping(store: str, steps: int, append: bool = False) -> Any:
    class Loop(Flow[State]):
        @start()
        def begin(self) -> None:
            pass

        @persist(persistence(store))
        @router(or_(begin, "again"))
        def step(self) -> str:
            if append:
                self.state.texts.append(text(self.state.count))
            self.state.count += 1
            return "again" if self.state.count < steps else "done"

    return Loop


def chain(store: str, size: int, append: bool = False) -> None:
    flow = looping(store, size, append)(**QUIET)
    with stopwatch():
        flow.kickoff()
    expect((flow.state.count, len(set(flow.state.texts))), (size, size if append else 0))
    expect_snapshots(store, size)


def many(store: str, size: int) -> None:
    loop = looping(store, STEPS_PER_RUN)

    async def runs() -> None:
        await asyncio.gather(*(loop(**QUIET).kickoff_async() for _ in range(size)))

    # The first instance pays for lazy imports.
    loop(**QUIET)
    with stopwatch():
        asyncio.run(runs())
    expect_snapshots(store, size * STEPS_PER_RUN)


def growth(store: str, size: int) -> None:
    chain(store, size, append=True)


def fan_out(store: str, size: int) -> None:
    """Flows have no dynamic map, so each item gets a method of its own."""
    opened = persistence(store)

    def worker(item: int) -> Any:
        def work(self: Any) -> None:
            self.state.results.append(item * 2)

        work.__name__ = f"work_{item}"
        return persist(opened)(listen("begin")(work))

    def begin(self: Any) -> None:
        pass

    def join(self: Any) -> int:
        return sum(self.state.results)

    workers = {f"work_{item}": worker(item) for item in range(size)}
    members = {"__module__": __name__, "begin": start()(begin), **workers, "join": listen(and_(*workers))(join)}
    flow = types.new_class("Fan", (Flow[State],), {}, lambda namespace: namespace.update(members))(**QUIET)
    with stopwatch():
        expect(flow.kickoff(), size * (size - 1))
    expect_snapshots(store, size)


if __name__ == "__main__":
    main(chain, many, growth, fan_out)
