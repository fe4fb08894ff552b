"""The peer's whole process: a new store, and a run of three durable steps."""

import sys
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

STEPS = 3


class Counter(TypedDict):
    n: int


def main(store_path: str) -> None:
    graph = StateGraph(Counter)
    graph.add_node("step", lambda state: {"n": state["n"] + 1})
    graph.add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if state["n"] < STEPS else END)
    with SqliteSaver.from_conn_string(store_path) as store:
        app = graph.compile(checkpointer=store)
        end = app.invoke({"n": 0}, {"configurable": {"thread_id": "0"}}, durability="sync")
    print(end["n"])


if __name__ == "__main__":
    main(sys.argv[1])
