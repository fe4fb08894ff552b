"""What a server or a worker does by itself."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness import until
from served import ASK, CALL, ECHO, READ, decide, hold, logged, problem, runs, serve, start
from tables import Tables


def status(project, run):
    return project.run("show", run)["status"]


def flows(server):
    listed = server.send("/v1/flows").json
    return sorted(flow["name"] for flow in listed["flows"]), [fault["file"] for fault in listed["faults"]]


def test_acknowledged_runs_survive_a_kill(project):
    server, acknowledged = serve(project, echo=ECHO), []

    def flood():
        with suppress(OSError, http.client.HTTPException):
            while True:
                acknowledged.append(start(server, "echo"))

    with ThreadPoolExecutor(4) as pool:
        floods = [pool.submit(flood) for _ in range(4)]
        try:
            until(lambda: len(acknowledged) >= 40)
        finally:
            server.process.kill()
    assert not any(flood.exception() for flood in floods)
    server = project.serve()
    for run in acknowledged:
        server.reaches(run, "completed")


def test_after_a_kill_a_read_is_repeated_and_a_write_is_in_doubt(project, outside):
    server, release = serve(project, read=READ, write=CALL), hold(outside)
    start(server, "read", id="read"), start(server, "write", id="write")
    until(lambda: len(outside.requests) == 2)
    server.process.kill()
    server = project.serve()
    release.set()
    server.reaches("read", "completed")
    assert server.reaches("write", "waiting")["gates"][0]["kind"] == "in_doubt"
    assert sorted(hit.json["run"] for hit in outside.requests) == ["read", "read", "write"]


def test_the_command_line_queues_and_decides(project):
    server = serve(project, ask=ASK)
    project.run("run", "ask.yaml", "--id", "r", "--detach")
    server.reaches("r", "waiting")
    process = project.spawn("approve", "r", "--detach")
    assert process.wait(60) in (0, 3)
    assert server.reaches("r", "completed")["output"] == {"approved": True}


def test_timers_and_deadlines_fire_across_a_restart(project):
    server = serve(
        project, nap="steps: {nap: {start: true, wait: {for: 1s}}}", ask=ASK.replace("}}", ", timeout: 1s}}")
    )
    nap, ask = start(server, "nap"), start(server, "ask")
    server.process.kill()
    server = project.serve()
    server.reaches(nap, "completed")
    assert server.reaches(ask, "failed")["error"]["kind"] == "timeout"
    assert problem(decide(server, ask)) == 409


def test_files_are_reloaded_and_a_broken_one_keeps_its_last_version(project):
    server = serve(project, ask=ASK + "\noutput: old", gone=ECHO)
    before = server.reaches(start(server, "ask"), "waiting")["id"]
    project.write("ask", "Flow", "steps: {a: {start: true, value: new}}")
    (project.folder / "gone.yaml").unlink()
    project.write("added", "Flow", ECHO)
    until(lambda: flows(server) == (["added", "ask"], []))
    project.write("ask", "Flow", "steps: {a: {start: true, listen: nobody}}")
    until(lambda: flows(server) == (["added", "ask"], ["./ask.yaml"]))
    assert len(logged(server.process, "broken")) == 1
    assert server.reaches(start(server, "ask"), "completed")["output"] == "new"
    decide(server, before)
    assert server.reaches(before, "completed")["output"] == "old"
    project.write("ask", "Flow", ECHO)
    until(lambda: flows(server) == (["added", "ask"], []))


def test_an_included_file_is_reloaded(project):
    project.write("child", "Flow", "steps: {a: {start: true, value: old}}")
    server = project.serve(project.write("parent", "Flow", "steps: {a: {start: true, flow: child.yaml}}"))
    project.write("child", "Flow", "steps: {a: {start: true, value: newer}}")
    until(lambda: len(logged(server.process, "serving")) == 2)
    assert server.reaches(start(server, "parent"), "completed")["output"] == "newer"


def test_concurrency_is_bounded_and_waiting_runs_do_not_count(project, outside):
    nap = "steps: {nap: {start: true, wait: {for: 1h}}}"
    server, release = serve(project, "--concurrency", "2", read=READ, ask=ASK, nap=nap), hold(outside)
    for flow in ["ask", "nap"] * 2:
        server.reaches(start(server, flow), "waiting")
    made = [start(server, "read") for _ in range(5)]
    until(lambda: len(outside.requests) == 2)
    time.sleep(0.3)
    assert (len(outside.requests), len(runs(server, "status=queued"))) == (2, 3)
    assert [sorted(worker["runs"]) for worker in server.send("/v1/workers").json["workers"]] == [sorted(made[:2])]
    release.set()
    for run in made:
        server.reaches(run, "completed")


def test_sigterm_lets_a_write_answer_and_starts_nothing_new(project, outside):
    flow = CALL.replace("}}}\n", "}}, again: {listen: call, tool: call}}")
    server, release = serve(project, twice=flow), hold(outside)
    run = start(server, "twice")
    until(lambda: outside.requests)
    server.process.terminate()
    until(lambda: logged(server.process, "stopping"))
    release.set()
    assert server.process.wait(60) == 0
    assert (status(project, run), len(outside.requests)) == ("queued", 1)
    project.serve().reaches(run, "completed")
    assert len(outside.requests) == 2


def test_a_worker_leaves_a_run_that_it_lacks_a_variable_for(project):
    project.run("run", project.write("read", "Flow", READ), "--id", "needy", "--detach")
    project.run("run", project.write("echo", "Flow", ECHO), "--id", "plain", "--detach")
    api = project.env.pop("API")
    for _ in range(3):
        worker = project.spawn("worker")
        assert "API" in until(lambda worker=worker: logged(worker, "leaving a run"))[0]["error"]
        until(lambda: (status(project, "plain"), status(project, "needy")) == ("completed", "queued"))
    project.env["API"] = api
    project.spawn("worker")
    until(lambda: status(project, "needy") == "completed")


def test_a_run_that_kills_its_worker_fails_and_its_neighbour_survives(project, outside):
    """The neighbour is in its call at the first two deaths."""
    killer = "until [ -e go ]; do kill -0 $PPID || exit; sleep 0.02; done; rm go; kill -9 $PPID"
    project.write("killer", "Flow", f"steps: {{a: {{start: true, idempotent: true, command: [sh, -c, '{killer}']}}}}")
    project.write("slow", "Flow", READ)
    for name in "killer", "slow":
        project.run("run", f"{name}.yaml", "--id", name, "--detach")
    release = threading.Event()
    outside.api = lambda request: len(outside.requests) > 2 or release.wait(60)
    for death in 1, 2, 3:
        worker = project.spawn("worker")
        until(lambda death=death: death == 3 or len(outside.requests) == death)
        (project.folder / "go").touch()
        assert worker.wait(60) == -9
    worker = project.spawn("worker")
    until(lambda: (status(project, "killer"), status(project, "slow")) == ("failed", "completed"))
    assert worker.poll() is None
    release.set()


def damage(project, run):
    Tables(project).damage(run, "entry", lambda entry: b"{")


def test_a_damaged_journal_stops_only_its_run(project):
    for run in "bad", "good":
        project.run("run", project.write("ask", "Flow", ASK), "--id", run, "--detach")
    damage(project, "bad")
    server = project.serve()
    server.reaches("good", "waiting")
    assert [line["run"] for line in until(lambda: logged(server.process, "aside"))] == ["bad"]
    assert problem(server.send("/v1/runs/bad")) == 500
    assert [run["id"] for run in runs(server)] == ["good"]
    assert len(server.send("/v1/summaries").json["runs"]) == 2
    decide(server, "good")
    server.reaches("good", "completed")


def test_the_stream_of_a_damaged_journal_is_an_error(project):
    project.run("run", project.write("ask", "Flow", ASK), "--id", "bad", "--detach")
    damage(project, "bad")
    assert project.serve().send("/v1/runs/bad/events").status == 500


def test_runs_that_keep_waking_do_not_starve_a_new_or_an_approved_one(project, outside):
    outside.api = lambda request: time.sleep(0.2) or "ok"
    poll = READ.replace("}}}\n", "}}, nap: {listen: call, wait: {for: 250ms}, route: [{goto: call}]}}\n")
    server = serve(project, "--concurrency", "1", poll=poll, ask=ASK)
    for _ in range(4):
        start(server, "poll")
    until(lambda: len(outside.requests) > 8)
    server.reaches(start(server, "ask", id="r"), "waiting")
    decide(server, "r")
    server.reaches("r", "completed")


def test_runs_behind_a_topic_count_as_queued(project):
    server = serve(project, "--max-queued", "3", "--concurrency", "0", echo=ECHO)
    for _ in range(3):
        start(server, "echo", topic="t")
    # The server counts again after this long, and the runs must then still be found.
    time.sleep(1.1)
    assert problem(server.send("/v1/runs", {"flow": "echo", "topic": "t"})) == 429


def test_a_read_only_server_runs_no_write_whoever_approves_it(project, outside):
    write = project.write("write", "Flow", CALL.replace("method: POST", "method: POST, approval: always"))
    project.run("run", write, "--id", "r", status=3)
    server = serve(project, "--mode", "read-only")
    assert problem(decide(server, "r")) == problem(server.send("/v1/runs/r/signals/go", {})) == 403
    project.run("approve", "r", "--detach")
    until(lambda: logged(server.process, "leaving a run"))
    # Its own runs of that flow are still driven.
    assert server.reaches(start(server, "write"), "failed")["error"]["kind"] == "denied"
    assert (status(project, "r"), outside.requests) == ("queued", [])


def test_a_run_that_is_set_aside_has_failed_and_can_be_resumed_cancelled_or_removed(project):
    ids, tables = ["resumed", "cancelled", "removed"], Tables(project)
    for run in ids:
        project.run("run", project.write("ask", "Flow", ASK), "--id", run, status=3)
        project.run("approve", run, "--detach")
    with tables.connect("rw") as store:
        store.execute("CREATE TRIGGER picky BEFORE INSERT ON journal BEGIN SELECT raise(ABORT, 'no'); END")
        server = project.serve()
        assert all("set aside" in server.reaches(run, "failed")["error"]["message"] for run in ids)
        store.execute("DROP TRIGGER picky")
    assert server.send("/v1/runs/resumed/resume", {}).status == 200
    assert server.reaches("resumed", "completed")["output"] == {"approved": True}
    assert server.send("/v1/runs/cancelled/cancel", {}).json["status"] == "cancelled"
    assert tables.read("SELECT count(*) FROM inbox") == [(1,)]
    project.run("rm", "removed")
    assert tables.read("SELECT count(*) FROM inbox") == [(0,)]
