"""Another program holds a write transaction on the store."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import until
from served import problem

CLEAR = "another program keeps"


def new_run(work):
    run = f"r{len(work.flows)}"
    work.flows[run] = "pay"
    return work.start(run)


def busy(project, outside, work):
    """A command and a server, each in the middle of a run."""
    release = threading.Event()
    outside.api = lambda request: (request.path != "/pay" or release.wait(120)) and work.api(request)
    command = project.spawn(*new_run(work).command)
    until(lambda: len(outside.hits("/pay")) == 2)
    server = project.serve()
    assert work.send(server, new_run(work)).status == 201
    until(lambda: len(outside.hits("/pay")) == 4)
    return command, server, release


def test_a_short_lock_is_waited_out_and_stops_no_reader(project, outside, work):
    command, server, release = busy(project, outside, work)
    with ThreadPoolExecutor(1) as pool, work.tables.locked():
        release.set()
        late, request = project.spawn(*new_run(work).command), pool.submit(work.send, server, new_run(work))
        assert [run["status"] for run in project.run("runs")] == ["running"] * 2
        assert project.run("gates") == []
        time.sleep(1)
        assert (command.poll(), late.poll(), request.done()) == (None, None, False)
        assert len(outside.requests) == 6, "a call was sent that could not be recorded"
    assert (command.wait(60), late.wait(60), request.result().status) == (0, 0, 201)
    until(lambda: not work.unfinished())
    work.check()
    assert [line for line in server.process.log() if line["level"] != "info"] == []


def test_a_long_lock_is_a_clear_error_and_all_goes_on_after_it(project, outside, work):
    """All its cases wait for the same 30 s. The request has a server of its own, or it would queue behind a run's."""
    command, server, release = busy(project, outside, work)
    front = project.serve(".", "--concurrency", "0")
    with work.tables.locked():
        release.set()
        late, answer = project.spawn(*new_run(work).command), work.send(front, new_run(work))
        assert problem(answer) == 503 and CLEAR in answer.json["detail"]
        assert late.wait(120) == 2 and CLEAR in late.said()
        until(lambda: any(CLEAR in line.get("error", "") for line in server.process.log()), 120)
        assert command.wait(120) == 1 and CLEAR in command.said() and "resume r0" in command.said()
        assert len(outside.requests) == 6, "a call was sent that could not be recorded"
    assert set(work.tables.statuses()) == {"r0", "r1"}
    work.finish(server)
    work.check()
