"""The package's command, on Python files."""

import json
import subprocess
import sys

import pytest
from apps import COMMAND, sent
from harness import BINARY, calls, says

GATED = """
    @flow
    def gated(what: str = "a") -> str:
        "Sends it twice."
        print("a line that is no part of the result")
        send(what)
        sync.approve("Again?")
        return send(what + "!")
"""


def test_a_run_finds_its_code_again_from_any_folder(app, outside, tmp_path):
    app.project.env["STEPKEEP_STORE"] = str(tmp_path / "runs.db")
    app.write(GATED, "shop/orders.py")
    (tmp_path / "shop/__init__.py").write_text("")
    app.run("run", "shop/orders.py", "--id", "r", status=3)
    app.project.folder = tmp_path / "shop"
    assert app.run("approve", "r")["output"] == "a!" and app.run("replay", "r")["same"]
    assert app.run("fork", "r", "--id", "f")["output"] == "a!" and sent(outside) == ["a", "a!"]
    app.edit('"!"', '"?"', "orders.py")
    assert app.run("replay", "r", "--file", "orders.py:gated", status=1)["replayed"] == {"send": {"what": "a?"}}


def test_a_scripts_run_is_decided_by_the_command(app, outside):
    app.write(GATED + "\n    if __name__ == '__main__':\n        print(gated.kickoff(id='r'))")
    assert "g1 (approval): Again?" in app.python("app.py").communicate()[1]
    assert app.run("approve", "r")["output"] == "a!"
    assert app.python("app.py").communicate()[0] == "a!\n" and sent(outside) == ["a", "a!"]


def test_the_command_does_not_drive_a_run_past_its_hooks(app, outside):
    app.write(
        GATED
        + """
    class Quiet(hooks.Hook):
        def before_step(self, visit): ...
    if __name__ == "__main__":
        sync.Runtime(hooks=[Quiet()]).start(gated, id="r").wait()
    """
    )
    app.python("app.py").communicate()
    done = app.attempt("approve", "r")
    assert done.returncode == 3 and "only the program that started it" in done.stderr and sent(outside) == ["a"]


def test_the_plain_binary_records_a_decision_and_names_what_it_lacks(app):
    app.run("run", app.write(GATED), "--id", "r", status=3)
    app.project.binary = BINARY
    for arguments, status in (["approve", "r"], 3), (["run", "app.py"], 2):
        done = app.attempt(*arguments)
        assert done.returncode == status and "the Python package installs" in done.stderr
    app.project.binary = COMMAND
    assert app.run("resume", "r")["output"] == "a!"


def test_an_edit_stops_the_run_until_it_is_taken_back(app, outside):
    app.run("run", app.write(GATED), "--id", "r", status=3)
    app.edit("send(what)", "send('zz')")
    error = app.run("approve", "r", status=1)["error"]
    assert (error["kind"], error["step"]) == ("changed", "gated") and '`send` with {"what":"zz"}' in error["message"]
    app.edit("send('zz')", "send(what)")
    assert app.run("resume", "r")["output"] == "a!" and sent(outside) == ["a", "a!"]


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("def broken(:  # here", "SyntaxError"),
        ("import no_such_module  # here", "No module named"),
        ("raise SystemExit(0)  # here", "SystemExit"),
        ("Agent('a', 'r').kickoff('Hi')  # here", "__main__"),
        ("class Empty(Flow): ...  # here", "no step with `@start"),
        ("class Late(Flow):\n    @start()  # here\n    def a(self) -> 'Missing': ...", "Missing"),
    ],
)
def test_check_reports_a_fault_at_its_line(app, tmp_path, code, why):
    [diagnostic] = app.run("check", app.write(code), status=2)[0]["diagnostics"]
    lines = (tmp_path / diagnostic["file"]).read_text().splitlines()
    assert why in diagnostic["message"] and "# here" in "".join(lines[diagnostic["line"] - 2 : diagnostic["line"]])


def test_check_and_graph_describe_a_file(app):
    app.write("""
    clerk = Agent("clerk", "r", tools=[send])

    class Loop(Flow):
        @start("again")
        def work(self) -> "Later": ...
        @router(work)
        def judge(self): return "again" if self else "done"

    Later = int
    """)
    [checked] = app.run("check", "app.py")
    assert checked["plan"] == ["agent clerk on openai:m, with send", "flow Loop"]
    assert [found["level"] for found in checked["diagnostics"]] == ["warning"]
    assert "again" in app.attempt("graph", "app.py:Loop").stdout
    for name, why in (
        ("app.py", "has clerk, Loop; name one"),
        ("app.py:Lop", "did you mean `Loop`"),
        ("b.py", "cannot read"),
    ):
        assert why in app.run("run", name, status=2)


def test_chat_keeps_a_conversation(app, outside):
    outside.model = lambda messages: says(f"heard {len(messages) - 1}")
    arguments = [COMMAND, "chat", app.write("guide = Agent('guide', 'r')")]
    options = {"cwd": app.project.folder, "env": app.project.env, "capture_output": True, "text": True}
    assert subprocess.run(arguments, input="a\nb\n", **options).stdout.splitlines() == ["heard 1", "heard 3"]


def test_python_and_yaml_are_served_together(app, outside):
    app.write(
        GATED
        + """
    @flow(triggers=[Trigger.webhook("paid", secret="a-secret-for-tests")])
    def paid(amount: int) -> int:
        return amount
    clerk = Agent("clerk", "r")
    """
    )
    server = app.serve("app.py", app.project.write("plain", "Flow", "steps: {a: {start: true, value: 1}}"))
    flows = {flow["name"]: flow for flow in server.send("/v1/flows").json["flows"]}
    assert sorted(flows) == ["clerk", "gated", "paid", "plain"] and flows["gated"]["description"] == "Sends it twice."
    assert server.send("/v1/runs", {"flow": "gated", "input": {"what": 1}}).status == 422
    assert server.send("/v1/runs?wait=30", {"flow": "gated", "id": "r"}).json["gates"][0]["prompt"] == "Again?"
    server.send("/v1/runs/r/gates/g1", {"decision": "approve"})
    assert server.send("/v1/runs/r?wait=30").json["output"] == "a!"
    hooked = server.send("/hooks/paid", {"amount": 5, "other": 0}, {"authorization": "Bearer a-secret-for-tests"})
    assert server.reaches(hooked.json["id"], "completed")["output"] == 5


def test_a_worker_imports_what_it_is_to_drive(app):
    app.run("run", app.write("@flow\ndef one():\n    return 1"), "--id", "r", "--detach")
    worker = app.spawn("worker")
    assert json.loads(app.attempt("events", "r", "--follow").stdout.splitlines()[-1])["output"] == 1
    worker.terminate()
    assert worker.wait(30) == 0


def test_an_agent_uses_a_real_mcp_server(app, outside):
    (app.project.folder / "adder.py").write_text("""
from mcp.server import MCPServer
server = MCPServer("adder")
server.tool(name="add")(lambda a, b: str(int(a) + int(b)))
server.run()
""")
    app.write(f"agent = Agent('agent', 'r', tools=[Tools.mcp([{sys.executable!r}, 'adder.py'], effect='read')])")
    answers = iter([lambda _: calls(add={"a": "1", "b": "2"}), lambda messages: says(messages[-1]["content"])])
    outside.model = lambda messages: next(answers)(messages)
    assert app.run("run", "app.py", "Add")["output"] == "3"
