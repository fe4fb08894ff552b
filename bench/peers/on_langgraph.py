"""The workloads on LangGraph's SQLite checkpointer, with `durability="sync"`."""

import operator
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from results import expect
from workload import STEPS_PER_RUN, expect_durable, main, stopwatch, text


def append(items: list[Any], writes: Sequence[list[Any]]) -> list[Any]:
    return [*items, *(item for write in writes for item in write)]


# By default each checkpoint holds the whole list. This beta channel stores only what is new, here with no snapshots.
Growing = Annotated[list[Any], DeltaChannel(append, snapshot_frequency=1_000_000)]


class Counter(TypedDict):
    count: int


class Log(TypedDict):
    texts: Growing


class Fan(TypedDict):
    results: Annotated[list[int], operator.add]
    total: int


@contextmanager
def saver(store: str) -> Iterator[SqliteSaver]:
    with SqliteSaver.from_conn_string(store) as opened:
        opened.setup()
        expect_durable(opened.conn)
        yield opened


def run(app: Any, given: object, thread: int = 0) -> Any:
    config = {"configurable": {"thread_id": str(thread)}, "recursion_limit": 1_000_000}
    return app.invoke(given, config, durability="sync")


def counter(steps: int) -> StateGraph[Counter]:
    graph = StateGraph(Counter).add_node("step", lambda state: {"count": state["count"] + 1}).add_edge(START, "step")
    return graph.add_conditional_edges("step", lambda state: "step" if state["count"] < steps else END)


def chain(store: str, size: int) -> None:
    with saver(store) as opened:
        app = counter(size).compile(opened)
        with stopwatch():
            expect(run(app, {"count": 0})["count"], size)


def many(store: str, size: int) -> None:
    with saver(store) as opened, ThreadPoolExecutor(size) as pool:
        app = counter(STEPS_PER_RUN).compile(opened)
        with stopwatch():
            counts = pool.map(lambda thread: run(app, {"count": 0}, thread)["count"], range(size))
            expect(sum(counts), size * STEPS_PER_RUN)


def growth(store: str, size: int) -> None:
    graph = StateGraph(Log).add_node("step", lambda state: {"texts": [text(len(state["texts"]))]})
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if len(state["texts"]) < size else END)
    with saver(store) as opened:
        app = graph.compile(opened)
        with stopwatch():
            run(app, {"texts": []})
        expect(len(set(app.get_state({"configurable": {"thread_id": "0"}}).values["texts"])), size)


def fan_out(store: str, size: int) -> None:
    graph = StateGraph(Fan).add_node("work", lambda item: {"results": [item * 2]})
    graph.add_node("join", lambda state: {"total": sum(state["results"])}).add_edge("work", "join")
    graph.add_conditional_edges(START, lambda _: [Send("work", item) for item in range(size)])
    with saver(store) as opened:
        app = graph.compile(opened)
        with stopwatch():
            expect(run(app, {"results": []})["total"], size * (size - 1))


def turns(store: str, size: int) -> None:
    # Imported here, so that the cold start does not pay for them.
    from langchain.agents import AgentState, create_agent
    from langchain_openai import ChatOpenAI

    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    class State(AgentState):
        messages: Growing

    model = ChatOpenAI(model="instant", use_responses_api=False)
    with saver(store) as opened:
        agent = create_agent(model, [add], checkpointer=opened, state_schema=State)
        with stopwatch():
            for _ in range(size):
                messages = run(agent, {"messages": [("user", "What is 1 + 2?")]})["messages"]
                expect(messages[-1].content, "The sum is 3.")
    expect(len(messages), 4 * size)


if __name__ == "__main__":
    main(chain, many, growth, fan_out, turns)
