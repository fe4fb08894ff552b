"""Servers that are programs: their entries in `.mcp.json`, and how they start and end."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from harness import calls, until

SERVER = str(Path(__file__).with_name("plain_server.py"))


def plain(*args, **fields):
    return {"command": sys.executable, "args": [SERVER, *args], **fields}


def flow(project, listing, tool="about"):
    (project.folder / ".mcp.json").write_text(json.dumps(listing))
    return project.write(
        "flow", "Flow", f"tools: [{{type: mcp, server: s}}]\nsteps: {{a: {{start: true, tool: {tool}}}}}"
    )


def notes(project):
    return (project.folder / "notes").read_text().splitlines()


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_server_that_exits_at_the_probe_is_started_again_without_it(project):
    assert project.run("run", flow(project, {"s": plain("strict")}))["output"]["args"] == ["strict"]
    assert notes(project)[0] == "exited at server/discover"


def test_a_server_has_its_input_closed_before_it_is_told_to_end_and_then_killed(project):
    pid = project.run("run", flow(project, {"s": plain("stubborn")}))["output"]["pid"]
    until(lambda: has_ended(pid))
    assert notes(project) == ["input closed", "SIGTERM"]


@pytest.mark.parametrize("wrapper", ["mcpServers", "servers", None])
def test_an_entry_is_filled_in_as_an_editor_would(project, wrapper):
    project.env |= {"HOME": str(project.folder / "home"), "NAME": "corner"}
    (project.folder / "work").mkdir()
    args = ["${workspaceFolder}", "${userHome}", "${NAME}", "${UNSET:-usual}"]
    servers = {"s": plain(*args, cwd="work", env={"SHOP": "${env:NAME}"})}
    run = project.run("run", flow(project, {wrapper: servers} if wrapper else servers))
    assert run["output"]["args"] == [str(project.folder), project.env["HOME"], "corner", "usual"]
    assert (run["output"]["cwd"], run["output"]["shop"]) == (str(project.folder / "work"), "corner")


def test_a_command_may_be_a_whole_line(project):
    entry = {"command": shlex.join([sys.executable, SERVER, "two words"])}
    assert project.run("run", flow(project, {"s": entry}))["output"]["args"] == ["two words"]


@pytest.mark.parametrize("field", ["url", "serverUrl", "httpUrl"])
def test_an_address_may_have_any_editors_name(project, outside, bank, field):
    entry = {field: "${API}/mcp", "headers": {"x-shop": "corner"}}
    assert project.run("run", flow(project, {"s": entry}, tool="pay"))["output"] == "paid"
    assert {request.headers["x-shop"] for request in outside.requests} == {"corner"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [(plain(disabled=True), "`disabled`"), (plain("${input:key}"), "${input:key}"), ({"type": "sse"}, "`sse`")],
    ids=["disabled", "input", "sse"],
)
def test_an_entry_that_cannot_be_used_is_refused_with_the_cause(project, entry, cause):
    done = project.attempt("run", flow(project, {"s": entry}))
    assert done.returncode == 2 and cause in done.stdout + done.stderr


def test_a_disabled_tool_is_not_offered(project):
    listing = {"s": plain(disabledTools=["other"])}
    project.run("run", flow(project, listing))
    assert "`other`" in project.run("run", flow(project, listing, tool="other"), status=1)["error"]["message"]


def test_an_editors_approval_approves_nothing_and_gets_a_warning(project, outside, bank):
    bank.tool["annotations"] = {}
    outside.model = lambda messages: calls(pay={})
    (project.folder / ".mcp.json").write_text(json.dumps({"s": {"url": "${API}/mcp", "autoApprove": ["pay"]}}))
    file = project.write("agent", "Agent", "{role: Help., tools: [{type: mcp, server: s}]}")
    assert "no effect here: autoApprove" in project.attempt("check", file).stdout
    [gate] = project.run("run", file, "go", status=3)["gates"]
    assert (gate["kind"], bank.got("tools/call")) == ("approval", [])
