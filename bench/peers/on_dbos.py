"""The workloads on DBOS. The store is an SQLite file, or the URL of a PostgreSQL database."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from dbos import DBOS, DBOSConfig
from results import expect
from workload import STEPS_PER_RUN, expect_durable, main, stopwatch, text


@DBOS.step()
def increment(count: int) -> int:
    return count + 1


@DBOS.workflow()
def count_to(steps: int) -> int:
    count = 0
    while count < steps:
        count = increment(count)
    return count


@DBOS.step()
async def increment_async(count: int) -> int:
    return count + 1


@DBOS.workflow()
async def count_to_async(steps: int) -> int:
    count = 0
    while count < steps:
        count = await increment_async(count)
    return count


@DBOS.step()
def compose(index: int) -> str:
    return text(index)


@DBOS.workflow()
def collect(steps: int) -> int:
    return len({compose(index) for index in range(steps)})


@DBOS.step()
async def double(item: int) -> int:
    return item * 2


@DBOS.workflow()
async def fan(items: int) -> int:
    return sum(await asyncio.gather(*(double(item) for item in range(items))))


@contextmanager
def launched(store: str) -> Iterator[None]:
    config: DBOSConfig = {"name": "bench", "system_database_url": store, "enable_otlp": False, "log_level": "ERROR"}
    if "://" not in store:
        # DBOS would leave the file with a rollback journal, which is slower. It does not set `synchronous`.
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
            expect_durable(connection)
        config["system_database_url"] = f"sqlite:///{store}"
        # SQLite has one writer, and further threads only sleep on its lock. With one, DBOS is twice as fast.
        config["max_executor_threads"] = 1
    DBOS(config=config)
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def chain(store: str, size: int) -> None:
    with launched(store), stopwatch():
        expect(count_to(size), size)


def many(store: str, size: int) -> None:
    async def runs() -> int:
        return sum(await asyncio.gather(*(count_to_async(STEPS_PER_RUN) for _ in range(size))))

    with launched(store), stopwatch():
        expect(asyncio.run(runs()), size * STEPS_PER_RUN)


def growth(store: str, size: int) -> None:
    with launched(store), stopwatch():
        expect(collect(size), size)


def fan_out(store: str, size: int) -> None:
    async def run() -> int:
        return await fan(size)

    with launched(store), stopwatch():
        expect(asyncio.run(run()), size * (size - 1))


if __name__ == "__main__":
    main(chain, many, growth, fan_out)
