"""Tools: their schemas, their values and their failures."""

import dataclasses
import datetime
import enum
import functools
import math
import socket
import time
import urllib.request
from decimal import Decimal
from typing import Annotated, Any, Literal

import httpx
import pytest
from apps import approved, mailbox
from pydantic import BaseModel, Field, SecretStr

from stepkeep import Agent, DefinitionError, Error, InDoubt, Retry, ToolError, Tools, flow, sync, testing, tool
from stepkeep.testing import Script, call


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    price: Decimal
    due: datetime.date


class LongLine(Line):
    note: str


@dataclasses.dataclass
class Basket:
    lines: list[Line]
    colour: Colour


LINE = Line(price=Decimal("0.10"), due=datetime.date(2027, 1, 2))


def offered(*tools):
    script = Script("Done.")
    with testing.Runtime(model=script):
        Agent("a", "r", tools=tools).kickoff("Go")
    return script.requests[0].tools


def test_a_model_is_told_types_defaults_and_the_docstring():
    @tool
    def book(
        seats: Annotated[int, Field(gt=0)],
        line: Line,
        idempotency_key: str,
        deck: Literal["upper", "lower"] = "upper",
        note: str = Field("", description="For the crew.", max_length=9),
    ):
        """Books seats.

        Args:
            seats: How many,
                at least one.
            deck (str): Where.

        Returns:
            Nothing.
        """

    [spec] = offered(book)
    properties = spec.parameters["properties"]
    assert spec.description == "Books seats.\n\nReturns:\n    Nothing."
    assert spec.parameters["required"] == ["seats", "line"] and [*properties] == ["seats", "line", "deck", "note"]
    assert properties["seats"] == {"type": "integer", "exclusiveMinimum": 0, "description": "How many, at least one."}
    assert (properties["deck"]["default"], properties["deck"]["description"]) == ("upper", "Where.")
    assert (properties["note"]["maxLength"], properties["note"]["description"]) == (9, "For the crew.")
    assert spec.parameters["$defs"]["Line"]["required"] == ["price", "due"]


@pytest.mark.parametrize("style", [":param int n: The count.", "Parameters\n----------\nn : int\n    The count."])
def test_other_styles_of_docstring(style):
    def count(n: int): ...

    count.__doc__ = f"Counts.\n\n{style}"
    [spec] = offered(count)
    assert (spec.description, spec.parameters["properties"]["n"]["description"]) == ("Counts.", "The count.")


def test_bound_methods_and_partials_are_tools():
    class Shop:
        def price(self, item: str, currency: str) -> str:
            return f"{item} in {currency}"

    in_euros = tool(functools.partial(Shop().price, currency="EUR"), name="in_euros", effect="read")
    with testing.Runtime():
        assert flow(lambda: [tool(Shop().price)("a", "USD"), in_euros("b")], name="f")() == ["a in USD", "b in EUR"]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Basket, Basket([LINE], Colour.RED)),
        (Decimal, Decimal("1.10")),
        (datetime.datetime, datetime.datetime(2027, 1, 2, tzinfo=datetime.timezone.utc)),
        (dict[int, tuple[str, float]], {1: ("a", 0.1)}),
        (set[str], {"a", "b"}),
        (Line | None, None),
        (Any, {"a": [1, 2.5, None, "é😀"]}),
    ],
)
def test_a_value_comes_back_as_its_type_before_and_after_a_wait(runtime, kind, value):
    seen = []

    @tool(effect="read")
    def same(given: kind) -> kind:
        seen.append(given)
        return given

    @flow
    def passing(given: kind) -> kind:
        seen.append(result := same(given))
        sync.approve("Go on?")
        return result

    assert approved(runtime.start(passing, {"given": value})) == value
    assert seen == [value] * 3


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("kind", "value", "why"),
    [
        (Any, object(), "`object`"),
        (Any, datetime.date.min, "`date`"),
        (Any, {1: 2}, "the key 1"),
        (Any, 2**70, "no such number"),
        (list[int], [2**70], "no such number"),
        (Any, cycle(), "holds itself"),
        (Any, functools.reduce(lambda inner, _: [inner], range(120), []), "nest"),
        (float, math.nan, "no such number"),
        (list[float], [math.inf], "would not survive"),
        (str, 5, "does not fit `str`"),
        (str, "\udc80", "surrogate"),
        (Line, LongLine(**vars(LINE), note="n"), "would come back as"),
        (SecretStr, SecretStr("x"), "a private attribute or a secret"),
        (dict[str, Any], {"due": datetime.date.min}, "would come back as"),
    ],
    ids=lambda given: given if isinstance(given, str) and given.isascii() else "",
)
def test_a_value_that_would_not_survive_is_refused_where_it_is_returned(runtime, kind, value, why):
    @tool(effect="read")
    def read() -> kind:
        return value

    @flow
    def returning() -> kind:
        return value

    for failing in returning, flow(lambda: read(), name="reading"):
        with pytest.raises(Error, match=why):
            failing.kickoff()


def test_a_write_whose_result_is_lost_is_in_doubt(runtime):
    @tool
    def pay():
        return object()

    [gate] = runtime.start(flow(lambda: pay(), name="f")).wait().gates
    assert gate.kind == "in_doubt" and "the result of `pay` would not survive" in gate.prompt


def test_a_step_gets_the_traceback_and_a_model_only_the_message():
    @tool(effect="read")
    def broken():
        return {}["missing"]

    script = Script(call(broken), "Sorry.")
    with testing.Runtime(model=script):
        with pytest.raises(ToolError, match=r"(?s)KeyError: 'missing'.*test_tools.py.*in broken") as raised:
            flow(lambda: broken(), name="f")()
        Agent("a", "r", tools=[broken]).kickoff("Go")
    assert "stepkeep/_" not in str(raised.value)
    assert (script.requests[1].messages[-1].text, script.requests[1].messages[-1].failed) == (
        "KeyError: 'missing'",
        True,
    )


def test_each_try_has_the_same_key_and_a_tool_error_ends_them(runtime):
    keys = []

    @tool(retry=Retry(5, backoff=60))
    def pay(idempotency_key: str):
        keys.append(idempotency_key)
        raise ValueError if len(keys) < 3 else ToolError("declined")

    with pytest.raises(ToolError, match="^declined"):
        flow(lambda: pay(), name="f")()
    assert keys == [keys[0]] * 3
    with pytest.raises(ToolError):
        pay()
    assert keys[3] != keys[0]


@pytest.mark.parametrize(
    "fault", ["raised", "urllib", "httpx timeout", "httpx hang-up", "own timeout", "gateway", "refused"]
)
def test_a_write_with_no_answer_is_in_doubt_and_one_never_sent_has_failed(runtime, outside, fault):
    outside.api = lambda request: 1 / 0 if fault == "httpx hang-up" else time.sleep(1) or (504, {})

    @tool(timeout=0.5 if fault == "own timeout" else 30)
    def pay():
        if fault == "raised":
            raise InDoubt("the bank did not say")
        if fault == "urllib":
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(outside.url, b"", timeout=0.1)
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{unused.getsockname()[1]}" if fault == "refused" else outside.url
            httpx.post(url, timeout=0.1 if fault == "httpx timeout" else 5, trust_env=False).raise_for_status()

    report = runtime.start(flow(lambda: pay(), name="f")).wait()
    assert [gate.kind for gate in report.gates] == ([] if fault == "refused" else ["in_doubt"])


def test_an_approval_rule_sees_typed_arguments_and_an_edit_is_what_runs(runtime):
    @tool(approval=lambda args: args["line"].price > 1)
    def pay(line: Line) -> Decimal:
        return line.price

    @flow
    def paying() -> list[Decimal]:
        return [pay(LINE), pay(LINE.model_copy(update={"price": Decimal(5)}))]

    run = runtime.start(paying)
    [gate] = run.wait().gates
    with pytest.raises(Error, match="due"):
        run.approve(args={"line": {"price": 2}})
    run.approve(gate, args={"line": LINE.model_copy(update={"price": Decimal(2)})})
    assert run.output() == [Decimal("0.10"), 2]


def test_a_models_destructive_call_waits_and_bad_arguments_are_explained():
    send, sent = mailbox()
    script = Script(call(send, what=[5, 6]), call(send, what="hi"), "Sent.")
    with testing.Runtime(model=script) as runtime:
        run = runtime.start(Agent("a", "r", tools=[send]), "Go")
        assert run.wait().gates[0].arguments == {"what": "hi"} and sent == []
        assert approved(run) == "Sent." and sent == ["hi"]
    assert "do not fit `send`" in script.requests[1].messages[-1].text


def test_a_wrong_declaration_is_refused_at_its_line():
    def plain(n: int): ...
    def variadic(*names): ...
    def opaque(file: socket.socket): ...
    def generator():
        yield

    for function, options, why in [
        (plain, {"effect": "reed"}, '"read", "write"'),
        (plain, {"retries": 2}, "no option `retries`"),
        (plain, {"retry": 0}, "from 1 up"),
        (plain, {"timeout": "5s"}, "number of seconds"),
        (plain, {"cache": 5}, "only a tool with"),
        (functools.partial(plain), {"effect": "read", "cache": 5}, "its own `name=`"),
        (variadic, {}, "ordinary parameter"),
        (opaque, {}, "cannot hold a `socket`"),
        (generator, {}, "generator"),
        (lambda: 0, {}, "needs a name"),
    ]:
        with pytest.raises(DefinitionError, match=rf"test_tools.py:\d+: .*{why}"):
            tool(function, **options)


def test_declared_tools_serve_agents_and_steps_and_keep_their_credentials_out(outside, tmp_path, monkeypatch):
    class Order(BaseModel):
        id: str

    outside.api = lambda request: {"path": request.path, "echo": request.headers["authorization"]}
    monkeypatch.setenv("SHOP_PHRASE", "a-long-credential")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_text("hello")
    headers = {"authorization": "Bearer ${SHOP_PHRASE}"}
    orders = Tools.http("get_order", outside.url + "/orders/{{ args.id }}", parameters=Order, headers=headers)
    agent = Agent("a", "r", tools=[orders, Tools.files("notes", include=["read_file"])])

    @flow
    async def both():
        return [(await orders.call("get_order", id="A 1"))["path"], await agent.run("Read")]

    script = Script(call("read_file", path="a.txt"), "Read it.")
    with testing.Runtime(model=script) as runtime:
        run = runtime.start(both)
        assert run.output() == ["/orders/A%201", "Read it."] and "a-long-credential" not in run.export()
        with pytest.raises(Error, match="did you mean `get_order`"):
            flow(lambda: sync.call(orders, "get_ordr"), name="f")()
    assert script.requests[1].messages[-1].text == "hello"
    assert [spec.name for spec in script.requests[0].tools] == ["get_order", "read_file"]


def test_a_stand_in_replaces_a_tool_of_any_type_and_keeps_its_approval(outside):
    bank = Tools.http("pay", outside.url + "/pay", method="POST", approval="always")
    with testing.Runtime(tools={"pay": lambda amount: {"paid": amount}}) as runtime:
        run = runtime.start(flow(lambda: sync.call(bank, "pay", amount=5), name="f"))
        assert run.wait().gates and approved(run) == {"paid": 5} and not outside.requests


def test_a_models_unset_fields_stay_unset_in_an_argument(runtime):
    class Patch(BaseModel):
        name: str | None = None
        email: str | None = None

    @tool
    def update(patch: Patch) -> list[str]:
        return [*patch.model_dump(exclude_unset=True)]

    assert flow(lambda: update(Patch(name="Ann")), name="f")() == ["name"]


def test_a_result_for_a_call_in_doubt_must_have_its_type(runtime):
    @tool
    def pay() -> Line:
        raise InDoubt("no answer")

    run = runtime.start(flow(lambda: pay().due.year, name="f"))
    run.answer("paid")
    assert "does not have the type" in run.wait().gates[0].prompt
    run.answer(LINE)
    assert run.output() == 2027


def test_a_run_that_a_tool_starts_keeps_to_the_tools_runtime(tmp_path):
    send, sent = mailbox()
    inner = flow(lambda: send("x"), name="inner")
    outer = flow(lambda: tool(lambda: inner(), name="delegate", effect="read")(), name="outer")
    with sync.Runtime(":memory:") as runtime:
        assert runtime.start(outer).output() == "x" and len(runtime.runs()) == 2
    with sync.Runtime(":memory:", mode="read-only") as runtime, pytest.raises(ToolError, match="read-only"):
        runtime.start(outer).output()
    assert sent == ["x"] and not (tmp_path / ".stepkeep").exists()


def test_a_misspelt_stand_in_is_pointed_out():
    send, _ = mailbox(name="send_mail")
    with pytest.warns(UserWarning, match="did you mean `send_mail`"):
        testing.Runtime(tools={"send_mial": "ok"}).close()
