"""What a server keeps of a long run or conversation never hides what another process has done to it."""

import json
import sqlite3
from contextlib import closing

import pytest
from harness import until
from served import follow

LONG = """
state: {n: 0}
steps:
  count: {start: true, add: {n: 1}, route: [{if: state.n % 200 != 0, goto: count}, {goto: ask}]}
  ask: {ask: "{{ input.name }} at {{ state.n }}?", route: [{if: output, goto: count}]}
output: "{{ input.name }} {{ state.n }}"
"""


def prompt(server):
    return server.reaches("r", "waiting")["gates"][0]["prompt"]


@pytest.mark.usefixtures("any_store")
def test_a_long_run_is_shown_as_another_process_has_left_it(project):
    flow = project.write("flow", "Flow", LONG)
    project.run("run", flow, "--id", "r", "--input", '{"name": "first"}', status=3)
    server = project.serve(".", "--concurrency", "0")
    assert prompt(server) == "first at 200?"
    project.run("answer", "r", "--value", "true", status=3)
    assert prompt(server) == "first at 400?"

    project.run("cancel", "r")
    project.run("rm", "r")
    project.run("run", flow, "--id", "r", "--input", '{"name": "second"}', status=3)
    for _ in range(2):
        project.run("answer", "r", "--value", "true", status=3)
    assert prompt(server) == "second at 600?"
    project.run("answer", "r", "--value", "false")
    assert server.reaches("r", "completed")["output"] == "second 600"


@pytest.mark.usefixtures("any_store")
def test_a_turn_reads_what_another_process_has_added_and_nothing_that_it_has_deleted(project, outside):
    agent, server = project.write("agent", "Agent", "role: You talk."), project.serve()

    def sent_with(text):
        body = {"model": "agent", "topic": "t", "messages": [{"role": "user", "content": text}]}
        assert server.send("/v1/chat/completions", body).status == 200
        return [message["content"] for message in outside.requests[-1].json["messages"] if message["role"] == "user"]

    sent_with("a")
    assert sent_with("b") == ["a", "b"]
    project.run("run", agent, "c", "--topic", "t")
    assert sent_with("d") == ["a", "b", "c", "d"]

    # The new lines take the numbers of the old ones.
    project.run("conversations", "delete", "--user", "user", "--topic", "t")
    for text in "wxyz":
        project.run("run", agent, text, "--topic", "t")
    assert sent_with("e") == ["w", "x", "y", "z", "e"]


def claims(project):
    with closing(sqlite3.connect(project.folder / ".stepkeep/store.db")) as store:
        return store.execute("SELECT claims FROM runs").fetchone()[0]


def waiting_items(project, size):
    project.write("flow", "Flow", "steps: {a: {start: true, for_each: '{{ input.items }}', wait: {for: 5ms}}}")
    server = project.serve()
    server.send("/v1/runs", {"flow": "flow", "id": "r", "input": {"items": list(range(size))}})
    return server


def test_a_long_for_each_is_not_taken_up_again_for_each_timer(project):
    assert len(waiting_items(project, 1600).reaches("r", "completed")["output"]) == 1600
    assert claims(project) < 1600 / 16 * 0.8


def test_a_step_that_keeps_waiting_leaves_room_for_other_runs(project):
    step = "{start: true, for_each: '{{ range(9000) | list }}', concurrency: 1, wait: {for: 20ms}}"
    project.write("long", "Flow", f"steps: {{a: {step}}}")
    project.write("short", "Flow", "steps: {a: {start: true}}")
    server = project.serve(".", "--concurrency", "1")
    server.send("/v1/runs", {"flow": "long", "id": "long"})
    until(lambda: len(project.events("long")) > 300)
    server.send("/v1/runs", {"flow": "short", "id": "short"})
    server.reaches("short", "completed")


def test_a_run_that_stays_for_its_timers_can_be_cancelled(project):
    server = waiting_items(project, 100_000)
    until(lambda: len(project.events("r")) > 1000)
    assert server.send("/v1/runs/r/cancel", {}).json["status"] == "cancelled"


@pytest.mark.usefixtures("any_store")
def test_each_follower_hears_what_another_process_does_to_its_run(project):
    flow = project.write("flow", "Flow", "steps: {a: {start: true, ask: Well?}}")
    for run in "ab":
        project.run("run", flow, "--id", run, status=3)
    server = project.serve(".", "--concurrency", "0")
    for run, events in {run: follow(server, run) for run in "ab"}.items():
        project.run("answer", run, "--value", json.dumps(run))
        last = list(events)[-1]
        assert (last["event"], last["data"]["output"]) == ("run_completed", run)
