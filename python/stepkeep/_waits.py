"""What a step can ask the runtime for: an approval, an answer, an event, a timer, the time, or a random number."""

from __future__ import annotations

import json
from collections.abc import Coroutine
from datetime import datetime
from typing import Any, TypeVar, overload

from . import _native
from ._effects import Request, awaited
from ._options import Duration, seconds
from ._people import Approval, ApproversOption, approvers_json
from ._values import Codec, codec_for, time_of

T = TypeVar("T")


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a `str`, and is a `{type(value).__name__}`")
    return value


def approve_request(prompt: str, approvers: ApproversOption) -> Request[Approval]:
    shown, rule = _text(prompt, "the prompt"), json.dumps(approvers_json(approvers))
    return Request("approve", lambda _: _native.Effect.approve(shown, rule), lambda text: Approval(**json.loads(text)))


def ask_request(prompt: str, answer: Any, approvers: ApproversOption, complaint: str = "") -> Request[Any]:
    codec, shown = codec_for(answer), _text(prompt, "the prompt") + complaint
    rule = json.dumps(approvers_json(approvers))
    return Request(
        "ask",
        lambda _: _native.Effect.ask(shown, json.dumps(codec.schema()), rule),
        lambda text: codec.load(text, "The last answer"),
        # A schema cannot say all that a type can, and a person's slip must not fail the run.
        again=lambda fault: ask_request(prompt, answer, approvers, f"\n\n{fault}"),
    )


def event_request(name: str, value: Any) -> Request[Any]:
    codec: Codec[Any] = codec_for(value)
    what = f"the value of the event `{_text(name, 'the name')}`"
    return Request("event", lambda _: _native.Effect.event(name), lambda text: codec.load(text, what))


def sleep_request(length: Duration | datetime) -> Request[None]:
    if not isinstance(length, datetime):
        duration = seconds(max(length, type(length)(0)) if isinstance(length, Duration) else length, "seconds")
        return Request("sleep", lambda _: _native.Effect.sleep(duration), lambda _: None)
    if length.tzinfo is None:
        raise ValueError("the time to sleep until needs a time zone, since the run may go on elsewhere")
    millis = round(length.timestamp() * 1000)
    return Request("sleep", lambda _: _native.Effect.sleep_until(millis), lambda _: None)


def now_request() -> Request[datetime]:
    return Request("now", lambda _: _native.Effect.now(), lambda text: time_of(json.loads(text)))


def random_request() -> Request[float]:
    # A float has 53 bits.
    return Request("random", lambda _: _native.Effect.random(), lambda text: (int(text) >> 11) / 2**53)


def approve(prompt: str, *, approvers: ApproversOption = None) -> Coroutine[Any, Any, Approval]:
    """Waits until a person approves, or all of `approvers`, and returns who did. Raises `Rejected` if one does not."""
    return awaited(approve_request(prompt, approvers), "stepkeep.sync.approve")


@overload
def ask(prompt: str, *, approvers: ApproversOption = None) -> Coroutine[Any, Any, str]: ...
@overload
def ask(prompt: str, answer: type[T], *, approvers: ApproversOption = None) -> Coroutine[Any, Any, T]: ...
@overload
def ask(prompt: str, answer: Any, *, approvers: ApproversOption = None) -> Coroutine[Any, Any, Any]: ...
def ask(prompt: str, answer: Any = str, *, approvers: ApproversOption = None) -> Coroutine[Any, Any, Any]:
    """Waits for a person's answer, which must fit the type `answer`. Raises `Rejected` if they decline."""
    return awaited(ask_request(prompt, answer, approvers), "stepkeep.sync.ask")


@overload
def event(name: str, value: type[T]) -> Coroutine[Any, Any, T]: ...
@overload
def event(name: str, value: Any = ...) -> Coroutine[Any, Any, Any]: ...
def event(name: str, value: Any = Any) -> Coroutine[Any, Any, Any]:
    """Waits for a signal with this name, or takes one that came early. Returns its value, of the type `value`."""
    return awaited(event_request(name, value), "stepkeep.sync.event")


def sleep(seconds: Duration | datetime) -> Coroutine[Any, Any, None]:
    """Waits so long, or until then. The timer is in the journal, so it runs on with no process."""
    return awaited(sleep_request(seconds), "stepkeep.sync.sleep")


def now() -> Coroutine[Any, Any, datetime]:
    """The time in UTC, as it was when the step first came here."""
    return awaited(now_request(), "stepkeep.sync.now")


def random() -> Coroutine[Any, Any, float]:
    """A number from 0 up to 1 that stays the same when the step runs again. It is not for secrets."""
    return awaited(random_request(), "stepkeep.sync.random")
