"""`@start`, `@listen` and `@router`, and the conditions that they take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from ._errors import DefinitionError
from ._options import Duration, Retry, optional_seconds, retry_options
from ._reminders import Remind, Reminders, read_reminders
from ._signature import Signature
from ._source import calling_place, name_of

Method = TypeVar("Method", bound=Callable[..., Any])

ATTRIBUTE = "__stepkeep_step__"


class Condition(NamedTuple):
    """When a step runs: at `any` of these steps and labels, or once `all` have come."""

    kind: Literal["any", "all"]
    names: tuple[str, ...]


Heard = str | Callable[..., Any] | Condition
"""A step, the name of one, a label that a router returns, or an `or_` or `and_` of those."""


class Step(NamedTuple):
    signature: Signature
    retry: dict[str, float]
    timeout: float | None
    is_start: bool = False
    is_router: bool = False
    condition: Condition | None = None
    reminders: Reminders = ()
    stream: bool = False

    @property
    def is_join(self) -> bool:
        return self.condition is not None and self.condition.kind == "all"


def start(
    again: Heard | None = None,
    /,
    *,
    retry: int | Retry = 1,
    timeout: Duration | None = None,
    remind: Remind | None = None,
    stream: bool = False,
) -> Callable[[Method], Method]:
    """Marks a method that runs when the flow starts. Its parameters are the fields of the flow's input.

    Args:
        again: It also runs, on the same input, each time that this is heard.
        retry: Attempts in all. After a write has succeeded, a new attempt goes on from the failure and repeats none.
        timeout: Fails an attempt that takes longer, waiting included.
        remind: Tools to call if a gate of the step stays open so long. Their parameters get the gate's fields by name.
        stream: The run's user is shown what its agents write. By default they see only the flow's output.
    """
    if callable(again) and not hasattr(again, ATTRIBUTE):
        raise DefinitionError("write `@start()`, with its parentheses", calling_place())
    return _decorator(
        retry, timeout, remind, stream=stream, is_start=True, condition=None if again is None else _condition(again)
    )


def listen(
    heard: Heard,
    /,
    *,
    retry: int | Retry = 1,
    timeout: Duration | None = None,
    remind: Remind | None = None,
    stream: bool = False,
) -> Callable[[Method], Method]:
    """Marks a method that runs each time that a step ends, or a router returns a label.

    It takes no argument, or the output of what it heard. After `and_` it takes one for each step.
    """
    return _decorator(retry, timeout, remind, stream=stream, condition=_condition(heard))


def router(
    heard: Heard,
    /,
    *,
    retry: int | Retry = 1,
    timeout: Duration | None = None,
    remind: Remind | None = None,
    stream: bool = False,
) -> Callable[[Method], Method]:
    """Marks a listener that returns a label, a list of labels, or `None`. Their listeners get the router's argument."""
    return _decorator(retry, timeout, remind, stream=stream, is_router=True, condition=_condition(heard))


def or_(*heard: Heard) -> Condition:
    """Each time that any of these is heard."""
    return _joined("any", heard)


def and_(*heard: Heard) -> Condition:
    """Once each of these has been heard. A run that is left with only some of them fails."""
    return _joined("all", heard)


def _decorator(
    retry: int | Retry, timeout: Duration | None, remind: Remind | None, **fields: Any
) -> Callable[[Method], Method]:
    fields |= {
        "retry": retry_options(retry),
        "timeout": optional_seconds(timeout, "timeout"),
        "reminders": read_reminders(remind),
    }

    def mark(method: Method) -> Method:
        if hasattr(method, ATTRIBUTE):
            message = f"`{name_of(method)}` is marked as a step twice; join its conditions with `or_`"
            raise DefinitionError(message, calling_place())
        setattr(method, ATTRIBUTE, Step(signature=Signature(method, is_method=True), **fields))
        return method

    return mark


def _condition(heard: Heard) -> Condition:
    if isinstance(heard, Condition):
        return heard
    if isinstance(heard, str) and heard:
        return Condition("any", (heard,))
    if hasattr(heard, ATTRIBUTE) and callable(heard):
        return Condition("any", (name_of(heard),))
    shown = f"`{name_of(heard)}`" if callable(heard) else repr(heard)
    raise DefinitionError(
        f"{shown} is no step; listen to a method with `@start` or `@listen`, or to a label", calling_place()
    )


def _joined(kind: Literal["any", "all"], heard: tuple[Heard, ...]) -> Condition:
    parts = [_condition(part) for part in heard]
    if not parts:
        raise DefinitionError("`or_` and `and_` need something to listen to", calling_place())
    if any(part.kind != kind and len(part.names) > 1 for part in parts):
        message = "`or_` and `and_` cannot be mixed in one condition; let a step of its own listen to the inner one"
        raise DefinitionError(message, calling_place())
    return Condition(kind, tuple(dict.fromkeys(name for part in parts for name in part.names)))
