"""The binary against real MCP servers, of both protocol revisions and on both transports.

`.ci/mcp` installs the servers and runs this.
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
from harness import calls, says, until

BINARY = os.environ["STEPKEEP_BIN"]
SERVER = str(Path(__file__).with_name("server.py"))
PYTHONS = {"2026-07-28": os.environ["MCP_NEW_PYTHON"], "2025-11-25": os.environ["MCP_OLD_PYTHON"]}


def stepkeep(*arguments, status=0):
    done = subprocess.run([BINARY, *arguments, "--json"], capture_output=True, text=True, timeout=60)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return json.loads(done.stdout or "{}")


def flow(steps, *tools, **settings):
    spec = {"tools": [{"type": "mcp", "server": "test", **settings}, *tools], "steps": steps}
    Path("flow.json").write_text(json.dumps({"apiVersion": "stepkeep/v1", "kind": "Flow", "spec": spec}))
    return "flow.json"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=PYTHONS)
def python(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entry = {"command": PYTHONS[request.param], "args": [SERVER]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"test": entry}}))
    return PYTHONS[request.param]


class HttpServer:
    def __init__(self, python):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.python, self.port = python, free.getsockname()[1]

    def start(self):
        self.process = subprocess.Popen([self.python, SERVER, str(self.port)], stderr=subprocess.DEVNULL)
        until(lambda: is_listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def list_at(self, path):
        entry = {"type": "http", "url": f"http://127.0.0.1:{self.port}{path}"}
        Path(".mcp.json").write_text(json.dumps({"mcpServers": {"test": entry}}))


@pytest.fixture
def http(python):
    server = HttpServer(python)
    try:
        server.start()
        server.list_at("/mcp")
        yield server
    finally:
        server.stop()


@pytest.fixture(params=["stdio", "http"])
def either_transport(request, python):
    if request.param == "http":
        request.getfixturevalue("http")


def test_a_call_is_made_and_replays_without_its_server(either_transport):
    steps = {"sum": {"start": True, "tool": "math.add", "args": {"a": 40, "b": 2}}}
    assert stepkeep("run", flow(steps), "--id", "r", "--mode", "read-only")["output"] == 42
    Path(".mcp.json").unlink()
    assert stepkeep("replay", "r")["same"]


def test_a_request_for_input_is_a_gate(either_transport):
    command = [BINARY, "run", flow({"paint": {"start": True, "tool": "paint"}}), "--id", "r", "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL):
        (gate,) = until(lambda: stepkeep("show", "r", status=None).get("gates"))
        assert (gate["kind"], gate["prompt"]) == ("question", "`paint` asks: Which colour?")
        stepkeep("answer", "r", "--value", '{"name": 7}', status=2)
        stepkeep("answer", "r", "--value", '{"name": "red"}', status=None)
    assert stepkeep("resume", "r")["output"] == "painted red"


def test_a_write_cut_off_is_in_doubt_and_the_server_starts_again(python):
    steps = {
        "before": {"start": True, "tool": "pid"},
        "write": {"listen": "before", "tool": "crash_once"},
        "pause": {"listen": "before", "wait": {"for": "2s"}},
        "after": {"listen": "pause", "tool": "pid", "set": {"pids": "{{ [steps.before, output] }}"}},
    }
    run = stepkeep("run", flow(steps), "--id", "r", status=3)
    (gate,) = run["gates"]
    assert gate["kind"] == "in_doubt" and "`test`" in gate["prompt"] and "out of luck" in gate["prompt"]
    assert Path("crashes").read_text() == "x" and len(set(run["state"]["pids"])) == 2
    status = Path(f"/proc/{run['state']['pids'][1]}/stat")
    until(lambda: not status.exists() or ") Z " in status.read_text())
    assert stepkeep("approve", "r")["output"] == "survived"


@pytest.mark.parametrize("python", ["2026-07-28"], indirect=True)
def test_a_call_may_take_ten_rounds_and_no_more(python):
    def haggle(rounds):
        return flow({"haggle": {"start": True, "tool": "haggle", "args": {"rounds": rounds}}})

    assert stepkeep("run", haggle(10))["output"] == "agreed"
    assert "limit of 10 rounds" in stepkeep("run", haggle(11), status=1)["error"]["message"]


@pytest.mark.parametrize("python", ["2026-07-28"], indirect=True)
def test_a_call_approved_in_a_later_process_carries_its_headers(http):
    steps = {"archive": {"start": True, "tool": "archive", "args": {"owner": "ada"}}}
    (gate,) = stepkeep("run", flow(steps, approval=True), "--id", "r", status=3)["gates"]
    assert (gate["kind"], stepkeep("approve", "r")["output"]) == ("approval", "ada")


@pytest.mark.parametrize("python", ["2025-11-25"], indirect=True)
def test_a_write_is_made_once_after_its_server_has_lost_the_session(http, outside):
    def restart(request):
        http.stop()
        http.start()

    outside.api = restart
    steps = {
        "before": {"start": True, "tool": "pid"},
        "restart": {"listen": "before", "tool": "restart"},
        "archive": {"listen": "restart", "tool": "archive", "args": {"owner": "ada"}},
    }
    stepkeep("run", flow(steps, {"type": "http", "name": "restart", "endpoint": outside.url}))
    assert Path("archived").read_text() == "ada\n"


@pytest.mark.parametrize("python", ["2025-11-25"], indirect=True)
def test_a_307_within_the_origin_is_followed(http):
    http.list_at("/mcp/")
    assert stepkeep("run", flow({"pid": {"start": True, "tool": "pid"}}))["output"] == http.process.pid


@pytest.mark.parametrize("python", ["2026-07-28"], indirect=True)
def test_a_step_gets_structured_content_and_a_model_gets_it_once(python, project, outside):
    steps = {
        "find": {"start": True, "tool": "find"},
        "colours": {"listen": "find", "tool": "colours", "set": {"both": "{{ [steps.find, output] }}"}},
    }
    assert stepkeep("run", flow(steps))["state"]["both"] == [{"id": 7}, ["red", "green"]]

    outside.model = lambda messages: says("done") if messages[-1]["role"] == "tool" else calls(find={}, colours={})
    project.run("run", project.write("agent", "Agent", "{role: Help., tools: [{type: mcp, server: test}]}"), "go")
    results = [message["content"] for message in outside.requests[-1].json["messages"][-2:]]
    assert results == ['Found one.\n{"id":7}', "red\ngreen"]
