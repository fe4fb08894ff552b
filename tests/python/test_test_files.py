"""`stepkeep test` and `stepkeep mcp`, on Python files."""

import json
import subprocess

import pytest
from apps import COMMAND
from harness import ROOT


def play(app, name, *options, status=0, **case):
    spec = {"file": f"app.py:{name}", "tools": {"send": {"result": "sent"}}, "cases": [{"name": "it", **case}]}
    return app.run("test", app.project.write("cases", "Test", json.dumps(spec)), *options, status=status)["cases"][0]


def test_a_flow_gets_stand_ins_people_and_a_clock(app, outside):
    app.write("""
        @flow
        async def slow() -> str:
            await sleep(86400 * 30)
            await approve("Go?")
            return await send("a")
    """)
    expect = {"output": {"equals": "sent"}, "calls": [{"tool": "send", "args": {"what": "a"}}]}
    assert play(app, "slow", "--crashes", gates=["approve"], expect=expect)["crashes"] and not outside.requests


def test_crashes_find_code_that_does_otherwise_when_it_runs_again(app):
    app.write("""
        import uuid

        @flow
        async def careless() -> str:
            return await send(str(uuid.uuid4()))
    """)
    play(app, "careless")
    [problem] = play(app, "careless", "--crashes", status=1)["failure"]["problems"]
    assert "after a crash" in problem["message"]


def test_a_run_of_code_becomes_a_case(app, outside):
    app.write("""
        @flow
        async def twice(what: str) -> str:
            return await send(await send(what) + "!")
    """)
    app.run("run", "app.py", "--input", '{"what": "a"}', "--id", "r")
    (app.project.folder / "case.yaml").write_text(app.attempt("case", "r").stdout)
    assert app.run("test", "case.yaml", "--crashes")["passed"] == 1 and len(outside.requests) == 2
    app.edit('"!"', '"?"')
    app.run("test", "case.yaml", status=1)


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/python/*.test.yaml")), ids=lambda path: path.name)
def test_an_example_passes_its_cases_through_every_crash(app, file):
    app.project.env = {"PYTHONDONTWRITEBYTECODE": "1"}
    assert all(report["crashes"] for report in app.run("test", file, "--crashes")["cases"])


def test_what_code_prints_stays_out_of_the_protocol(app):
    app.write("""
        print("on import")

        @flow
        async def noisy() -> str:
            print("in a step", flush=True)
            os.system("echo in a child")
            return "Done."
    """)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    server = subprocess.Popen([COMMAND, "mcp", "app.py"], stdin=-1, stdout=-1, stderr=-1, text=True)
    for method, params in ("initialize", hello), ("tools/call", {"name": "noisy"}):
        print(
            json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}),
            file=server.stdin,
            flush=True,
        )
        result = json.loads(server.stdout.readline())["result"]
    rest, said = server.communicate(timeout=60)
    assert result["content"][0]["text"] == "Done." and not rest
    assert all(line in said for line in ["on import", "in a step", "in a child"])
