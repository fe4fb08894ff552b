"""The binary against real MCP servers, of both protocol revisions and on both transports.

`.ci/mcp` installs the servers and runs this.
"""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

BINARY = os.environ["STEPKEEP_BIN"]
SERVER = str(Path(__file__).with_name("server.py"))
PYTHONS = {"2026-07-28": os.environ["MCP_NEW_PYTHON"], "2025-11-25": os.environ["MCP_OLD_PYTHON"]}


def until(probe):
    deadline = time.monotonic() + 60
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def stepkeep(*arguments, status=0):
    done = subprocess.run([BINARY, *arguments, "--json"], capture_output=True, text=True, timeout=60)
    assert status in (None, done.returncode), done.stdout + done.stderr
    return json.loads(done.stdout or "{}")


def flow(steps):
    spec = {"tools": [{"type": "mcp", "server": "test"}], "steps": steps}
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


@pytest.fixture(params=["stdio", "http"])
def either_transport(request, python):
    if request.param == "stdio":
        yield
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([python, SERVER, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: is_listening(port))
            entry = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}
            Path(".mcp.json").write_text(json.dumps({"mcpServers": {"test": entry}}))
            yield
        finally:
            server.kill()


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
