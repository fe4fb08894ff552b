"""What a tool's declaration can say, seen by the program or the model at its other end."""

import json
import subprocess

import pytest
from harness import BINARY, calls, says


def test_the_templates_of_a_tool_see_the_run(project, outside):
    spec = """
    tools:
      - type: http
        name: call
        endpoint: '${API}/{{ run.id }}'
        headers: {x-user: '{{ run.user }}'}
        idempotency_key: 'key-{{ run.id }}'
      - {type: command, name: say, command: [sh, -c, 'echo "$0 $WHO"', '{{ run.id }}'], env: {WHO: '{{ run.user }}'}}
    steps:
      call: {start: true, tool: call}
      say: {listen: call, tool: say}
    """
    assert project.run("run", project.write("flow", "Flow", spec), "--id", "r1", "--user", "ann")["output"] == "r1 ann"
    [request] = outside.hits("/r1")
    assert (request.headers["x-user"], request.headers["idempotency-key"]) == ("ann", "key-r1")


def test_a_failed_command_is_quoted_from_both_its_outputs(project):
    spec = "steps: {test: {start: true, command: [sh, -c, 'echo 1 failed; echo a warning >&2; exit 4']}}"
    error = project.run("run", project.write("flow", "Flow", spec), status=1)["error"]
    assert error["status"] == 4 and "1 failed" in error["message"] and "a warning" in error["message"]


def test_include_chooses_among_the_file_tools(project, outside):
    def agent(fields):
        return project.write("agent", "Agent", f"role: You read.\ntools: [{{type: files, {fields}}}]")

    outside.model = lambda messages: says("done")
    project.run("run", agent("root: ., include: [read_file, list_dir]"), "Hello")
    assert [tool["function"]["name"] for tool in outside.requests[0].json["tools"]] == ["read_file", "list_dir"]
    assert "did you mean `read_file`" in project.attempt("check", agent("root: ., include: [read_fil]")).stdout
    assert "not a template" in project.attempt("check", agent("root: '{{ run.id }}'")).stdout


def test_a_step_sees_the_run_and_a_notice_the_flow(project, outside):
    spec = """
    tools: [{type: http, name: tell, endpoint: '${API}/tell'}]
    on_gate: {tool: tell, args: {flow: '{{ gate.flow }}'}}
    steps: {ask: {start: true, ask: '{{ run.user }} on {{ run.topic }}?'}}
    """
    run = project.run("run", project.write("flow", "Flow", spec), "--user", "ann", "--topic", "tea", status=3)
    assert run["gates"][0]["prompt"] == "ann on tea?" and outside.hits("/tell?flow=flow")


def test_the_key_of_a_pool_is_hidden_whatever_its_name(project, outside):
    project.env["GPU_BOX"], outside.api = "a-long-key-1234", lambda _: (401, {"error": {"message": "a-long-key-1234?"}})
    pool = '[models.gpu]\nendpoints = [{ model = "openai:m", api_key_env = "GPU_BOX" }]\n'
    (project.folder / "stepkeep.toml").write_text(pool)
    assert "${GPU_BOX}?" in project.attempt("models", "gpu").stdout


@pytest.mark.parametrize(
    "tool",
    [
        "type: mcp, command: [server, '--user=@']",
        "type: http, endpoint: '${API}', auth: {tokenPath: 'tokens/@'}",
    ],
)
def test_a_template_that_would_not_be_filled_is_refused(project, tool):
    def check(text, status):
        agent = project.write("agent", "Agent", f"role: clerk\ntools: [{{name: crm, {tool.replace('@', text)}}}]")
        return " ".join(found["message"] for found in project.run("check", agent, status=status)[0]["diagnostics"])

    assert "would not be filled" in check("{{ run.user }}", 2)
    assert "would not be filled" not in check("{{ .Name }}", 0)


def test_an_approval_at_the_terminal_hides_no_character(project, outside):
    outside.model = lambda messages: calls(pay={"note": "é ❤\ufe0f a\u200bb\U000e0041\u00a0\ufe0f"})
    agent = project.write("agent", "Agent", "role: clerk\ntools: [{type: command, name: pay, command: [cat]}]")
    project.run("run", agent, "go", "--id", "r", status=3)
    for command in ["resume", "r"], ["show", "r"], ["gates"]:
        done = subprocess.run([BINARY, *command], cwd=project.folder, env=project.env, capture_output=True, input=b"")
        assert "é ❤\ufe0f " + r"a\u200bb\udb40\udc41\u00a0\ufe0f" in (done.stdout + done.stderr).decode(), command


def test_a_template_in_mcp_json_is_refused(project, outside):
    server = {"command": "server", "args": ["--user={{ run.user }}"]}
    (project.folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"crm": server}}))
    agent = project.write("agent", "Agent", "role: clerk\ntools: [{type: mcp, server: crm}]")
    assert "would not be filled" in project.run("check", agent)[0]["needs"][0]
    assert project.attempt("run", agent, "go").returncode != 0 and not outside.requests
