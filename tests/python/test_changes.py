"""Code that differs from a run's journal stops the run, and sends nothing."""

import asyncio
import json

import pytest
from apps import Echo, approved, mailbox

from stepkeep import Agent, Retry, ToolError, approve, flow, sleep, testing, tool


def waiting_at_gate(runtime, before):
    """Starts a flow, and returns a way to go on with other code before its gate."""

    def program(body):
        async def step():
            try:
                result = await body()
            except Exception:
                return "caught"
            await approve("Go on?")
            return result

        return flow(step, name="edited")

    run = runtime.start(program(before))
    run.wait()

    def go_on_with(body):
        runtime.add(program(body))
        if run.report().gates:
            run.approve()
        else:
            run.resume()
        return run.wait()

    return go_on_with


@pytest.mark.parametrize("edit", ["arguments", "inserted", "other kind", "into a branch", "new branch first"])
def test_another_write_is_refused_and_the_old_code_then_goes_on(runtime, edit):
    send, sent = mailbox()

    async def before():
        return await send("a")

    async def after():
        if edit == "inserted":
            await send("new")
        if edit == "other kind":
            await sleep(1)
        if edit == "into a branch":
            return await asyncio.gather(send("a"))
        if edit == "new branch first":
            await asyncio.gather(send("new"))
        return await send("b" if edit == "arguments" else "a")

    go_on_with = waiting_at_gate(runtime, before)
    error = go_on_with(after).error
    assert error.kind == "changed" and "step `edited`" in str(error) and '`send` with {"what":"a"}' in str(error)
    assert go_on_with(before).output == "a" and sent == ["a"]


def test_a_write_whose_branch_has_another_name_is_not_repeated(runtime):
    send, sent = mailbox()

    async def old():
        await send("a")

    async def new():
        await send("a")

    error = waiting_at_gate(runtime, lambda: asyncio.gather(old()))(lambda: asyncio.gather(new())).error
    assert error.kind == "changed" and "in another place" in str(error) and sent == ["a"]


def test_plain_tasks_and_threads_may_come_and_go(runtime):
    send, sent = mailbox()

    async def before():
        await asyncio.gather(asyncio.to_thread(print), asyncio.sleep(0))
        return await asyncio.gather(send("a"), send("b"))

    assert waiting_at_gate(runtime, before)(lambda: asyncio.gather(send("a"), send("b"))).output == ["a", "b"] == sent


def test_a_prompt_may_be_reworded_but_branches_never_swap_answers():
    echo = Agent("echo", "r")
    with testing.Runtime(model=Echo()) as runtime:
        assert waiting_at_gate(runtime, lambda: echo.run("old"))(lambda: echo.run("new")).output == "old!"
        go_on_with = waiting_at_gate(runtime, lambda: asyncio.gather(echo.run("a"), echo.run("b")))
        error = go_on_with(lambda: asyncio.gather(echo.run("b"), echo.run("a"))).error
        assert 'asks for the task "b" of `echo`, where its journal has the task "a"' in str(error)


def test_a_retry_is_not_taken_for_a_change(runtime):
    send, sent = mailbox()
    faults = ["down"]

    @tool
    async def pay():
        if faults:
            raise ToolError(faults.pop())

    @flow(retry=Retry(2, backoff=0))
    async def paying():
        await send("reserve")
        try:
            await asyncio.gather(pay())
        finally:
            await send("release")

    approved(runtime.start(paying))
    assert sent == ["reserve", "release"] and not faults


def test_prompts_that_change_places_are_no_rewording():
    echo = Agent("echo", "r")

    def asking(words):
        async def body():
            return [await echo.run(word) for word in words]

        return body

    for now in "ba", "cba", "ca":
        with testing.Runtime(model=Echo()) as runtime:
            assert waiting_at_gate(runtime, asking("ab"))(asking(now)).error.kind == "changed"


@pytest.mark.parametrize("amount", ["25", "30"])
def test_a_branch_at_a_lock_excuses_no_other_branchs_change(runtime, amount):
    send, sent = mailbox()

    def paying(name, amount):
        async def body():
            done = asyncio.Event()

            async def pay():
                await send(amount)
                done.set()

            (payment := pay()).__name__ = name
            await asyncio.gather(payment, done.wait())

        return body

    assert waiting_at_gate(runtime, paying("old", "25"))(paying("new", amount)).error.kind == "changed"
    assert sent == ["25"]


def failing_once():
    faults = ["down"]

    @tool
    async def flaky():
        if faults:
            raise ToolError(faults.pop())

    return flaky


def test_a_retry_goes_past_what_its_handler_did_and_repeats_none_of_it(runtime):
    (send, sent), flaky = mailbox(), failing_once()

    @flow(retry=2)
    async def booking():
        await send("reserve")
        try:
            await flaky()
            await send("book")
        except ToolError:
            await send("sorry")
            raise
        finally:
            await send("release")
        await approve("Go on?")

    approved(runtime.start(booking))
    assert sent == ["reserve", "sorry", "release", "book"]


def test_a_failure_or_a_timeout_stands_once_its_fallback_has_written(runtime):
    (send, sent), by_card, later = mailbox(), failing_once(), failing_once()

    @flow
    async def paying():
        try:
            await by_card()
        except ToolError:
            await send("transfer")
        try:
            await asyncio.wait_for(approve("In time?"), 60)
        except asyncio.TimeoutError:
            await send("late")
        await later()

    run = runtime.start(paying)
    runtime.advance(61)
    assert run.report().error.message.startswith("down")
    run.resume()
    assert run.wait().status == "completed" and sent == ["transfer", "late"]
    assert run.report().usage.tool_calls == 5


def test_the_keys_of_effects_never_change():
    """Runs that wait are answered by these, in every later release and on every Python."""
    send, _ = mailbox()

    async def branch():
        await asyncio.wait_for(send("a"), 60)
        await asyncio.to_thread(send, "b")

    @flow
    async def keyed():
        await sleep(0)
        await asyncio.gather(branch(), Agent("echo", "r").run("c"))

    with testing.Runtime(model=Echo()) as runtime:
        run = runtime.start(keyed)
        run.output()
        records = [json.loads(line) for line in run.export().splitlines()]
    assert sorted(record["key"] for record in records if record["type"] == "effect_requested") == [
        "try/0/sleep",
        "try/branch.0/0/call",
        "try/branch.0/send.0/0/call",
        "try/branch.0/timeout-0/cancelled",
        "try/branch.0/timeout-0/deadline",
        "try/call.0/0/task.c7a02cf365e9/model.1",
    ]
