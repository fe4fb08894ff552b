"""Gates that need named people."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import calls, says, until
from people import PAY, PAYMENT, finance, named
from served import decide, problem, serve, start


def paid(outside):
    return [request.json for request in outside.hits("/pay")]


def waiting(project, spec=PAYMENT, *options):
    return project.run("run", project.write("pay", "Flow", spec), "--id", "r", "--no-wait", *options, status=3)


def test_two_members_approve_and_nobody_else_counts(project, outside, any_store):
    server = serve(project, pay=PAYMENT)
    ann, bob, owner = finance(project, server, "ann", "bob", "owner")
    starter = named(project, server, "starter", "admin", "--group", "finance")
    outsider = named(project, server, "outsider", "admin", "--group", "legal")
    run = start(starter, "pay", user="owner")
    server.reaches(run, "waiting")
    for caller, words in (starter, "started"), (owner, "run is for"), (outsider, "not in"), (server, "nobody's name"):
        for decision in "approve", "reject":
            answer = decide(caller, run, decision, by="ann")
            assert problem(answer) == 403 and words in answer.text

    [gate] = decide(ann, run).json["gates"]
    assert [(vote["by"], vote["verified"]) for vote in gate["votes"]] == [("ann", True)]
    assert problem(decide(ann, run)) == 409 and not paid(outside)
    decide(bob, run)
    assert [decided["by"] for decided in server.reaches(run, "completed")["decisions"]] == ["ann", "bob"]
    assert paid(outside) == [{"amount": 90}] and project.run("replay", run)["same"]


def test_an_edit_starts_the_count_again(project, outside):
    server = serve(project, pay=PAYMENT)
    ann, bob = finance(project, server, "ann", "bob")
    run = start(server, "pay")
    seen = server.reaches(run, "waiting")["gates"][0]["digest"]
    decide(ann, run, digest=seen)
    [gate] = decide(bob, run, args={"amount": 40}, digest=seen).json["gates"]
    assert gate["arguments"] == {"amount": 40} and [vote["by"] for vote in gate["votes"]] == ["bob"]
    assert problem(decide(ann, run, digest=seen)) == 409 and not paid(outside)
    decide(ann, run, digest=gate["digest"])
    server.reaches(run, "completed")
    assert paid(outside) == [{"amount": 40}]


def test_one_rejection_closes_the_gate(project, outside):
    waiting(project)
    project.run("approve", "r", "--by", "ann", status=3)
    assert project.run("reject", "r", "--by", "bob", status=1)["error"]["kind"] == "rejected" and not paid(outside)


def test_of_many_who_press_at_once_two_are_told_that_they_count(project, outside, any_store):
    server = serve(project, pay=PAYMENT)
    people = finance(project, server, *"abcd")
    for run in [start(server, "pay") for _ in range(5)]:
        server.reaches(run, "waiting")
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(decide, people * 2, [run] * 8))
        counted = [decided["by"] for decided in server.reaches(run, "completed")["decisions"]]
        told = {name for name, answer in zip("abcdabcd", answers, strict=True) if answer.status == 200}
        assert told == set(counted)
        assert len(counted) == len(set(counted)) == 2
    assert len(paid(outside)) == 5


def test_the_flow_is_told_who_decided(project):
    steps = """
    steps:
      ok: {start: true, approve: Go, approvers: {count: 2}, set: {who: "{{ decisions }}"}}
    """
    waiting(project, steps, "--by", "dee")
    assert "started" in project.run("approve", "r", "--by", "dee", status=2)
    project.run("approve", "r", "--by", "ann", status=3)
    assert "ann" in project.run("approve", "r", "--by", "ann", status=2)
    run = project.run("approve", "r", "--by", "bob")
    assert run["output"] == {"by": ["ann", "bob"]}
    assert run["state"]["who"] == [{"by": "ann", "verified": False}, {"by": "bob", "verified": False}]


def test_a_tools_approvers_hold_in_auto_mode_and_for_its_call_in_doubt(project, outside):
    release = threading.Event()
    outside.api = lambda request: release.wait(60)
    outside.model = lambda messages: says("Paid.") if messages[-1]["role"] == "tool" else calls(pay={"amount": 1})
    tool = PAY.replace("name: pay", "name: pay, approvers: {count: 2}")
    project.run(
        "run",
        project.write("clerk", "Agent", f"role: You pay.\ntools: [{tool}]"),
        "Pay",
        "--id",
        "r",
        "--mode",
        "auto",
        status=3,
    )
    project.run("approve", "r", "--by", "ann", status=3)
    process = project.spawn("approve", "r", "--by", "bob")
    until(lambda: paid(outside))
    process.kill()
    process.wait()
    release.set()
    [gate] = project.run("resume", "r", status=3)["gates"]
    assert (gate["kind"], gate["approvers"]["count"]) == ("in_doubt", 2)
    project.run("approve", "r", "--by", "ann", status=3)
    assert len(paid(outside)) == 1
    assert project.run("approve", "r", "--by", "bob")["output"] == "Paid." and len(paid(outside)) == 2


GUARDED = f"""
tools: [{PAY}]
steps:
  ok: {{start: true, approve: Pay, approvers: {{group: finance, count: 2}}}}
  pay: {{listen: ok, tool: pay, args: {{amount: 90}}}}
"""
RULE = ", approvers: {group: finance, count: 2}"


@pytest.mark.parametrize("spec", [GUARDED, GUARDED.replace(RULE, ""), PAYMENT.replace(RULE, "")])
def test_a_fork_asks_again_before_it_writes_whatever_its_file_says(project, outside, spec):
    waiting(project, GUARDED)
    project.run("approve", "r", "--by", "ann", status=3)
    project.run("approve", "r", "--by", "bob")
    project.write("pay", "Flow", spec.replace("90", "9000"))
    fork = project.run("fork", "r", "--file", "pay.yaml", "--by", "ann", "--mode", "auto", status=3)
    while fork["gates"][0]["approvers"] is None:
        fork = project.run("approve", fork["id"], status=3)
    assert fork["gates"][0]["approvers"] == {"group": "finance", "count": 2}
    assert f"is about to run `{fork['gates'][0]['tool']}`" in fork["gates"][0]["prompt"]
    assert "forked" in project.run("approve", fork["id"], "--by", "ann", status=2)
    project.run("approve", fork["id"], "--by", "bob", status=3)
    assert paid(outside) == [{"amount": 90}]
    project.run("approve", fork["id"], "--by", "cy")
    assert paid(outside) == [{"amount": 90}, {"amount": 9000}]


def test_a_fork_cannot_pass_its_approvers_by_calling_the_write_a_read(project, outside):
    waiting(project)
    project.write("pay", "Flow", PAYMENT.replace(RULE, "").replace("method: POST", "method: POST, effect: read"))
    assert project.run("fork", "r", "--file", "pay.yaml", status=3)["gates"][0]["approvers"] and not paid(outside)


@pytest.mark.parametrize("use", ["on_gate: {tool: pay}\ntools: [@]", "tools: [@, {name: hold, undo: {tool: pay}}]"])
def test_check_refuses_a_call_that_would_pass_its_approvers_by(project, use):
    spec = use.replace("@", PAY.replace("name: pay", f"name: pay{RULE}")) + "\nsteps: {a: {start: true, approve: Go}}"
    assert "nobody is asked" in project.attempt("check", project.write("pay", "Flow", spec)).stdout


@pytest.mark.parametrize("rule", ["", ", approvers: {group: finance}", ", approvers: {count: 2}", ", approvers: user"])
def test_an_upgrade_cannot_ask_less_of_an_open_gate(project, rule):
    before = waiting(project, GUARDED)
    project.write("pay", "Flow", GUARDED.replace(RULE, rule))
    refused = project.attempt("upgrade", "r")
    assert refused.returncode != 0 and "2 of `finance`" in refused.stdout + refused.stderr
    assert project.run("resume", "r", status=3)["gates"] == before["gates"]


def test_an_upgrade_that_asks_more_asks_anew(project):
    waiting(project, GUARDED)
    project.run("approve", "r", "--by", "ann", status=3)
    project.write("pay", "Flow", GUARDED.replace("count: 2", "count: 3"))
    project.run("upgrade", "r")
    [gate] = project.run("resume", "r", status=3)["gates"]
    assert (gate["approvers"]["count"], gate["votes"]) == (3, [])


@pytest.mark.parametrize(
    "step", ["approve: Go, approvers: {count: 0}", "approve: Go, approvers: ann", "value: 1, approvers: {count: 2}"]
)
def test_check_refuses_a_rule_that_cannot_work(project, step):
    done = project.attempt("check", project.write("pay", "Flow", f"steps: {{a: {{start: true, {step}}}}}"))
    assert done.returncode != 0 and "pay.yaml" in done.stdout + done.stderr
