"""A run's context and secrets."""

import pytest
from harness import calls, says
from people import KEY, PAYMENT, stored

SECRET = "sk-customers-own-key"
OPTIONS = ["--context", '{"tenant": "acme/eu", "plan": "gold"}', "--secret", f"key={SECRET}"]
HEADERS = "headers: {authorization: 'Bearer {{ secrets.key }}'}"
CALL = f"{{type: http, name: call, method: POST, endpoint: '${{API}}/{{{{ context.tenant }}}}', {HEADERS}}}"
GATED = f"tools: [{CALL}]\nsteps: {{ok: {{start: true, approve: Go}}, call: {{listen: ok, tool: call}}}}"


@pytest.fixture(autouse=True)
def keyed(project, outside):
    project.env["STEPKEEP_SECRET_KEY"] = KEY
    outside.api = lambda request: {"echo": request.headers["authorization"]}


def keys(outside):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in outside.hits("/acme")]


def test_tools_get_them_and_the_model_only_what_its_prompt_names(project, outside):
    outside.model = lambda messages: says("Done.") if messages[-1]["role"] == "tool" else calls(call={})
    agent = f"role: 'Say {{{{ context.tenant }}}}.'\ncontext_prompt: 'Plan: {{{{ context.plan }}}}'\ntools: [{CALL}]"
    run = project.run("run", project.write("helper", "Agent", agent), "Hello", "--mode", "auto", *OPTIONS)
    assert keys(outside) == [SECRET] and outside.hits("/acme")[0].path == "/acme%2Feu"
    asked = outside.hits("/v1/chat")
    assert asked[0].json["messages"][0]["content"] == "Say {{ context.tenant }}.\n\nPlan: gold"
    assert not any(word in request.text for request in asked for word in (SECRET, "acme"))
    assert SECRET.encode() not in stored(project) and project.run("replay", run["id"])["same"]


def test_a_command_gets_them_in_its_environment(project):
    env = "{KEY: '{{ secrets.key }}', PLAN: '{{ context.plan }}'}"
    step = f"{{start: true, command: [sh, -c, 'echo $PLAN $(printf %s $KEY | wc -c) $KEY'], env: {env}}}"
    output = project.run("run", project.write("say", "Flow", f"steps: {{say: {step}}}"), *OPTIONS)["output"]
    assert output.startswith(f"gold {len(SECRET)} ") and SECRET not in output


def test_they_outlast_the_process_and_a_change_of_key(project, outside, any_store):
    project.run("run", project.write("gated", "Flow", GATED), "--id", "r", *OPTIONS, status=3)
    project.env["STEPKEEP_SECRET_KEY"] = "6b" * 32
    refused = project.attempt("approve", "r")
    assert "STEPKEEP_SECRET_KEY" in refused.stdout + refused.stderr and not outside.requests
    project.env["STEPKEEP_SECRET_KEY"] += f",{KEY}"
    if project.run("resume", "r", status=None)["status"] == "waiting":
        project.run("approve", "r")
    assert keys(outside) == [SECRET]


def test_a_failed_run_keeps_them_and_a_fork_needs_its_own(project, outside):
    answer, outside.api = outside.api, lambda request: (400, "no")
    flow = project.write("call", "Flow", f"tools: [{CALL}]\nsteps: {{call: {{start: true, tool: call}}}}")
    project.run("run", flow, "--id", "r", *OPTIONS, status=1)
    outside.api = answer
    refused = project.attempt("fork", "r")
    assert refused.returncode != 0 and "key" in refused.stdout + refused.stderr
    project.run("fork", "r", "--secret", "key=another-key-entirely")
    project.run("resume", "r", status=3)
    project.run("approve", "r")
    assert keys(outside) == [SECRET, "another-key-entirely", SECRET]


def test_an_undo_still_has_them(project, outside):
    undone = CALL.replace("name: call", "name: first, undo: {tool: call}")
    steps = "steps: {first: {start: true, tool: first}, ok: {listen: first, approve: Go}}"
    project.run(
        "run", project.write("f", "Flow", f"tools: [{CALL}, {undone}]\n{steps}"), "--id", "r", *OPTIONS, status=3
    )
    assert project.run("cancel", "r", status=None)["undone"] and keys(outside) == [SECRET, SECRET]


def test_a_secret_cannot_rewrite_the_flow(project, outside):
    flow = project.write("pay", "Flow", PAYMENT.replace("90", "n"))
    project.run("run", flow, "--id", "r", "--detach", "--secret", "x=n}, approvers: {group: finance, count: 2")
    assert project.run("resume", "r", status=3)["gates"][0]["approvers"]["count"] == 2 and not outside.requests


def test_they_are_refused_without_a_key(project):
    del project.env["STEPKEEP_SECRET_KEY"]
    assert "STEPKEEP_SECRET_KEY" in project.run("run", project.write("gated", "Flow", GATED), *OPTIONS, status=2)


@pytest.mark.parametrize(
    "step", ["value: '{{ secrets.key }}'", "approve: '{{ secrets.key }}'", "command: [echo, '{{ secrets.key }}']"]
)
def test_check_refuses_a_secret_where_it_would_be_recorded(project, step):
    done = project.attempt("check", project.write("leak", "Flow", f"steps: {{a: {{start: true, {step}}}}}"))
    assert done.returncode != 0 and "headers" in done.stdout + done.stderr
