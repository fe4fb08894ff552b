"""What asyncio and threads mean in a step that is put away and runs again."""

import asyncio
import contextlib
import contextvars
import gc
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest
from apps import Echo, approved, mailbox
from harness import until

import stepkeep
from stepkeep import Agent, Error, ToolError, approve, flow, sleep, sync, testing, tool

needs_task_groups = pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 has none")


@tool(effect="read")
async def after(seconds: float, what: str) -> str:
    await asyncio.sleep(seconds)
    return what


@pytest.mark.parametrize("seed", range(5))
def test_branches_keep_their_own_results_whatever_the_timing(seed):
    (send, sent), model, chance = mailbox(), Echo(), random.Random(seed)

    async def branch(word, depth):
        await asyncio.sleep(chance.random() / 100)
        said = await Agent("echo", "r").run(word)
        await asyncio.sleep(chance.random() / 100)
        below = await asyncio.gather(*(branch(word + more, depth - 1) for more in "xy" if depth))
        if not depth and word.endswith("xx"):
            await approve(word)
        return [await send(said), *(word for words in below for word in words)]

    @flow
    async def tree():
        return await asyncio.gather(branch("a", 2), branch("b", 2))

    with testing.Runtime(model=model) as runtime:
        run = runtime.start(tree)
        words = [[f"{root}{rest}!" for rest in ["", "x", "xx", "xy", "y", "yx", "yy"]] for root in "ab"]
        assert approved(run) == words
        assert sorted(sent) == words[0] + words[1] and len(model.prompts) == 14
        testing.replay(run.export(), tree)


def test_a_race_has_the_same_winner_when_the_step_runs_again(runtime):
    send, sent = mailbox()

    @flow
    async def race():
        tasks = [asyncio.create_task(after(delay, name)) for name, delay in [("slow", 0.1), ("mid", 0.05), ("fast", 0)]]
        order = [await send(await done) for done in asyncio.as_completed(tasks)]
        await approve("Go on?")
        return order

    run = runtime.start(race)
    assert approved(run) == sent == ["fast", "mid", "slow"]
    testing.replay(run.export(), race)


def test_the_workers_of_a_queue_take_the_same_items_again(runtime):
    send, sent = mailbox()

    @flow
    async def workers():
        queue = asyncio.Queue()

        async def work():
            while True:
                item = await queue.get()
                await send(await after(0.03 if item == "0" else 0.001, item))
                if item == "4":
                    await approve("Go on?")
                queue.task_done()

        running = [asyncio.create_task(work()) for _ in range(3)]
        for item in range(9):
            queue.put_nowait(str(item))
        await queue.join()
        return len(running)

    assert approved(runtime.start(workers)) == 3 and sorted(sent) == [*"012345678"]


@pytest.mark.parametrize("seed", range(5))
def test_a_semaphore_bounds_a_fan_out_whose_items_wait(runtime, seed):
    (send, sent), chance = mailbox(), random.Random(seed)

    @flow
    async def bounded():
        slots = asyncio.Semaphore(2)

        async def one(item):
            await asyncio.sleep(chance.random() / 200)
            async with slots:
                await send(f"ask {item}")
                await approve(item)
                return await send(item)

        return await asyncio.gather(*map(one, "abcde"))

    assert approved(runtime.start(bounded)) == [*"abcde"]
    assert sorted(sent) == sorted([*"abcde", *(f"ask {item}" for item in "abcde")])


@pytest.mark.parametrize("work", ["sleep", "thread", "executor", "pool", "timer", "socket"])
def test_a_run_stays_while_a_branch_is_at_work(runtime, outside, work):
    send, sent = mailbox()
    outside.api = lambda request: time.sleep(0.2)

    async def slow():
        if work == "sleep":
            await asyncio.sleep(0.2)
        elif work == "thread":
            await asyncio.to_thread(time.sleep, 0.2)
        elif work == "executor":
            await asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.2)
        elif work == "pool":
            await asyncio.wrap_future(ThreadPoolExecutor().submit(time.sleep, 0.2))
        elif work == "timer":
            asyncio.get_running_loop().call_later(0.2, (rung := asyncio.Event()).set)
            await rung.wait()
        else:
            async with httpx.AsyncClient(trust_env=False) as client:
                await client.get(outside.url)
        await send("done")

    @flow
    async def both():
        await asyncio.gather(approve("Go on?"), slow())

    run = runtime.start(both)
    assert run.wait().status == "waiting" and sent == ["done"]
    approved(run)
    assert sent == ["done"]


def test_a_branch_that_waits_for_another_does_not_keep_the_run(runtime):
    @contextlib.asynccontextmanager
    async def holding(lock):
        async with lock:
            yield

    @flow
    async def relay():
        ready, lock, bare = asyncio.Event(), asyncio.Lock(), asyncio.get_running_loop().create_future()

        async def first():
            async with lock:
                await approve("Go on?")
            ready.set()
            bare.set_result("bare")

        async def second():
            async with holding(lock):
                return "lock"

        return (await asyncio.gather(first(), second(), ready.wait(), asyncio.shield(bare)))[1:]

    assert approved(runtime.start(relay)) == ["lock", True, "bare"]


@needs_task_groups
def test_a_failure_in_a_task_group_withdraws_the_gates_beside_it(runtime):
    send, sent = mailbox()

    @tool(effect="read")
    async def broken():
        await asyncio.sleep(0.05)
        raise ValueError("no")

    @flow
    async def group():
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(approve("Never decided"))
                tasks.create_task(broken())
        except Exception as errors:
            await send(type(errors.exceptions[0]).__name__)
        await approve("Go on?")

    run = runtime.start(group)
    assert [gate.prompt for gate in run.wait().gates] == ["Go on?"]
    approved(run)
    assert sent == ["ToolError"]
    testing.replay(run.export(), group)


def test_a_resume_makes_again_what_a_failed_gather_had_cancelled(runtime):
    send, sent = mailbox()
    faults = ["down"]

    @tool(effect="read")
    async def flaky():
        await asyncio.sleep(0.05)
        if faults:
            raise ToolError(faults.pop())

    @flow
    async def gathered():
        await asyncio.gather(send("first"), approve("Go on?"), flaky())
        return await send("second")

    run = runtime.start(gathered)
    assert str(run.wait().error).startswith("down")
    run.resume()
    assert approved(run) == "second" and sent == ["first", "second"]


@pytest.mark.parametrize("kind", ["wait_for", "wait", pytest.param("timeout", marks=needs_task_groups)])
@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_timeout_is_durable_and_ends_the_same_way_again(runtime, kind, is_in_time):
    send, sent = mailbox()

    async def approval():
        if kind == "wait_for":
            return await asyncio.wait_for(approve("In time?"), 86400)
        if kind == "timeout":
            async with asyncio.timeout(86400):
                return await approve("In time?")
        task = asyncio.create_task(approve("In time?"))
        await asyncio.wait([task], timeout=86400)
        if task.cancel():
            raise asyncio.TimeoutError

    @flow
    async def limited():
        try:
            await approval()
            await send("approved")
        except asyncio.TimeoutError:
            await send("late")
        await sleep(10 * 86400)
        await approve("Go on?")

    run = runtime.start(limited)
    runtime.advance(86000)
    assert run.wait().gates[0].prompt == "In time?"
    if is_in_time:
        run.approve()
    runtime.advance(20 * 86400)
    assert [gate.prompt for gate in run.wait().gates] == ["Go on?"]
    approved(run)
    assert sent == ["approved" if is_in_time else "late"]
    testing.replay(run.export(), limited)


def test_a_write_that_is_cancelled_is_settled_and_not_repeated():
    sent = []

    @tool
    async def slow():
        await asyncio.sleep(0.3)
        sent.append("slow")

    @flow
    async def impatient():
        call = asyncio.create_task(slow())
        await asyncio.sleep(0.1)
        was_cancelled = call.cancel()
        await approve("Go on?")
        return was_cancelled

    with sync.Runtime(":memory:") as runtime:
        run = runtime.start(impatient)
        assert approved(run) is True and sent == ["slow"]
        assert run.report().warnings == ["step `impatient` stopped waiting for `slow` with {}, which took effect"]


def test_an_effect_that_was_cancelled_and_is_now_awaited_fails_and_does_not_hang(runtime):
    cancels = [True]

    @flow
    async def fickle():
        call = asyncio.create_task(approve("First"))
        await after(0, "")
        if cancels and cancels.pop():
            call.cancel()
            await approve("Second")
        await call

    run = runtime.start(fickle)
    run.wait()
    run.approve()
    assert 'waits for the approval "First", which it cancelled' in str(run.wait().error)


def test_a_finally_cleans_up_each_time_and_makes_its_calls_once(runtime):
    (send, sent), seen = mailbox(), []

    @flow
    async def booking():
        await send("reserve")
        try:
            await approve("One")
            await approve("Two")
        except Exception:
            seen.append("caught")
        finally:
            seen.append("left")
            await send("release")

    run = runtime.start(booking)
    run.wait()
    until(lambda: seen)
    assert sent == ["reserve"]
    approved(run)
    assert (sent, seen) == (["reserve", "release"], ["left"] * 3)


def test_code_that_swallows_being_put_away_changes_nothing(runtime):
    send, sent = mailbox()

    @flow
    def stubborn():
        try:
            sync.approve("Go on?")
        except BaseException:
            with contextlib.suppress(BaseException):
                send("caught")
            return "caught"
        return send("approved")

    assert approved(runtime.start(stubborn)) == "approved" and sent == ["approved"]


def test_code_that_keeps_yielding_still_gets_its_results(runtime):
    @flow
    async def spinning():
        call = asyncio.ensure_future(after(0.01, "here"))
        while not call.done():
            await asyncio.sleep(0)
        return call.result()

    assert spinning.kickoff() == "here"


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("way", ["pool", "small pool", "thread", "to_thread"])
def test_threads_are_branches(runtime, way):
    send, sent = mailbox()

    def one(item):
        time.sleep(random.random() / 100)
        send(f"ask {item}")
        sync.approve(item)
        return send(item)

    @flow
    def blocking():
        if way != "thread":
            with ThreadPoolExecutor(1 if way == "small pool" else 3) as pool:
                return [*pool.map(one, "abc")]
        results = {}

        def keep(item):
            results[item] = one(item)

        threads = [threading.Thread(target=keep, args=[item]) for item in "abc"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return [results.get(item) for item in "abc"]

    @flow
    async def handing_over():
        return await asyncio.gather(*(asyncio.to_thread(one, item) for item in "abc"))

    assert approved(runtime.start(handing_over if way == "to_thread" else blocking)) == [*"abc"]
    assert sorted(sent) == ["a", "ask a", "ask b", "ask c", "b", "c"]


def test_context_variables_begin_empty_and_reach_a_steps_tasks(runtime):
    variable = contextvars.ContextVar("variable", default="empty")

    @tool(effect="read")
    async def in_tool():
        return variable.get(), stepkeep.current_run().id

    async def in_task():
        return variable.get()

    @flow
    async def reading():
        before = variable.get()
        variable.set("the step's")
        return [before, await asyncio.create_task(in_task()), await in_tool(), stepkeep.current_run().user]

    variable.set("the starter's")
    assert reading.kickoff(id="r", user="ann") == ["empty", "the step's", ["empty", "r"], "ann"]


def test_a_forgotten_await_cannot_skip_an_approval(runtime):
    send, sent = mailbox()

    @flow
    async def careless():
        approve("Pay?")
        await send("paid")

    with pytest.raises(Error, match=r"`approve` was called at .*test_concurrency.py:\d+ and never awaited"):
        careless.kickoff()
    assert sent == []


def test_the_wrong_form_of_a_call_says_which_to_use(runtime):
    send, sent = mailbox()

    @flow
    def blocking():
        approve("Pay?")

    @flow
    async def awaiting():
        Agent("a", "r").kickoff("Hi")

    @flow
    def with_own_loop():
        async def inner():
            await send("x")

        asyncio.run(inner())

    for wrong, hint in [(blocking, "stepkeep.sync.approve"), (awaiting, "await a.run"), (with_own_loop, "async def")]:
        with pytest.raises(Error, match=hint):
            wrong.kickoff()
    with pytest.raises(Error, match="only in a step"):
        sync.approve("Outside")
    assert sent == []


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_no_exception_stops_the_other_runs(runtime, error):
    async def leave():
        raise error

    @flow
    async def leaving():
        await asyncio.gather(leave(), sleep(1))

    with pytest.raises(Error, match=error.__name__):
        leaving.kickoff()
    assert flow(lambda: 1, name="next").kickoff() == 1


@pytest.mark.parametrize("way", ["coroutines", "done", "threads", "plain work"])
def test_other_forms_of_a_race_take_the_same_path_again(runtime, way):
    send, sent = mailbox()
    delays = {"c": 0.2, "b": 0.1, "a": 0}

    async def after_plain_work(delay, name):
        await asyncio.sleep(0.05 * (name == "a"))
        return await after(delay, name)

    @flow
    async def racing():
        if way == "done":
            done, _ = await asyncio.wait([asyncio.create_task(after(0, name)) for name in "abcdefgh"])
            order = [await send(task.result()) for task in done]
        else:
            racer = after if way == "coroutines" else after_plain_work
            order = [
                await first for first in asyncio.as_completed(racer(delay, name) for name, delay in delays.items())
            ]
        await approve(f"Take {order}?")
        return order

    @flow
    def on_threads():
        with ThreadPoolExecutor() as pool:
            calls = [pool.submit(after, delay, name) for name, delay in delays.items()]
            order = [send(first.result()) for first in as_completed(calls)]
        sync.approve("Go on?")
        return order

    order = approved(runtime.start(on_threads if way == "threads" else racing))
    assert order == (sent if way == "done" else [*"abc"])


def test_a_write_that_is_cancelled_before_it_is_sent_never_is(runtime):
    send, sent = mailbox()

    @flow
    async def hasty():
        call = asyncio.create_task(send("never"))
        await asyncio.sleep(0)
        call.cancel()
        await approve("Go on?")

    approved(runtime.start(hasty))
    assert sent == []


def test_a_timeout_on_another_branchs_wait_is_durable(runtime):
    @flow
    async def watching():
        decision = asyncio.create_task(approve("In time?"))

        async def watch():
            return await asyncio.wait_for(asyncio.shield(decision), 86400)

        return type((await asyncio.gather(watch(), return_exceptions=True))[0]).__name__

    run = runtime.start(watching)
    runtime.advance(86401)
    assert run.output() == "TimeoutError"


@pytest.mark.parametrize("around", ["gather", "wait_for", pytest.param("group", marks=needs_task_groups), "nothing"])
def test_a_cleanup_that_awaits_is_not_cut_short(runtime, around):
    cleaned = []

    async def careful():
        try:
            await approve("Go on?")
        finally:
            await asyncio.sleep(0.02)
            cleaned.append(True)

    @flow
    async def outer():
        if around == "gather":
            await asyncio.gather(careful(), sleep(1))
        elif around == "wait_for":
            await asyncio.wait_for(careful(), 600)
        elif around == "group":
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(careful())
        else:
            await asyncio.wait([asyncio.create_task(careful())])

    runtime.start(outer).wait()
    until(lambda: cleaned, 10)


def test_a_call_that_a_cancelled_task_never_came_to_is_no_mistake(runtime):
    @flow
    async def dropping():
        async def limited(call):
            await asyncio.Event().wait()
            await call

        task = asyncio.create_task(limited(approve("Never")))
        await after(0, "")
        task.cancel()
        await asyncio.wait([task])
        del task
        gc.collect()
        return await after(0, "fine")

    assert dropping.kickoff() == "fine"
