import json

import pytest
from harness import calls, says, until
from writes import bodies, flow, kill_during, post

ONCE = 'once: "{{ args.invoice }}"'
PAY = 'a: {start: true, tool: pay, args: "{{ input }}"}'
BILL = ["--input", '{"invoice": "A"}']


def test_of_racing_processes_one_pays(project, outside, any_store):
    file = flow(project, [post("pay", ONCE)], [PAY])
    project.run("workers")
    assert [process.wait(60) for process in [project.spawn("run", file, *BILL) for _ in range(6)]] == [0] * 6
    assert len(outside.requests) == 1 and {run["output"] for run in project.run("runs")} == {"ok"}
    project.run("prune", "--older-than", "0s")
    assert project.run("run", file, *BILL)["output"] == "ok" and len(outside.requests) == 1


def test_runs_that_take_two_keys_in_opposite_orders_both_end(project, outside):
    step = 'a: {start: true, for_each: "{{ input.all }}", tool: pay, args: {invoice: "{{ item }}"}}'
    file = flow(project, [post("pay", ONCE)], [step])
    racers = [project.spawn("run", file, "--input", json.dumps({"all": [*keys]})) for keys in ("ABCD", "DCBA")]
    assert [process.wait(60) for process in racers] == [0, 0]
    assert sorted(body["invoice"] for body in bodies(outside, "/pay")) == [*"ABCD"]


@pytest.mark.parametrize("invoice", ['""', '" "', "null"])
def test_an_empty_key_sends_nothing(project, outside, invoice):
    run = project.run(
        "run", flow(project, [post("pay", ONCE)], [PAY]), "--input", f'{{"invoice": {invoice}}}', status=1
    )
    assert "`once` key of `pay` is empty" in run["error"]["message"] and not outside.requests


def test_a_key_in_doubt_holds_the_next_caller_until_it_is_settled(project, outside, any_store):
    outside.api, file = lambda _: (500, {}), flow(project, [post("pay", ONCE)], [PAY])
    assert project.run("run", file, *BILL, "--id", "first", status=3)["gates"][0]["kind"] == "in_doubt"
    second = project.run("run", file, *BILL, "--id", "second", status=3)
    assert "run `first`" in second["waiting_for"][0] and not second["gates"]
    project.run("answer", "first", "--text", "paid")
    assert project.run("resume", "second")["output"] == "paid" and len(outside.requests) == 1


def test_the_next_caller_gets_the_gate_of_a_run_that_has_ended(project, outside, held):
    file = flow(project, [post("pay", ONCE, "slow")], [PAY])
    kill_during(project, outside, "/slow", "run", file, *BILL, "--id", "first")
    project.run("cancel", "first")
    project.run("rm", "first")
    assert project.run("run", file, *BILL, "--id", "second", status=3)["gates"][0]["kind"] == "in_doubt"
    project.run("answer", "second", "--text", "paid")
    assert project.run("run", file, *BILL)["output"] == "paid" and len(outside.requests) == 1


def test_another_user_does_not_see_the_result(project, outside):
    outside.api, file = lambda _: "receipt-of-ann", flow(project, [post("pay", ONCE)], [PAY])
    project.run("run", file, *BILL, "--user", "ann")
    run = project.run("run", file, *BILL, "--user", "bob", "--id", "r", status=1)
    assert "another user" in run["error"]["message"] and "receipt-of-ann" not in str(project.events("r"))


def test_an_undo_frees_the_key(project, outside):
    file = flow(
        project, [post("pay", f"{ONCE}, undo: {{tool: refund}}"), post("refund")], [PAY, "b: {listen: a, approve: Go}"]
    )
    for run in "ab":
        project.run("run", file, *BILL, "--id", run, status=3)
        project.run("cancel", run)
    assert [request.path for request in outside.requests] == ["/pay", "/refund"] * 2


def test_a_step_gets_the_result_of_a_models_call_and_nobody_is_asked_twice(project, outside):
    outside.api = lambda _: {"id": 7}
    outside.model = lambda messages: says("Done.") if messages[-1]["role"] == "tool" else calls(pay={"invoice": "A"})
    agent = project.write("agent", "Agent", f"role: a\ntools: [{post('pay', ONCE)}]")
    project.run("run", agent, "--id", "r", status=3)
    project.run("approve", "r")
    project.run("run", agent)
    assert project.run("run", flow(project, [post("pay", ONCE)], [PAY]), *BILL)["output"] == {"id": 7}
    assert len(outside.hits("/pay")) == 1


def test_a_command_stays_while_a_live_process_makes_the_first_call(project, outside, held):
    file = flow(project, [post("pay", ONCE, "slow")], [PAY])
    project.spawn("run", file, *BILL)
    until(lambda: outside.requests)
    second = project.spawn("run", file, *BILL, "--id", "second")
    until(lambda: "`once` key" in project.attempt("show", "second").stdout)
    held.set()
    assert second.wait(60) == 0 and len(outside.requests) == 1


UNDOABLE = post("pay", f"{ONCE}, undo: {{tool: refund}}")


def test_a_call_that_is_kept_after_its_undo_has_failed_keeps_its_key(project, outside):
    outside.api = lambda request: (409, {}) if request.path == "/refund" else "paid"
    project.run(
        "run",
        flow(project, [UNDOABLE, post("refund")], [PAY, "b: {listen: a, approve: Go}"]),
        *BILL,
        "--id",
        "r",
        status=3,
    )
    project.run("cancel", "r", status=3)
    assert "was not undone" in project.run("cancel", "r", "--keep")["warnings"][0]
    assert project.run("run", "flow.yaml", *BILL, status=3)["gates"][0]["kind"] == "approval"
    assert len(outside.hits("/pay")) == 1


@pytest.mark.parametrize("asks", [True, False])
def test_a_childs_result_that_its_parent_has_taken_is_undone_only_with_it(project, outside, asks):
    tools = [UNDOABLE, post("refund")]
    flow(project, tools, [PAY, "b: {listen: a, approve: Go}"], "child")
    steps = [
        "c: {start: true, flow: child.yaml, input: '{{ input }}', on_error: continue}",
        "go: {start: true, wait: {event: go}}",
    ]
    project.run(
        "run", flow(project, tools, [*steps, PAY.replace("start: true", "listen: go")]), *BILL, "--id", "r", status=3
    )
    project.run("signal", "r", "go", status=3)
    run = project.run("reject" if asks else "cancel", "r", status=None)
    assert ([gate["kind"] for gate in run["gates"]], len(outside.hits("/refund"))) == (
        (["undo"], 0) if asks else ([], 1)
    )


def test_an_undo_that_its_own_key_answers_is_a_warning(project):
    tools = [post("pay", "undo: {tool: refund, args: '{{ args }}'}"), post("refund", ONCE)]
    file = flow(project, tools, [PAY, "b: {listen: a, route: {fail: No}}"])
    first, second = (project.run("run", file, *BILL, status=1)["warnings"] for _ in range(2))
    assert not first and "`refund` was not sent" in second[0]
