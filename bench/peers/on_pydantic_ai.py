"""The turns on Pydantic AI, made durable by DBOS."""

import asyncio

from dbos import DBOS
from on_dbos import launched
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.messages import ModelMessage
from results import expect
from workload import main, stopwatch


@DBOS.step()
async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


agent = Agent("openai-chat:instant", name="adder", tools=[add], capabilities=[DBOSDurability()])


@DBOS.workflow()
async def converse(size: int) -> int:
    """One workflow for all turns, since one for each would store the whole history as its argument."""
    history: list[ModelMessage] = []
    for _ in range(size):
        result = await agent.run("What is 1 + 2?", message_history=history)
        expect(result.output, "The sum is 3.")
        history = result.all_messages()
    return len(history)


def turns(store: str, size: int) -> None:
    async def run() -> int:
        return await converse(size)

    with launched(store), stopwatch():
        expect(asyncio.run(run()), 4 * size)


if __name__ == "__main__":
    main(turns)
