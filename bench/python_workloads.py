"""The workloads on the Python package, with Python functions as the steps and tools. It is run as the peers are."""

import asyncio

from results import expect
from workload import STEPS_PER_RUN, main, stopwatch, text

from stepkeep import Agent, Flow, Runtime, flow, or_, router, start, sync, tool


class Counter(Flow):
    """One step for each count. It goes on until the count is its input, which is also its output."""

    @start()
    async def begin(self, steps: int) -> int:
        self.state["count"] = 1
        return steps

    @router(or_(begin, "again"))
    async def count(self, steps: int) -> str | None:
        self.state["count"] += 1
        return "again" if self.state["count"] < steps else None


@tool(effect="read")
async def compose(index: int) -> str:
    return text(index)


@flow
async def collect(steps: int) -> int:
    return len({await compose(index) for index in range(steps)})


@tool(effect="read")
async def double(item: int) -> int:
    return item * 2


@flow
async def fan(items: int) -> int:
    return sum(await asyncio.gather(*(double(item) for item in range(items))))


@tool(effect="read")
async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def chain(store: str, size: int) -> None:
    with sync.Runtime(store) as runtime, stopwatch():
        expect(runtime.start(Counter, {"steps": size}).output(), size)


def many(store: str, size: int) -> None:
    async def run(runtime: Runtime) -> int:
        started = await runtime.start(Counter, {"steps": STEPS_PER_RUN})
        return int(await started.output())

    async def runs() -> None:
        async with Runtime(store) as runtime:
            with stopwatch():
                expect(sum(await asyncio.gather(*(run(runtime) for _ in range(size)))), size * STEPS_PER_RUN)

    asyncio.run(runs())


def growth(store: str, size: int) -> None:
    with sync.Runtime(store) as runtime, stopwatch():
        expect(runtime.start(collect, {"steps": size}).output(), size)


def fan_out(store: str, size: int) -> None:
    with sync.Runtime(store) as runtime, stopwatch():
        expect(runtime.start(fan, {"items": size}).output(), size * (size - 1))


def turns(store: str, size: int) -> None:
    adder = Agent("adder", "You add numbers.", model="openai:instant", tools=[add])
    with sync.Runtime(store) as runtime, stopwatch():
        for _ in range(size):
            expect(runtime.start(adder, "What is 1 + 2?", topic="sums").output(), "The sum is 3.")


if __name__ == "__main__":
    main(chain, many, growth, fan_out, turns)
