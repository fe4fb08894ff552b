"""The pieces of Python in the reference, each run with the names that its page takes for granted."""

import ast
import asyncio
import textwrap
from datetime import timedelta
from decimal import Decimal

import openai
import pytest
from harness import TOKEN
from manual import PAGES, blocks
from pydantic import BaseModel

import stepkeep
from stepkeep import Flow, approve, flow, start, testing, tool

FRAGMENTS = [(page, code) for page in PAGES for code in blocks(page, "python") if not code.startswith("# ")]


class Record(BaseModel):
    id: str


class Invoice(Flow):
    @start()
    def review(self) -> None: ...


@flow
async def refund(order: str) -> str:
    await approve("Refund it?")
    return order


def names(made):
    def noting(name):
        async def call(run: str) -> None:
            made.append(name)

        return tool(name=name)(call)

    return {
        **{name: getattr(stepkeep, name) for name in stepkeep.__all__},
        **{name: noting(name) for name in ("notify", "pay", "release", "reserve", "send")},
        **dict.fromkeys(["Hold", "OrderId", "Receipt"], Record),
        **{"asyncio": asyncio, "Decimal": Decimal, "timedelta": timedelta, "openai": openai},
        **{"Invoice": Invoice, "refund": refund, "seat": "4A", "token": TOKEN, "__name__": __name__},
    }


@pytest.mark.parametrize("page, code", FRAGMENTS, ids=[page for page, _ in FRAGMENTS])
def test_a_fragment_runs(project, monkeypatch, page, code):
    monkeypatch.chdir(project.folder)
    made = []
    scope = names(made)
    if "python-steps" in page:
        exec("async def step() -> None:\n" + textwrap.indent(code, "    "), scope)
        with testing.Runtime() as runtime:
            run = runtime.start(flow(scope["step"]))
            run.wait()
            runtime.advance(timedelta(days=3)) if "timeout" in code else run.approve()
            run.output()
        assert made == (["send"] if "timeout" in code else ["reserve", "release"])
        return
    if "openai" in code:
        project.write("support", "Agent", "role: You help.")
        code = code.replace("http://127.0.0.1:7420", project.serve().url)

    async def run_it():
        async with stepkeep.Runtime(":memory:") as scope["runtime"]:
            if awaited := eval(compile(code, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope):
                await awaited

    asyncio.run(run_it())
