import pytest
from harness import calls, says, until
from writes import bodies, edit, flow, kill_during, post

FIRST = "first: {start: true, tool: pay, args: {n: 1}}"
GATE = "ok: {listen: first, approve: Go}"
LAST = "last: {listen: ok, tool: pay, args: {n: wrong}}"


def waiting(project, *runs, steps=(FIRST, GATE, LAST), tool=None):
    file = flow(project, [tool or post("pay")], steps)
    return [project.run("run", file, "--id", run, "--no-wait", status=3) for run in runs]


def paid(outside):
    return [body["n"] for body in bodies(outside, "/pay")]


def test_a_dry_run_says_what_changes_and_changes_nothing(project):
    waiting(project, "r")
    before = project.events("r")
    edit(project, "flow.yaml", "wrong}}", "right}}\n    extra: {listen: last}\n    early: {listen: first}")
    assert project.run("upgrade", "--dry-run")["changes"]["r"] == [
        "step `last` in flow.yaml has changed",
        "step `extra` is new",
        "step `early` is new, and the run is past it",
    ]
    assert project.events("r") == before


def test_a_run_keeps_its_gate_and_its_timer(project, any_store):
    [before] = waiting(project, "r", steps=[FIRST, GATE, LAST, "rest: {start: true, wait: {for: 1d}}"])
    edit(project, "flow.yaml", "1d", "2d")
    project.run("upgrade", "r")
    after = project.run("resume", "r", "--no-wait", status=3)
    assert (after["gates"], after["waiting_for"]) == (before["gates"], before["waiting_for"])
    assert [event["type"] for event in project.events("r")].count("run_upgraded") == 1
    project.run("upgrade", "r")
    assert [event["type"] for event in project.events("r")].count("run_upgraded") == 1


@pytest.mark.parametrize("is_decided", [False, True])
@pytest.mark.parametrize(("old", "new"), [("n: 1", "n: 2"), ("/pay", "/pay/other")])
def test_an_approval_is_asked_anew_if_its_call_would_change(project, outside, old, new, is_decided):
    waiting(project, "r", steps=[FIRST], tool=post("pay", "approval: always"))
    if is_decided:
        project.run("approve", "r", "--detach")
    edit(project, "flow.yaml", old, new)
    project.run("upgrade", "r")
    assert project.run("resume", "r", status=3)["gates"][0]["id"] == "g2" and not outside.requests
    project.run("approve", "r")
    assert project.run("replay", "r")["same"]


def test_a_write_in_doubt_keeps_its_arguments_and_its_key(project, outside, held):
    kill_during(project, outside, "/slow", "run", flow(project, [post("pay", path="slow")], [FIRST]), "--id", "r")
    held.set()
    edit(project, "flow.yaml", "n: 1", "n: 2")
    assert "keeps its arguments" in project.run("upgrade", "r")["changes"]["r"][-1]
    assert project.run("resume", "r", status=3)["gates"][0]["arguments"] == {"n": 1}
    project.run("approve", "r")
    first, second = outside.requests
    assert (second.json, second.headers["idempotency-key"]) == ({"n": 1}, first.headers["idempotency-key"])


def test_a_failed_run_is_told_how_to_take_the_fix(project, outside):
    outside.api = lambda request: (422, {}) if request.json["n"] == "wrong" else "ok"
    waiting(project, "r")
    assert "upgrade" not in project.attempt("approve", "r").stderr
    edit(project, "flow.yaml", "wrong", "right")
    assert "upgrade r && " in project.attempt("resume", "r").stderr
    project.run("upgrade")
    assert project.run("show", "r")["status"] == "failed"
    project.run("resume", "r")
    assert paid(outside) == [1, "wrong", "wrong", "right"] and project.run("replay", "r")["same"]


def test_a_fix_and_a_new_name_reach_child_runs(project, outside):
    flow(project, [post("pay")], [FIRST, GATE, LAST], "child")
    waiting(project, "r", steps=["each: {start: true, for_each: [1, 2], flow: child.yaml}"])
    edit(project, "child.yaml", "wrong", "right")
    edit(project, "child.yaml", "ok", "sign")
    assert "`each[0]/ok`" in project.run("upgrade", "r", status=1)["refused"][0]["reason"]
    project.run("upgrade", "r", "--rename", "ok=sign")
    project.run("approve", "r", "g1", status=3)
    project.run("approve", "r", "g2")
    assert paid(outside) == [1, 1, "right", "right"] and project.run("replay", "r")["same"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("approve: Go", "approve: '{{ 1 // 0 }}'", "would fail"),
        ("last: {listen: ok", "other: {start: true}\n    last: {listen: {all: [ok, other]}", "for ever"),
        ("steps:", "input: {required: [id]}\n  steps:", "input does not fit"),
        ("listen: ok", "listen: missing", "no step or label `missing`"),
        ("${API}", "${OTHER}", "OTHER is not set"),
    ],
)
def test_a_refusal_changes_nothing(project, outside, old, new, reason):
    waiting(project, "r")
    before = project.events("r")
    edit(project, "flow.yaml", old, new)
    [refused] = project.run("upgrade", "r", status=1)["refused"]
    assert reason in refused["reason"] and project.events("r") == before
    project.run("approve", "r")


def test_a_list_whose_paid_items_would_move_is_refused(project, outside):
    outside.api = lambda request: (402, {}) if request.json["n"] == 2 else "ok"
    step = 'a: {start: true, for_each: [1, 2], concurrency: 1, tool: pay, args: {n: "{{ item }}"}}'
    project.run("run", flow(project, [post("pay")], [step]), "--id", "r", status=1)
    edit(project, "flow.yaml", "[1, 2]", "[3, 1]")
    project.run("upgrade", "r", status=1)
    edit(project, "flow.yaml", "[3, 1]", "[1, 3]")
    project.run("upgrade", "r")
    project.run("resume", "r")
    assert paid(outside) == [1, 2, 3]


def test_new_state_defaults_undos_and_reminders_count_at_once(project, outside):
    waiting(project, "r")
    tools = [post("pay", "undo: {tool: back, args: '{{ args }}'}"), post("back"), post("tell")]
    gate = "ok: {listen: first, approve: Go, remind: [{after: 1ms, tool: tell, args: {n: '{{ state.a + input.b }}'}}]}"
    flow(project, tools, [FIRST, gate, LAST], more="state: {a: 1}\ninput: {properties: {b: {default: 2}}}")
    project.run("upgrade", "r")
    project.run("resume", "r", status=3)
    project.run("cancel", "r")
    assert (bodies(outside, "/tell"), bodies(outside, "/back")) == ([{"n": 3}], [{"n": 1}])


def test_an_agent_goes_on_with_its_new_role_and_repeats_no_call(project, outside):
    outside.model = lambda messages: (
        says(messages[0]["content"]) if messages[-1]["role"] == "tool" else calls(pay={"n": 1})
    )
    project.run("run", project.write("agent", "Agent", f"role: Old.\ntools: [{post('pay')}]"), "--id", "r", status=3)
    edit(project, "agent.yaml", "Old", "New")
    project.run("upgrade", "r")
    assert project.run("approve", "r", "g1")["output"] == "New."
    assert len(outside.hits("/v1")) == 2 and project.run("replay", "r")["same"]


def test_another_file_takes_only_the_runs_of_its_name(project, outside):
    waiting(project, "r")
    project.run("run", flow(project, [], ["ok: {start: true, approve: Go}"], "other"), status=3)
    (project.folder / "new").mkdir()
    (project.folder / "flow.yaml").rename(project.folder / "new/flow.yaml")
    assert "cannot read" in project.run("upgrade", "r", status=1)["refused"][0]["reason"]
    assert project.run("upgrade", "--file", "new/flow.yaml")["upgraded"] == ["r"]
    assert "no run" in project.run("upgrade", "missing", status=1)["refused"][0]["reason"]


def test_a_live_server_upgrades_while_its_runs_are_decided(project, outside, any_store):
    server, runs = project.serve(flow(project, [post("pay")], [FIRST, GATE, LAST])), [f"r{n}" for n in range(20)]
    for run in runs:
        server.send("/v1/runs", {"flow": "flow", "id": run})
    edit(project, "flow.yaml", "wrong", "right")
    assert server.send("/v1/upgrades", {"runs": []}).status == 422
    assert server.send("/v1/upgrades", {"flow": "flow"}).json["upgraded"] == runs
    for run in runs:
        until(lambda run=run: server.send(f"/v1/runs/{run}/gates/g1", {"decision": "approve"}).status == 200)
    for run in runs:
        server.reaches(run, "completed")
    assert sorted(map(str, paid(outside))) == ["1"] * 20 + ["right"] * 20


@pytest.mark.parametrize("new", [("b", "c"), ("b", "a")], ids=["along", "swapped"])
def test_names_that_move_are_given_once_to_each_run(project, outside, new):
    def steps(one, two):
        return [
            f"{one}: {{start: true, approve: One}}",
            f"pay: {{listen: {one}, tool: pay}}",
            f"{two}: {{listen: pay, approve: Two}}",
        ]

    waiting(project, "early", "paid", steps=steps("a", "b"))
    project.run("approve", "paid", status=3)
    waiting(project, "late", steps=steps(*new))
    for _ in range(2):
        project.run("upgrade", "--rename", f"a={new[0]}", "--rename", f"b={new[1]}")
    for run in "early", "late":
        project.run("approve", run, status=3)
    for run in "early", "paid", "late":
        project.run("approve", run)
    assert len(outside.requests) == 3


def test_a_finished_step_that_has_a_new_name_keeps_its_output(project, outside):
    waiting(project, "r", steps=[FIRST, GATE, "last: {listen: ok, value: '{{ steps.first }}'}"])
    edit(project, "flow.yaml", "first", "begin")
    assert "--rename first=begin" in project.run("upgrade", "r", status=1)["refused"][0]["reason"]
    edit(project, "flow.yaml", "tool: pay, args: {n: 1}", "value: 1")
    assert "its output is lost" in str(project.run("upgrade", "r")["changes"])
    project.run("upgrade", "r", "--rename", "first=begin")
    assert project.run("approve", "r")["output"] == "ok"


@pytest.mark.parametrize("options", [[], ["--rename", "last=final"]])
def test_a_new_name_does_not_hide_a_write_from_a_fork(project, options):
    waiting(project, "r")
    project.run("fork", "r", "--id", "fork", status=3)
    project.run("approve", "r")
    edit(project, "flow.yaml", "last", "final")
    assert "forks know" in project.run("upgrade", "fork", *options, status=1)["refused"][0]["reason"]


WITH_UNDO = [post("pay", "once: '{{ args.n }}', undo: {tool: back}"), post("back")]


def test_a_failed_run_that_gains_an_undo_can_still_be_resumed(project, outside):
    outside.api = lambda request: (422, {}) if request.json.get("n") == "wrong" else "ok"
    waiting(project, "r")
    project.run("approve", "r", status=1)
    flow(project, WITH_UNDO, [FIRST, GATE, LAST])
    project.run("upgrade", "r")
    assert len(project.run("resume", "r", status=1)["undone"]) == 1 and paid(outside) == [1, "wrong", "wrong"]


@pytest.mark.parametrize("taker", [["run", "flow.yaml"], ["fork", "r"]])
def test_a_gained_undo_asks_if_its_result_was_taken_and_frees_its_key(project, outside, taker):
    waiting(project, "r", tool=post("pay", "once: '{{ args.n }}'"))
    project.run(*taker, "--id", "taker", status=3)
    flow(project, WITH_UNDO, [FIRST, GATE, LAST])
    project.run("upgrade", "r")
    assert "`taker`" in project.run("cancel", "r", status=3)["gates"][0]["prompt"]
    project.run("approve", "r", status=1)
    project.run("run", "flow.yaml", status=3)
    assert [request.path for request in outside.requests] == ["/pay", "/back", "/pay"]


def test_an_undo_is_mended_unless_it_is_in_doubt(project, outside):
    outside.api = lambda request: (504, {}) if request.path == "/back" else "ok"
    project.run("run", flow(project, WITH_UNDO, [FIRST, GATE]), "--id", "r", status=3)
    project.run("cancel", "r", status=3)
    flow(project, [WITH_UNDO[0], post("back", path="mended")], ["other: {start: true}"])
    assert "no answer yet" in project.run("upgrade", "r", status=1)["refused"][0]["reason"]
    project.run("reject", "r", status=3)
    project.run("upgrade", "r")
    assert len(project.run("approve", "r", status=1)["undone"]) == len(outside.hits("/mended")) == 1
    assert project.run("replay", "r")["same"]


def test_a_call_that_waits_gets_its_new_rate(project, outside):
    project.run("run", flow(project, [post("pay", "rate_limit: 1/h")], [FIRST]))
    project.run("run", "flow.yaml", "--id", "r", "--no-wait", status=3)
    edit(project, "flow.yaml", "1/h", "100/s")
    project.run("upgrade", "r")
    assert project.run("show", "r")["status"] == "queued"
    project.run("resume", "r", "--no-wait")
