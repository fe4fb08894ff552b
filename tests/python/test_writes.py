"""Undos, business keys, verifies, limits, reminders and upgrades, as Python has them."""

import asyncio
from datetime import timedelta

import pytest
from apps import approved, mailbox, sent
from harness import TOKEN
from pydantic import BaseModel

import stepkeep
from stepkeep import Concurrency, DefinitionError, Error, Flow, InDoubt, approve, flow, listen, start, testing, tool

LOG = []


class Hold(BaseModel):
    id: int


@pytest.fixture(autouse=True)
def empty_log():
    LOG.clear()


@tool
def release(currency: str, output: Hold) -> None:
    LOG.append(("release", currency, output.id))


@tool(undo=release)
def reserve(amount: int, currency: str = "EUR") -> Hold:
    return Hold(id=amount)


@tool(effect="read")
def find(invoice: str, idempotency_key: str) -> str | None:
    return "paid" if (invoice, idempotency_key) in LOG and invoice != "lost" else None


@tool(once="{{ args.invoice }}", verify=find, resend=True)
def pay(invoice: str, idempotency_key: str) -> str:
    LOG.append((invoice, idempotency_key))
    raise InDoubt("the line went dead")


@tool
def notify(run: str, prompt: str) -> None:
    LOG.append((run, prompt))


@pytest.mark.parametrize("end", ["reject", "cancel", "keep"])
def test_calls_are_undone_newest_first_with_their_types(runtime, end):
    @flow
    async def order() -> None:
        await reserve(1)
        await reserve(2, "USD")
        await approve("Go on?")

    run = runtime.start(order)
    run.wait()
    report = (run.reject() or run.wait()) if end == "reject" else run.cancel(keep=end == "keep")
    assert LOG == ([] if end == "keep" else [("release", "USD", 2), ("release", "EUR", 1)])
    assert len(report.undone) == len(LOG)
    testing.replay(run.export(), order)


def test_a_verify_settles_a_call_and_its_key_answers_the_next(runtime):
    @flow
    def bill(invoice: str) -> str:
        return pay(invoice)

    assert [bill("A"), bill("A")] == ["paid", "paid"] and len(LOG) == 1
    assert runtime.start(bill, {"invoice": "lost"}).wait().gates[0].kind == "in_doubt" and len(LOG) == 3


def test_a_key_can_be_a_function(runtime):
    send, sent = mailbox(name="send", once=lambda args: args["what"] or None)

    @flow
    async def mail(what: str) -> str:
        return await send(what)

    assert [mail.kickoff({"what": "a"}) for _ in range(2)] == ["a", "a"] and sent == ["a"]
    with pytest.raises(Error, match="is empty"):
        mail.kickoff({"what": ""})


def test_calls_of_many_runs_keep_to_their_limit():
    counts = []

    @tool(max_concurrency=2, rate_limit="1000/s")
    async def work() -> None:
        LOG.append(None)
        counts.append(len(LOG))
        await asyncio.sleep(0.05)
        LOG.pop()

    @flow
    async def job() -> None:
        await work()

    with stepkeep.sync.Runtime(":memory:") as runtime:
        for run in [runtime.start(job) for _ in range(20)]:
            run.output()
    assert (len(counts), max(counts)) == (20, 2)


def test_runs_of_one_key_take_turns_and_a_step_reminds(runtime):
    class Review(Flow, concurrency=Concurrency(lambda inputs: inputs["customer"])):
        @start(remind={timedelta(days=1): notify})
        async def ask(self, customer: str) -> None:
            await approve(f"Serve {customer}?")

    first, second = (runtime.start(Review, {"customer": "ann"}, id=id) for id in "ab")
    first.wait()
    runtime.advance(timedelta(days=2))
    assert LOG == [("a", "Serve ann?")] and not second.report().gates
    first.approve()
    assert second.wait().gates


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"undo": print}, "must be a function with `@tool`"),
        ({"undo": notify}, "`notify` needs `run`"),
        ({"undo": reserve}, "has an `undo` itself"),
        ({"verify": reserve}, "must be a read"),
        ({"resend": True}, "without `verify`"),
        ({"once": "amount"}, "template such as"),
        ({"once": "{{ input.id }}"}, "no name `input`"),
        ({"once": "{{ args.amount }}", "effect": "read"}, "no effect"),
        ({"rate_limit": 5}, "not a rate"),
        ({"max_concurrency": 0}, "from 1 up"),
        ({"remind": {60: release}}, "`release` needs `currency`"),
    ],
)
def test_a_wrong_option_is_refused_at_its_line(options, said):
    def charge(amount: int) -> None: ...

    with pytest.raises(DefinitionError, match=said) as refused:
        tool(charge, **options)
    assert refused.value.place.file == __file__


def test_a_class_whose_graph_has_changed(runtime):
    send, sent = mailbox()

    class Old(Flow, name="order"):
        @start()
        async def check(self) -> None:
            await send("first")
            await approve("Go on?")

    class New(Flow, name="order"):
        @start()
        async def review(self) -> None:
            await send("first, reworded")
            await approve("Go on?")

        @listen(review)
        async def ship(self) -> str:
            return await send("new")

    run = runtime.start(Old, id="r")
    [gate] = run.wait().gates
    assert "`check`" in runtime.upgrade(New).refused["r"]
    assert "step `ship` is new" in runtime.upgrade(New, rename={"check": "review"}).upgraded["r"]
    run.approve(gate)
    assert run.wait().output == "new" and sent == ["first", "new"]
    testing.replay(run.export(), New)


def test_a_function_may_change_after_its_last_write_and_not_before(runtime):
    send, sent = mailbox()

    def version(*before_gate):
        async def order() -> None:
            for what in before_gate:
                await send(what)
            await approve("Go on?")

        return flow(order)

    run = runtime.start(version("a"), id="r")
    run.wait()
    assert "r" in runtime.upgrade(version("new", "a")).refused
    assert "r" in runtime.upgrade(version()).refused
    assert "r" in runtime.upgrade(version("a", "new")).upgraded
    approved(run)
    assert sent == ["a", "new"]


APP = """
@tool
def recall(what: str) -> None:
    post("/send", what=f"recall {what}")

@tool(undo=recall)
def offer(what: str) -> None:
    post("/send", what=what)

@flow
async def order() -> None:
    await offer("a")
    await approve("Go on?")
"""


def test_the_command_upgrades_and_undoes_python(app, outside):
    app.run("run", app.write(APP), "--id", "r", status=3)
    app.edit("Go on?", "Ship it?")
    assert app.run("upgrade", "--flow", "order")["upgraded"] == ["r"]
    assert app.run("resume", "r", status=3)["gates"][0]["prompt"] == "Ship it?"
    app.run("cancel", "r")
    assert sent(outside) == ["a", "recall a"]


def test_a_client_upgrades_and_cancels(app, outside):
    with stepkeep.sync.Client(app.serve(app.write(APP)).url, token=TOKEN) as client:
        run = client.start("order")
        run.wait()
        assert client.upgrade("order", runs=[run.id]).upgraded == {run.id: []}
        assert [call["tool"] for call in run.cancel().undone] == ["offer"]


def test_a_manifest_with_python_tools_takes_its_new_text(project, runtime):
    send, sent = mailbox()

    def load(what):
        steps = f"{{ok: {{start: true, approve: Go}}, mail: {{listen: ok, tool: send, args: {{what: {what}}}}}}}"
        return stepkeep.load(project.write("flow", "Flow", f"tools: [{{name: send}}]\nsteps: {steps}"), tools=[send])

    run = runtime.start(load("wrong"), id="r")
    run.wait()
    assert runtime.upgrade(load("right")).upgraded == {"r": ["step `mail` in flow.yaml has changed"]}
    approved(run)
    assert sent == ["right"]
