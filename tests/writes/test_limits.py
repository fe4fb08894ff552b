"""Limits on calls and on runs, reminders and retention."""

import threading
import time

from harness import until
from writes import bodies, flow, kill_during, post


def test_calls_at_a_time_are_bounded_across_processes(project, outside, any_store):
    under_way, counts, lock = set(), [], threading.Lock()

    def answer(request):
        with lock:
            under_way.add(id(request))
            counts.append(len(under_way))
        time.sleep(0.2)
        under_way.remove(id(request))
        return "ok"

    outside.api = answer
    file = flow(project, [post("pay", "max_concurrency: 2")], ["a: {start: true, for_each: [1, 2, 3, 4], tool: pay}"])
    project.run("workers")
    assert [process.wait(60) for process in [project.spawn("run", file) for _ in range(3)]] == [0] * 3
    assert (len(counts), max(counts)) == (12, 2)


def test_a_dead_process_gives_its_slot_up(project, outside, held):
    file = flow(project, [post("pay", "max_concurrency: 1, timeout: 1h", "slow")], ["a: {start: true, tool: pay}"])
    kill_during(project, outside, "/slow", "run", file)
    held.set()
    assert project.run("run", file)["status"] == "completed"


def test_a_long_wait_for_a_rate_holds_no_process_and_says_so(project, outside, any_store):
    file = flow(project, [post("pay", "rate_limit: 1/h")], ["a: {start: true, tool: pay}"])
    project.run("run", file)
    run = project.run("run", file, "--id", "r", "--no-wait", status=3)
    assert run["status"] == "waiting" and "the `rate_limit` of `pay`" in run["waiting_for"][0]
    assert project.run("cancel", "r")["in_doubt"] == [] and len(outside.requests) == 1


def test_runs_of_one_key_go_on_two_at_a_time_in_order(project, any_store):
    more = 'concurrency: {key: "{{ input.message }}", limit: 2}'
    file = flow(project, [], ["a: {start: true, approve: Go}"], more=more)
    for run in "abcd":
        last = project.run("run", file, "ann", "--id", run, status=3)
    assert "`concurrency` key `ann`" in last["waiting_for"][0]
    project.run("cancel", "b")
    assert [gate["run"] for gate in project.run("gates")] == ["a", "c"]
    assert "is empty" in project.run("run", file, " ", status=2)
    assert "topic" in project.run("run", file, "ann", "--topic", "t", status=2)


def test_a_tool_and_a_step_remind_of_any_gate_once(project, outside):
    remind = 'remind: [{after: 1ms, tool: tell, args: {who: %s, kind: "{{ gate.kind }}"}}, {after: 1d, tool: tell}]'
    outside.api = lambda request: (504, {}) if request.path == "/pay" else "ok"
    tools = [post("pay", f"approval: always, {remind % 'tool'}"), post("tell")]
    project.run(
        "run", flow(project, tools, [f"a: {{start: true, tool: pay, {remind % 'step'}}}"]), "--id", "r", status=3
    )
    for command in "resume", "resume", "approve", "resume", "resume":
        project.run(command, "r", status=3)
    told = sorted((body["kind"], body["who"]) for body in bodies(outside, "/tell"))
    assert told == [("approval", "step"), ("approval", "tool"), ("in_doubt", "step"), ("in_doubt", "tool")]


def test_a_server_prunes_ended_runs_and_spares_one_in_doubt(project, outside, any_store):
    outside.api = lambda _: (504, {})
    file = flow(project, [post("pay")], ["a: {start: true, approve: Go}", "b: {listen: a, tool: pay}"])
    for run in "ended", "doubtful", "waiting":
        project.run("run", file, "--id", run, status=3)
    project.run("approve", "doubtful", status=3)
    for run in "doubtful", "ended":
        project.run("cancel", run)
    (project.folder / "stepkeep.toml").write_text('retention = "1s"')
    project.serve(file)
    until(lambda: len(project.run("runs")) < 3)
    assert [run["id"] for run in project.run("runs")] == ["doubtful", "waiting"]
