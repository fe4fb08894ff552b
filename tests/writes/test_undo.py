import subprocess

import pytest
from harness import calls, says, until
from writes import bodies, flow, kill_during, post

UNDO = 'undo: {tool: free, args: {n: "{{ args.n }}"}}'
TOOLS = [post("hold", UNDO), post("free"), post("refuse")]
HOLDS = ["one: {start: true, tool: hold, args: {n: 1}}", "two: {listen: one, tool: hold, args: {n: 2}}"]
GATE = "ok: {listen: two, approve: Go}"


@pytest.fixture(autouse=True)
def bank(outside):
    outside.api = lambda request: (402, {}) if request.path == "/refuse" else {"id": len(outside.requests)}


def freed(outside):
    return [body["n"] for body in bodies(outside, "/free")]


@pytest.mark.parametrize(
    ("steps", "more"),
    [
        (["end: {listen: two, tool: refuse}"], ""),
        (["end: {listen: two, route: {fail: No}}"], ""),
        (["end: {listen: two, value: '{{ 1 // 0 }}'}"], ""),
        (["end: {listen: two, wait: {for: 1h}, timeout: 50ms}"], ""),
        (["end: {listen: two}"], "limits: {visits: 2, on_exceed: fail}"),
        (["end: {listen: two}"], "output: '{{ 1 // 0 }}'"),
        (["never: {listen: {state: 'false'}}", "end: {listen: {all: [two, never]}}"], ""),
    ],
    ids=["call", "fail", "expression", "timeout", "limit", "output", "join"],
)
def test_every_way_to_fail_undoes(project, outside, steps, more):
    run = project.run("run", flow(project, TOOLS, HOLDS + steps, more=more), "--id", "r", "--no-wait", status=None)
    run = until(lambda: (run := project.run("resume", "r", status=None))["status"] == "failed" and run)
    assert freed(outside) == [2, 1] == [call["arguments"]["n"] for call in run["undone"]]
    assert project.run("replay", "r")["same"]


def test_a_halt_and_keep_undo_nothing(project, outside):
    project.run("run", flow(project, TOOLS, [*HOLDS, "end: {listen: two, route: {halt: 1}}"]))
    project.run("run", flow(project, TOOLS, [*HOLDS, GATE]), "--id", "r", status=3)
    assert project.run("cancel", "r", "--keep")["status"] == "cancelled" and not freed(outside)


def test_a_cancel_without_the_variables_leaves_the_undo_to_a_worker(project, outside, any_store):
    project.run("run", flow(project, TOOLS, [*HOLDS, GATE]), "--id", "r", status=3)
    api = project.env.pop("API")
    run = project.run("cancel", "r", status=3)
    assert "two: the undo of `hold`" in run["waiting_for"] and not run["gates"]
    project.env["API"] = api
    project.spawn("worker")
    until(lambda: project.run("show", "r")["status"] == "cancelled")
    assert freed(outside) == [2, 1]


@pytest.mark.parametrize(
    ("decision", "sent", "undone"),
    [(["approve"], [2, 2, 1], 2), (["answer", "--value", "true"], [2, 1], 2), (["reject"], [2, 1], 1)],
)
def test_an_undo_that_fails_asks(project, outside, decision, sent, undone):
    outside.api = lambda request: (409, "locked") if len(outside.requests) == 3 else "ok"
    project.run("run", flow(project, TOOLS, [*HOLDS, GATE]), "--id", "r", status=3)
    [gate] = project.run("cancel", "r", status=3)["gates"]
    assert (gate["kind"], gate["tool"], gate["arguments"]) == ("undo", "hold", {"n": 2}) and "locked" in gate["prompt"]
    run = project.run(decision[0], "r", *decision[1:], status=1)
    assert (run["status"], freed(outside), len(run["undone"])) == ("cancelled", sent, undone)


def test_a_kill_during_an_undo_leaves_it_in_doubt(project, outside, held):
    project.run("run", flow(project, [TOOLS[0], post("free", path="slow")], [*HOLDS, GATE]), "--id", "r", status=3)
    kill_during(project, outside, "/slow", "cancel", "r")
    held.set()
    assert project.run("resume", "r", status=3)["gates"][0]["kind"] == "in_doubt"
    assert project.run("answer", "r", "--value", "1", status=1)["status"] == "cancelled"
    assert bodies(outside, "/slow") == [{"n": 2}, {"n": 1}]


def test_a_call_in_doubt_is_settled_before_anything_is_undone(project, outside, held):
    tools = [*TOOLS, post("slow", UNDO)]
    file = flow(project, tools, [HOLDS[0], "two: {listen: one, tool: slow, args: {n: 2}}"])
    kill_during(project, outside, "/slow", "run", file, "--id", "r")
    assert project.run("cancel", "r", status=3)["gates"][0]["kind"] == "in_doubt" and not freed(outside)
    project.run("answer", "r", "--value", "1", status=1)
    assert freed(outside) == [2, 1]


def test_a_child_that_fails_is_undone_alone_and_starts_again_with_new_keys(project, outside):
    flow(project, TOOLS, ["a: {start: true, tool: hold, args: {n: 9}}", "b: {listen: a, tool: refuse}"], "child")
    step = "two: {listen: one, flow: child.yaml, retry: {attempts: 2, backoff: 1ms}, on_error: continue}"
    project.run("run", flow(project, TOOLS, [HOLDS[0], step]), "--id", "r")
    assert freed(outside) == [9, 9]
    assert len({request.headers["idempotency-key"] for request in outside.hits("/hold")}) == 3
    assert project.run("replay", "r")["same"]


def test_a_models_call_is_undone_with_its_output_and_with_no_approval(project, outside):
    tools = [
        post("hold", 'approval: never, undo: {tool: free, args: {n: "{{ output.id }}"}}'),
        post("free", "approval: always"),
    ]
    outside.model = lambda messages: calls(hold={}) if len(messages) == 2 else calls(free={"n": 0})
    project.run("run", project.write("agent", "Agent", f"role: a\ntools: [{', '.join(tools)}]"), "--id", "r", status=3)
    outside.model = lambda messages: says("Done.")
    project.run("cancel", "r")
    assert freed(outside) == [2]


def test_a_fork_reuses_no_undone_call_and_one_that_it_has_taken_is_asked_about(project, outside):
    project.run("run", flow(project, TOOLS, [*HOLDS, GATE]), "--id", "r", status=3)
    project.run("fork", "r", "--id", "early", status=3)
    [gate] = project.run("cancel", "r", status=3)["gates"]
    assert "`early` has taken" in gate["prompt"] and not freed(outside)
    project.run("approve", "r", status=3)
    project.run("approve", "r", status=1)
    assert project.run("cancel", "early")["undone"] == []
    project.run("fork", "r", "--id", "late", status=3)
    assert [body["n"] for body in bodies(outside, "/hold")] == [1, 2, 1, 2]


def test_a_fork_asks_about_a_write_that_came_after_an_undone_call(project, outside):
    outside.api = lambda _: "ok"
    steps = [
        "before: {start: true, tool: grant, args: {n: 0}}",
        "one: {listen: before, tool: hold, args: {n: 1}}",
        "after: {listen: one, tool: grant, args: {n: 1}}",
        "ok: {listen: after, approve: Go}",
    ]
    project.run("run", flow(project, [*TOOLS, post("grant")], steps), "--id", "r", status=3)
    project.run("reject", "r", status=1)
    [gate] = project.run("fork", "r", "--id", "again", status=3)["gates"]
    assert gate["step"] == "after" and "already wrote" in gate["prompt"]
    project.run("approve", "again", status=3)
    assert project.run("approve", "again")["status"] == "completed"
    assert [body["n"] for body in bodies(outside, "/grant")] == [0, 1, 1]


def test_a_fork_reuses_a_write_that_came_after_the_undo_itself(project, outside):
    child = project.folder / flow(project, TOOLS, [HOLDS[0], "end: {listen: one, tool: refuse}"])
    child.rename(project.folder / "child.yaml")
    steps = ["child: {start: true, flow: child.yaml, on_error: instead}", "instead: {tool: grant}"]
    project.run("run", flow(project, [post("grant")], steps), "--id", "r")
    assert project.run("fork", "r")["status"] == "completed"
    assert (len(outside.hits("/hold")), len(outside.hits("/grant"))) == (2, 1)


def test_a_cancel_over_http(project, outside):
    server = project.serve(flow(project, TOOLS, [*HOLDS, GATE]))
    for run, keep, undone in ("kept", True, 0), ("undone", False, 2):
        server.send("/v1/runs?wait=30", {"flow": "flow", "id": run})
        assert server.send(f"/v1/runs/{run}/cancel", {"keep": keep}).status == 200
        assert len(server.reaches(run, "cancelled")["undone"]) == len(freed(outside)) == undone


def test_rm_says_how_to_end_a_run_whose_undo_waits(project, outside):
    project.run(
        "run",
        flow(project, [post("hold", "undo: {tool: refuse}"), post("refuse")], [*HOLDS, GATE]),
        "--id",
        "r",
        status=3,
    )
    project.run("cancel", "r", status=3)
    assert "cancel r --keep" in project.attempt("rm", "r").stderr
    project.run("cancel", "r", "--keep")
    shown = subprocess.check_output([project.binary, "show", "r"], cwd=project.folder, env=project.env, text=True)
    assert "stopped" in shown and " open" not in shown
