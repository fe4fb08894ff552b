"""Runs that start by the clock, after another run, or from a webhook."""

import hmac
import json
import time
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest
from harness import until
from served import ASK, CALL, ECHO, EVENT, SECRET, decide, hooked, logged, problem, runs, serve, start


def ticks(server):
    """When each was due, in seconds, oldest first."""
    return sorted(datetime.fromisoformat(run["id"].split("@")[1][:-5]).timestamp() for run in runs(server))


def deliver(server, name, body, key=None, secret=SECRET):
    data = json.dumps(body).encode()
    headers = {"x-hub-signature-256": "sha256=" + hmac.new(secret.encode(), data, "sha256").hexdigest()}
    return server.send(f"/hooks/{name}", data, headers | ({"x-github-delivery": key} if key else {}))


def test_a_tick_fires_once_on_two_servers(project):
    server, _ = serve(project, tick="triggers: [{every: 1s, input: {n: 1}}]\n" + ECHO), project.serve()
    until(lambda: len(runs(server, "status=completed")) >= 3)
    assert all(later - earlier > 0.99 for earlier, later in pairwise(ticks(server)))
    assert runs(server)[-1]["output"] == {"n": 1}


def test_missed_ticks_collapse_into_one(project):
    server = serve(project, tick="triggers: [{every: 1s}]\n" + ECHO)
    until(lambda: runs(server, "status=completed"))
    server.process.terminate()
    server.process.wait()
    stopped = time.time()
    time.sleep(3.2)
    restarted, server = time.time(), project.serve()
    until(lambda: ticks(server)[-1] > restarted)
    assert len([tick for tick in ticks(server) if stopped < tick < restarted]) <= 1


def test_a_tick_is_skipped_while_the_last_run_is_unfinished(project):
    server = serve(project, tick="triggers: [{every: 1s}]\n" + ASK)
    until(lambda: logged(server.process, "skipped a tick"))
    [run] = runs(server)
    server.reaches(run["id"], "waiting")
    decide(server, run["id"])
    until(lambda: len(runs(server)) == 2)


def test_with_overlap_no_tick_is_skipped(project):
    server = serve(project, tick="triggers: [{every: 1s, overlap: true}]\n" + ASK)
    until(lambda: len(runs(server, "status=waiting")) >= 2)


def test_a_cron_step_may_follow_a_single_number(project):
    """Five minutes of the server's clock take a second."""
    [faketime] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    project.env |= {"LD_PRELOAD": str(faketime), "FAKETIME": "@2030-01-01 09:01:00 x300", "DONT_FAKE_MONOTONIC": "1"}
    server = serve(project, tick="triggers: [{cron: '0/5 * * * *', overlap: true}]\n" + ECHO)
    until(lambda: any(tick % 3600 for tick in ticks(server)))
    assert {tick % 300 for tick in ticks(server)} == {0}


def followed(project, flow, **specs):
    """Returns once the triggers, which begin when a server first sees them, are at work."""
    specs = {name: f"triggers: [{trigger}]\n{ECHO}" for name, trigger in specs.items()}
    server = serve(project, first=flow, zz="triggers: [{every: 1s}]\n" + ASK, **specs)
    until(lambda: runs(server, "flow=zz"))
    return server


def test_after_follows_each_ending_once(project):
    flow = "steps: {a: {start: true, value: '{{ input.n }}'}}"
    server = followed(project, flow, then="{after: first}", mend="{after: first, status: failed}")
    other = project.serve()
    start(server, "first", id="good", input={"n": 1}), start(other, "first", id="bad")
    until(lambda: runs(server, "flow=then") and runs(server, "flow=mend"))
    for process in server.process, other.process:
        process.kill()
        process.wait()
    project.run("run", "first.yaml", "--id", "unseen", "--input", '{"n": 2}')
    server = project.serve()
    until(lambda: len(runs(server, "flow=then&status=completed")) >= 2)
    inputs = [(run["output"]["id"], run["output"]["output"]) for run in runs(server, "flow=then")]
    assert inputs == [("unseen", 2), ("good", 1)]
    [mend] = runs(server, "flow=mend")
    assert server.reaches(mend["id"], "completed")["output"]["id"] == "bad"


def test_after_follows_a_second_failure(project, outside):
    outside.api = lambda request: (400, "no")
    server = followed(project, CALL, alarm="{after: first, status: failed}")
    start(server, "first", id="twice")
    until(lambda: runs(server, "flow=alarm"))
    server.send("/v1/runs/twice/resume", {})
    until(lambda: len(outside.requests) == 2)
    server.reaches("twice", "failed")
    start(server, "first", id="later")
    until(lambda: any(run["output"]["id"] == "later" for run in runs(server, "flow=alarm&status=completed")))
    assert len(runs(server, "flow=alarm")) == 3


def test_ticks_and_after_go_on_when_a_wrong_clock_is_put_right(project):
    right = dict(project.env)
    [faketime] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    project.env |= {"LD_PRELOAD": str(faketime), "FAKETIME": "+1d", "DONT_FAKE_MONOTONIC": "1"}
    server = serve(
        project, tick="triggers: [{every: 1s, overlap: true}]\n" + ECHO, then="triggers: [{after: tick}]\n" + ECHO
    )
    until(lambda: runs(server, "flow=then"))
    project.close()

    project.env = right
    server = project.serve()
    tomorrow = datetime.fromtimestamp(time.time() + 3600, UTC).isoformat()
    until(lambda: any(run["output"]["created_at"] < tomorrow for run in runs(server, "flow=then&status=completed")))


def test_a_webhook_needs_its_own_secret(project):
    server = hooked(project, "webhook: push")
    for refused in (
        deliver(server, "push", {}, secret="wrong"),
        deliver(server, "other", {}),
        server.send("/hooks/push", {}, {}),
        server.send("/hooks/push", {}),
    ):
        assert problem(refused) == 401
    bearer = {"authorization": f"Bearer {SECRET}"}
    assert server.send("/v1/runs", headers=bearer).status == 401
    for broken in b'{"n": ', b"payload=%7B":
        assert problem(server.send("/hooks/push", broken, bearer)) == 400
    assert runs(server) == []
    for answer in deliver(server, "push", {"n": 1}), server.send("/hooks/push", {"n": 1}, bearer):
        assert (answer.status, answer.json["outcome"]) == (201, "started")
        assert server.reaches(answer.json["id"], "completed")["output"] == {"n": 1}


@pytest.mark.parametrize("secret", ["", " "])
def test_a_blank_secret_lets_nobody_in(project, secret):
    server = hooked(project, "webhook: push", secret=secret)
    assert problem(deliver(server, "push", {}, secret=secret)) == 401


def test_a_delivery_starts_one_run_on_two_servers(project):
    servers = hooked(project, "webhook: push"), project.serve()
    answers = [deliver(server, "push", {"try": n}, key).json for key in "ab" for n, server in enumerate(servers)]
    assert [answer["outcome"] for answer in answers] == ["started", "repeated"] * 2
    assert len({answer["id"] for answer in answers}) == len(runs(servers[0])) == 2


def test_a_webhook_filters_names_and_signals(project):
    named = "id: 'alert-{{ input.n }}'"
    server = hooked(
        project, f"webhook: fire, if: input.n > 0, {named}", f"webhook: end, signal: go, {named}", flow=EVENT
    )
    outcomes = [deliver(server, "fire", {"n": n}, key).json["outcome"] for n, key in ((0, "a"), (1, "b"), (1, "c"))]
    assert outcomes == ["skipped", "started", "repeated"]
    assert problem(deliver(server, "fire", {})) == 422
    assert problem(deliver(server, "end", {"n": 2})) == 404
    for _ in range(2):
        assert deliver(server, "end", {"n": 1}, "d").json == {"outcome": "signalled", "id": "alert-1"}
        assert server.reaches("alert-1", "completed")["output"] == {"n": 1}


def test_check_says_that_a_webhook_lacks_its_secret(project):
    file = project.write("hook", "Flow", "triggers: [{webhook: w, secret: '${HOOK}'}]\nsteps: {a: {start: true}}")
    assert "webhook w, which is off: the variable HOOK is not set" in project.run("check", file)[0]["plan"][-1]
