"""Flows as classes and as functions."""

import asyncio
import dataclasses
import datetime
import enum
import sys
import time
import uuid
from typing import Literal

import pytest
from apps import approved, mailbox
from pydantic import BaseModel, Field

import stepkeep
from stepkeep import (
    Agent,
    DefinitionError,
    Error,
    Flow,
    Limits,
    Rejected,
    Retry,
    and_,
    approve,
    ask,
    event,
    flow,
    listen,
    or_,
    router,
    sleep,
    start,
    sync,
    testing,
)


class Tally(BaseModel):
    seen: list[str] = []
    count: int = 0
    day: datetime.date | None = None


@dataclasses.dataclass
class Point:
    x: int = 0


def test_a_loop_with_typed_state_and_a_wait_in_it(runtime):
    class Counting(Flow[Tally]):
        @start("again")
        def count(self, to: int, day: datetime.date = datetime.date(2027, 1, 2)):
            self.state.count += 1
            self.state.day = day
            sync.approve(f"At {self.state.count}")
            return to

        @router(count)
        async def check(self, to):
            return "again" if self.state.count < to else "done"

        @listen("done")
        def finish(self) -> Tally:
            return self.state

    run = runtime.start(Counting, {"to": 3})
    assert approved(run) == Tally(count=3, day=datetime.date(2027, 1, 2))
    testing.replay(run.export(), Counting)


def test_parallel_steps_merge_their_lists_and_join(runtime):
    class Diamond(Flow[Tally]):
        @start()
        def slow(self) -> Point:
            self.state.seen.append("slow")
            time.sleep(0.1)
            return Point(1)

        @start()
        async def fast(self):
            self.state.seen.append("fast")
            return "b"

        @listen(and_(slow, fast))
        def join(self, point, text):
            return [point.x, text]

    diamond = Diamond()
    run = runtime.start(diamond)
    assert diamond.kickoff() == run.output() == [1, "b"] and diamond.state.seen == ["fast", "slow"]
    testing.replay(run.export(), Diamond)


def test_a_change_that_would_be_lost_is_an_error(runtime):
    class Clash(Flow[Point]):
        @start()
        def one(self):
            self.state.x += 1

        @start()
        def two(self):
            self.state.x += 2

    class Attribute(Flow):
        def __init__(self):
            self.count = 0

        @start()
        def one(self):
            self.count += 1

    class Removal(Flow):
        @start()
        def one(self):
            self.state["a"] = 1

        @listen(one)
        def two(self):
            del self.state["a"]

    prefilled = Removal()
    prefilled.state["a"] = 2
    for wrong, why in [(Clash(), "one|two"), (Attribute(), "self.count"), (Removal(), "None"), (prefilled, "defaults")]:
        with pytest.raises(Error, match=why):
            wrong.kickoff()


def test_a_router_can_give_several_labels_an_enum_or_none(runtime):
    class Way(enum.Enum):
        LEFT = "left"
        RIGHT = "right"

    class Routing(Flow[Tally]):
        @start()
        def begin(self, ways: list[str]):
            return ways

        @router(begin)
        def choose(self, ways):
            return [Way(way) if way == "left" else way for way in ways] or None

        @listen(or_("left", "right"))
        def arrive(self):
            self.state.seen.append("here")

    routing = Routing()
    for ways in [], ["left"], ["left", "right"]:
        routing.kickoff({"ways": ways})
        assert len(routing.state.seen) == len(ways)
    with pytest.raises(Error, match="returned 'rihgt'.*did you mean `right`"):
        routing.kickoff({"ways": ["rihgt"]})


def test_instances_keep_their_own_attributes_and_subclasses_their_steps(runtime):
    class Greeting(Flow):
        def __init__(self, word):
            self.word = word

        @start()
        async def wait(self):
            await approve("Go on?")

        @listen(wait)
        def say(self):
            return self.word

    class Loud(Greeting):
        def say(self):
            return self.word.upper()

    runs = [runtime.start(greeting) for greeting in (Greeting("a"), Greeting("b"), Loud("c"))]
    assert [approved(run) for run in runs] == ["a", "b", "C"]


WRONG_CLASSES = {
    "listens to `sur`.*did you mean `sure`": """
        @router(first)
        def judge(self): return "sure" if self else "unsure"
        @listen("sur")  # here
        def finish(self): ...
    """,
    "listens to `unsure`": """
        @router(first)
        def judge(self) -> Literal["sure"]: return self.label
        @listen("unsure")  # here
        def finish(self): ...
    """,
    "`judge` is a router": """
        @router(first)
        def judge(self): return "a"
        @listen(judge)  # here
        def finish(self): ...
    """,
    "`point` is a `Point`, and what it hears is a `int`": """
        @router(first)
        def judge(self, n): return "a"
        @listen("a")  # here
        def finish(self, point: Point): ...
    """,
    "no argument, or one for the output": """
        @listen(first)  # here
        def finish(self, one, two): ...
    """,
    "one for each of first, second": """
        @start()
        def second(self): ...
        @listen(and_(first, second))  # here
        def finish(self, one): ...
    """,
    "`helper` is no step": """
        def helper(self): ...
        @listen(helper)  # here
        def finish(self): ...
    """,
    "its own name": """
        @router(first)
        def judge(self): return self.label
        @listen("success")  # here
        def success(self): ...
    """,
    "parentheses": """
        @start  # here
        def second(self): ...
    """,
    "cannot be mixed": """
        @listen(or_(first, and_("a", "b")))  # here
        def finish(self): ...
    """,
}


@pytest.mark.parametrize("why", WRONG_CLASSES)
def test_a_wrong_class_is_refused_at_its_line_when_it_is_defined(tmp_path, why):
    source = "class Wrong(Flow):\n        @start()\n        def first(self) -> int: ..." + WRONG_CLASSES[why]
    (path := tmp_path / "wrong.py").write_text(source)
    with pytest.raises(DefinitionError, match=why) as raised:
        exec(compile(source, str(path), "exec"), {**globals(), "__name__": "wrong", "Literal": Literal})
    marked = next(number for number, line in enumerate(source.splitlines(), 1) if "# here" in line)
    # Python 3.10 gives the line of the `def`, and later versions that of its decorator.
    assert raised.value.place.file == str(path) and raised.value.place.line in (marked, marked + 1)


def test_a_state_needs_defaults_and_an_input_must_fit(runtime):
    class Needy(BaseModel):
        name: str

    with pytest.raises(DefinitionError, match="default for each field"):

        class Wrong(Flow[Needy]):
            @start()
            def first(self): ...

    class Drawn(BaseModel):
        id: str = Field(default_factory=lambda: uuid.uuid4().hex)

    with pytest.raises(DefinitionError, match="the default of `id` cannot differ"):

        class Shared(Flow[Drawn]):
            @start()
            def first(self): ...

    @flow
    def dated(day: datetime.date): ...

    for inputs, why in [({}, "needs `day`"), ({"day": "x"}, "does not fit `date`"), ({"dya": 1}, "no parameter `dya`")]:
        with pytest.raises(Error, match=why):
            runtime.start(dated, inputs)
    assert runtime.runs() == []


def test_child_flows_of_every_kind_share_the_run(runtime):
    send, sent = mailbox()

    @flow
    def double(point: Point) -> Point:
        sync.approve("Double it?")
        return Point(2 * point.x)

    class Twice(Flow):
        @start()
        async def both(self, x: int) -> list[Point]:
            return await asyncio.gather(double(Point(x)), double(Point(x + 1)))

    @flow
    async def parent():
        await send("first")
        return [point.x for point in await Twice().run({"x": 1})]

    run = runtime.start(parent)
    assert approved(run) == [2, 4] and sent == ["first"] and len(runtime.runs()) == 1
    testing.replay(run.export(), parent)


def test_questions_events_and_rejections(runtime):
    @flow
    async def asking():
        day = await ask("When?", datetime.date)
        point = await event("moved", Point)
        by = await approve("Good?")
        try:
            await ask("Why?")
        except Rejected as rejection:
            return [day.isoformat(), point.x, by, str(rejection)]

    run = runtime.start(asking)
    run.wait()
    run.signal("moved", Point(4))
    run.answer("2027-13-45")
    assert "does not fit `date`" in run.wait().gates[0].prompt
    run.answer(datetime.date(2027, 1, 2))
    run.wait()
    run.approve(by="ann")
    run.wait()
    run.reject(reason="no time")
    assert run.output() == ["2027-01-02", 4, ["ann"], "the question was rejected: no time"]


def test_an_event_that_does_not_fit_is_awaited_again_after_a_resume(runtime):
    run = runtime.start(flow(lambda: sync.event("count", int), name="f"))
    run.signal("count", "many")
    with pytest.raises(Error, match="the value of the event `count` does not fit `int`"):
        run.output()
    run.resume()
    run.signal("count", 3)
    assert run.output() == 3


def test_the_clock_and_random_numbers_are_recorded(runtime):
    seen = []

    @flow
    async def timed():
        began = await stepkeep.now()
        seen.append((began, await stepkeep.random()))
        await sleep(datetime.timedelta(days=1))
        await sleep(began + datetime.timedelta(days=3))
        await sleep(3600)
        return (await stepkeep.now() - began).total_seconds()

    run = runtime.start(timed)
    runtime.advance(3 * 86400)
    assert run.report().status == "waiting"
    runtime.advance(86400)
    assert run.output() == 3 * 86400 + 3600
    assert len(seen) == 4 and len(set(seen)) == 1 and 0 <= seen[0][1] < 1


def test_a_step_is_retried_without_repeating_a_write_and_can_time_out(runtime):
    (send, sent), faults = mailbox(), [OSError(), OSError()]

    @flow(retry=Retry(3, backoff=60))
    async def flaky():
        await send("once")
        if faults:
            raise faults.pop()

    flaky.kickoff()
    assert sent == ["once"] and not faults
    run = runtime.start(flow(lambda: sync.approve("Never"), name="slow", timeout=60))
    runtime.advance(61)
    assert run.report().error.kind == "timeout"


def test_a_budget_opens_a_gate_or_fails():
    def chatty():
        return [Agent("a", "r").kickoff("Hi") for _ in range(2)]

    with testing.Runtime(model=testing.Script(*"abc")) as runtime:
        run = runtime.start(flow(chatty, limits=Limits(model_calls=1)))
        assert run.wait().gates[0].kind == "budget" and approved(run) == ["a", "b"]
        assert runtime.start(flow(chatty, limits=Limits(model_calls=1, on_exceed="fail"))).wait().error.kind == "limit"


def test_a_failed_run_replays_and_other_code_does_not(runtime):
    send, _ = mailbox()

    def failing():
        raise KeyError(send("a"))

    def moved():
        sent = send("a")
        raise KeyError(sent)

    run = runtime.start(flow(failing, name="f"))
    assert "in failing" in str(run.wait().error)
    testing.replay(run.export(), flow(moved, name="f"))
    with pytest.raises(AssertionError, match='(?s)step `f` differs.*"a".*"b"'):
        testing.replay(run.export(), flow(lambda: send("b"), name="f"))


def test_a_test_never_waits_for_ever(runtime):
    assert runtime.start(flow(lambda: sync.sleep(86400), name="sleepy")).output() is None
    with pytest.raises(stepkeep.Waiting, match="would wait for ever, for asking: a decision"):
        runtime.start(flow(lambda: sync.approve("Go on?"), name="asking")).output()


@pytest.mark.parametrize("written", ["'Later'", *(["Later"] if sys.version_info >= (3, 14) else [])])
def test_an_annotation_may_name_a_class_further_down(runtime, written):
    names = {"flow": flow, "BaseModel": BaseModel, "__name__": __name__}
    exec(f"@flow\ndef early() -> {written}: return dict(x=1)\nclass Later(BaseModel): x: int", names)
    assert names["early"]() == names["Later"](x=1)
