"""DBOS on PostgreSQL: many runs of ten steps at once. Given a URL and their number, it prints the seconds taken."""

import asyncio
import sys
import time

from dbos import DBOS
from measure import expect


@DBOS.step()
async def increment(count: int) -> int:
    return count + 1


@DBOS.workflow()
async def count_to_ten() -> int:
    count = 0
    while count < 10:
        count = await increment(count)
    return count


async def many(runs: int) -> int:
    return sum(await asyncio.gather(*(count_to_ten() for _ in range(runs))))


if __name__ == "__main__":
    url, runs = sys.argv[1], int(sys.argv[2])
    DBOS(config={"name": "bench", "system_database_url": url, "enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()
    began = time.perf_counter()
    expect(asyncio.run(many(runs)), 10 * runs)
    print(time.perf_counter() - began)
    DBOS.destroy()
