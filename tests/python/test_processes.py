"""Real Python processes that are killed, interrupted, forked or simply end."""

import random
import signal
import time
from collections import Counter

import pytest
from apps import sent
from harness import until

WORK = """
    from concurrent.futures import ThreadPoolExecutor
    import random as chance

    async def item(name):
        await asyncio.sleep(chance.random() / 50)
        return await send(await Agent("echo", "r").run(name))

    @flow
    def child(name: str) -> list[str]:
        with ThreadPoolExecutor() as pool:
            return [*pool.map(send, [f"{name}.1", f"{name}.2"])]

    class Work(Flow):
        @start()
        async def gathered(self):
            async with asyncio.Semaphore(1):
                return await asyncio.wait_for(asyncio.gather(*map(item, "abc")), 600)

        @start()
        def plain(self):
            sync.sleep(0.05)
            return child("d")

        @listen(and_(gathered, plain))
        async def last(self, first, second):
            try:
                return [*first, *second]
            finally:
                await send("e")

    if __name__ == "__main__":
        import sys
        with sync.Runtime() as runtime:
            runtime.start(Work, id=sys.argv[1]).wait()
"""
PARTS = ["re: a", "re: b", "re: c", "d.1", "d.2"]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_no_write_is_repeated_or_lost_however_often_the_process_is_killed(app, outside, request, store):
    database = request.getfixturevalue("db") if store == "postgres" else None
    chance, kills = random.Random(store), 0
    outside.api = lambda request: time.sleep(chance.random() / 30) or "ok"
    app.write(WORK)
    for run in ["r1"] if database else ["r1", "r2", "r3"]:
        outside.requests.clear()
        while (report := killed_at_random(app, outside, run, chance, database))["status"] != "completed":
            if report["error"]:
                # On a busy machine, three kills in a row can each come before an answer is recorded.
                assert report["error"]["kind"] == "crash"
                report = app.run("resume", run, status=None)
            kills += 1
            for gate in report["gates"]:
                settle(app, outside, gate)
        assert report["output"] == PARTS and Counter(sent(outside)) == Counter([*PARTS, "e"])
        assert app.run("replay", run)["same"]
    assert kills >= 1


def killed_at_random(app, outside, run, chance, database):
    before = len(outside.requests)
    process = app.python("app.py", run)
    # Not before it has come further, since a run that keeps dying in one place is taken to be the cause.
    until(lambda: len(outside.requests) > before or process.poll() is not None)
    time.sleep(chance.random() / 20)
    process.kill()
    assert process.communicate()[1] == ""
    # On PostgreSQL a dead process is known by its lease, so that is cut short.
    while database and app.run("workers"):
        database.sql(
            "UPDATE stepkeep.owners SET expires = '2000-01-01'; UPDATE stepkeep.uptime SET since = '2000-01-01'"
        )
    return app.run("show", run)


def settle(app, outside, gate):
    """Decides a call in doubt as a person would who can look at the receiver."""
    assert gate["kind"] == "in_doubt"
    what = gate["arguments"]["what"]
    decision = ["answer", "--text", what] if what in sent(outside) else ["approve"]
    app.attempt(*decision, gate["run"], gate["id"], "--detach")


STUCK = """
    @tool(effect="read")
    {kind} stuck():
        {wait}

    @flow
    {kind} waiting():
        try:
            print("waiting", file=__import__("sys").__stdout__, flush=True)
            {call}
        finally:
            print("cleaned up", file=__import__("sys").__stdout__, flush=True)

    if __name__ == "__main__":
        {start}
"""


@pytest.mark.parametrize(
    ("kind", "wait", "call", "start"),
    [
        ("def", "time.sleep(600)", "stuck()", "waiting.kickoff(id='r')"),
        ("async def", "await asyncio.sleep(600)", "await stuck()", "asyncio.run(waiting.run(id='r'))"),
        ("async def", "pass", "await asyncio.sleep(600)", "sync.Runtime().start(waiting, id='r').output()"),
    ],
)
def test_ctrl_c_hands_the_run_back_and_ends_the_process(app, kind, wait, call, start):
    process = app.python(app.write(STUCK.format(kind=kind, wait=wait, call=call, start=start)))
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert out == "cleaned up\n" and err.rstrip().endswith("KeyboardInterrupt") and "Exception ignored" not in err
    assert app.run("show", "r")["status"] == "queued"


def test_ctrl_c_at_the_command_does_not_wait_for_a_thread(app):
    process = app.spawn("run", app.write("@flow\ndef stuck():\n    print('in')\n    time.sleep(600)"), "--id", "r")
    until(lambda: "in" in process.said())
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 3 and "Traceback" not in process.said()


def test_an_exit_lets_a_write_answer_and_leaves_the_rest_to_be_resumed(app, outside):
    outside.api = lambda request: time.sleep(0.3) or "ok"
    app.write("""
    import threading
    began = threading.Event()

    @tool
    def slow():
        began.set()
        return send("a")

    @flow
    def two():
        return [slow(), send("b")]

    if __name__ == "__main__":
        sync.Runtime().start(two, id="r")
        began.wait()
    """)
    assert app.python("app.py").communicate(timeout=60) == ("", "") and sent(outside) == ["a"]
    assert app.run("resume", "r")["output"] == ["a", "b"] == sent(outside)


def test_a_forked_child_opens_a_runtime_of_its_own(app):
    app.write("""
    one = flow(lambda: os.getpid(), name="one")
    inherited = sync.Runtime(":memory:")
    inherited.start(one).output()
    if os.fork() == 0:
        try:
            inherited.runs()
        except Error as error:
            print(error, one.kickoff() == os.getpid())
    else:
        print(os.wait()[1], inherited.start(one).output() == os.getpid())
    """)
    out, _ = app.python("app.py").communicate(timeout=60)
    assert out == "this runtime was opened before the process forked; open one in each process True\n0 True\n"


def test_a_short_run_does_not_import_pydantic(app):
    app.write("import sys\nprint(flow(lambda: send('a'), name='f')(), 'pydantic' in sys.modules)")
    assert app.python("app.py").communicate(timeout=60)[0] == "a False\n"


def test_a_tool_is_plain_in_another_process_and_refused_on_a_librarys_thread(app, outside):
    app.write("""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing.pool import ThreadPool

    @flow
    def spread():
        with ThreadPool(1) as threads:
            try:
                threads.apply(send, ["never"])
            except Error as error:
                print(error)
        print(processes.submit(send, "plain").result())
        sync.approve("Go on?")

    if __name__ == "__main__":
        processes = ProcessPoolExecutor(1)
        print(sync.Runtime().start(spread).wait().status)
    """)
    refusal, *rest = app.python("app.py").communicate(timeout=60)[0].splitlines()
    assert "cannot be recorded" in refusal and rest == ["plain", "waiting"] and sent(outside) == ["plain"]
