"""A runtime in async and blocking code, on each store, and a client of a server."""

import asyncio
import contextlib
import socket
import threading
from datetime import date

import pytest
from apps import approved, mailbox
from harness import TOKEN, until
from postgres import running

import stepkeep
from stepkeep import Client, Error, Runtime, ToolError, Trigger, Waiting, approve, flow, sync, testing, tool


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def served(*flows):
    port = free_port()
    with sync.Runtime("runs.db", flows=flows) as runtime:
        server = threading.Thread(target=runtime.serve, kwargs={"token": TOKEN, "port": port})
        server.start()
        until(lambda: accepts(port))
        yield f"http://127.0.0.1:{port}"
    server.join()


faults = []


@tool(effect="read")
def check():
    if faults:
        raise ToolError(faults.pop())


@flow
async def booking(day: date) -> date:
    await approve(f"Book {day}?")
    await check()
    return date.fromordinal(day.toordinal() + await stepkeep.event("more / days", int))


@pytest.fixture(params=["sqlite", "postgres", "client"])
def service(request):
    with contextlib.ExitStack() as stack:
        if request.param == "client":
            yield sync.Client(stack.enter_context(served(booking)), token=TOKEN)
        else:
            store = "runs.db" if request.param == "sqlite" else stack.enter_context(running()).url
            yield stack.enter_context(sync.Runtime(store, flows=[booking]))


def test_runtimes_and_clients_have_the_same_handles(service):
    run = service.start(booking, {"day": date(2027, 1, 2)}, id="r", user="ann")
    report = run.wait()
    assert (report.status, report.user, report.gates[0].prompt) == ("waiting", "ann", "Book 2027-01-02?")
    assert service.gates() == report.gates and [found.id for found in service.runs(status="waiting")] == ["r"]
    assert service.start("booking", {"day": "2027-01-02"}, id="r", user="ann").id == "r"

    faults.append("down")
    service.get_run("r").approve(by="bo")
    with pytest.raises(ToolError, match="down"):
        run.output()
    run.resume()
    run.signal("more / days", 3)
    assert run.output() == run.fork().output() == date(2027, 1, 5)
    events = [*run.watch()]
    assert [event.by for event in events if event.type == "gate_closed"][0] == "bo"
    assert (events[0].type, events[-1].status) == ("step_started", "completed")
    testing.replay(run.export(), booking)

    other = service.start(booking, {"day": date.min})
    assert other.cancel().status == "cancelled" and len(service.runs(limit=2)) == 2
    for wrong, kind in [
        (other.output, "cancelled"),
        (run.approve, "refused"),
        (lambda: service.get_run("nothing"), "refused"),
        (lambda: service.start("bookng"), "refused"),
        (lambda: service.start("booking", {"day": 1.5}), "schema"),
    ]:
        with pytest.raises(Error) as raised:
            wrong()
        assert raised.value.kind == kind


def test_a_client_says_what_is_wrong_and_can_stop_waiting():
    async def impatient(url):
        run = await Client(url, token=TOKEN).start(booking, {"day": date.min})
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(run.output(), 0.2)

    with served(booking) as url:
        asyncio.run(impatient(url))
        with pytest.raises(Error, match="401"):
            sync.Client(url, token="wrong").runs()
    with pytest.raises(Error, match="no answer from 127.0.0.1"):
        sync.Client(url, token=TOKEN).runs()


def test_async_tools_run_on_the_hosts_loop_unless_that_is_blocked():
    loops = []

    @tool(effect="read")
    async def where():
        loops.append(asyncio.get_running_loop())

    @flow
    async def looking():
        await where()

    async def notebook():
        await looking()
        looking.kickoff()
        await looking()
        return asyncio.get_running_loop()

    for _ in range(2):
        loops.clear()
        host = asyncio.run(notebook())
        assert [loop is host for loop in loops] == [True, False, True]


def test_many_runs_at_once_from_one_loop():
    send, sent = mailbox()

    @flow
    async def twice(n: int) -> str:
        return await send(await send(str(n)))

    async def host():
        async with Runtime("runs.db", concurrency=16) as runtime:
            runs = await asyncio.gather(*(runtime.start(twice, {"n": n}) for n in range(200)))
            return [await run.output() for run in runs]

    assert asyncio.run(host()) == [*map(str, range(200))] and len(sent) == 400


def test_a_runtime_without_the_code_records_a_decision_and_another_recovers():
    waiting = flow(lambda: sync.approve("Go on?"), name="waiting")
    with pytest.raises(Waiting, match="stepkeep show r"):
        waiting.kickoff(id="r")
    with sync.Runtime() as runtime:
        runtime.get_run("r").approve(by="ann")
        assert runtime.recover() == [] and runtime.get_run("r").report().status == "queued"
        runtime.add(waiting)
        assert [run.output() for run in runtime.recover()] == [["ann"]]
    assert waiting.kickoff(id="r") == ["ann"]
    with pytest.raises(Error, match="closed"):
        runtime.runs()


def test_a_failed_run_goes_on_when_its_id_is_run_again():
    send, sent = mailbox()
    faults.append("down")
    flaky = flow(lambda: [send("a"), check()], name="flaky")
    with pytest.raises(ToolError):
        flaky.kickoff(id="r")
    assert flaky.kickoff(id="r") == ["a", None] and sent == ["a"]


def test_triggers_start_runs():
    @flow(triggers=[Trigger.every(1, {"day": date(2027, 1, 2)})])
    def tick(day: date) -> int:
        return day.year

    @flow(triggers=[Trigger.after("tick")])
    def tock(output: int) -> int:
        return output + 1

    with served(tick, tock) as url:
        client = sync.Client(url, token=TOKEN)
        assert approved(client.get_run(until(lambda: client.runs(flow="tock"))[0].id)) == 2028
    with sync.Runtime(":memory:") as runtime, pytest.raises(Error, match=r"test_hosting.py:\d+: .*minute, hour"):
        runtime.add(flow(lambda: 0, name="f", triggers=[Trigger.cron("often")]))


def test_settings_are_read_as_the_command_reads_them(tmp_path, outside):
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={outside.url}/v1\n")
    (tmp_path / "stepkeep.toml").write_text('model = "openai:m"\nstore = "elsewhere.db"\n')
    assert stepkeep.Agent("a", "r").kickoff("Hi") == "re: Hi" and (tmp_path / "elsewhere.db").exists()


def test_a_one_line_run_stops_with_its_caller_and_can_go_on():
    send, sent = mailbox()
    halfway = threading.Event()

    @flow
    async def two():
        await send("a")
        if not halfway.is_set():
            halfway.set()
            await asyncio.sleep(600)
        return await send("b")

    async def impatient():
        call = asyncio.ensure_future(two.run(id="r"))
        await asyncio.to_thread(halfway.wait)
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(impatient())
    with sync.Runtime() as runtime:
        assert runtime.get_run("r").report().status == "queued"
    assert two.kickoff(id="r") == "b" and sent == ["a", "b"]


def test_a_runtime_can_be_entered_again():
    runtime = sync.Runtime("runs.db", flows=[booking])
    with runtime:
        runtime.start(booking, {"day": date.min}, id="r").approve()
    with runtime:
        runtime.get_run("r").signal("more / days", 1)
        assert runtime.get_run("r").output() == date(1, 1, 2)
