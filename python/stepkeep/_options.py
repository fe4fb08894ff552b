"""Settings that flows, steps, agents and tools share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from . import _native
from ._errors import DefinitionError
from ._source import calling_place

Duration = float | timedelta
"""A number of seconds, or a `timedelta`."""


def seconds(duration: Duration, name: str) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(value, int | float) or not math.isfinite(value) or value < 0:
        message = f"`{name}` must be a number of seconds or a `timedelta`, and not below 0; it is {duration!r}"
        raise DefinitionError(message, calling_place())
    return value


def optional_seconds(duration: Duration | None, name: str) -> float | None:
    return None if duration is None else seconds(duration, name)


def check_count(count: int | None, name: str) -> None:
    if count is not None and not (isinstance(count, int) and 1 <= count < 2**32):
        raise DefinitionError(f"`{name}` must be a whole number from 1 up; it is {count!r}", calling_place())


def check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise DefinitionError(f"`{name}` must be one of {listed}; it is {value!r}", calling_place())


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not name or not name.isprintable() or "/" in name or "[" in name:
        raise DefinitionError(f"{name!r} cannot be the name of {what}: give text with no `/` or `[`", calling_place())


def check_natively(check: Callable[[], None], name: str) -> None:
    try:
        check()
    except _native.NativeError as fault:
        raise DefinitionError(f"`{name}`: {fault.args[-1]}", calling_place()) from None


@dataclass(frozen=True)
class Retry:
    """How often to try, the first time included. The pause begins at `backoff`, and doubles up to a minute."""

    attempts: int = 3
    backoff: Duration = 0.5

    def __post_init__(self) -> None:
        check_count(self.attempts, "retry")
        seconds(self.backoff, "backoff")


def retry_options(retry: int | Retry) -> dict[str, float]:
    retry = retry if isinstance(retry, Retry) else Retry(retry)
    return {"attempts": retry.attempts, "backoff": seconds(retry.backoff, "backoff")}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Budgets. A run has 100,000 visits and 200 model calls unless it says otherwise."""

    visits: int | None = None
    model_calls: int | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    on_exceed: Literal["ask", "fail"] = "ask"
    """At a limit, a gate asks whether to grant as much again, or the run fails."""

    def __post_init__(self) -> None:
        for name in "visits", "model_calls", "tokens":
            check_count(getattr(self, name), name)
        if self.cost_usd is not None and not 0 < self.cost_usd < math.inf:
            raise DefinitionError(f"`cost_usd` must be above 0; it is {self.cost_usd!r}", calling_place())
        check_choice(self.on_exceed, "on_exceed", ("ask", "fail"))


NO_LIMITS = Limits()


class Trigger:
    """What starts runs of a flow by itself, while a runtime works or serves. It fires once, however many do."""

    def __init__(self, options: dict[str, Any]) -> None:
        """Use one of the class methods."""
        self._options, self._place = options, calling_place()

    @classmethod
    def cron(
        cls, pattern: str, inputs: Mapping[str, Any] | None = None, *, timezone: str = "UTC", overlap: bool = False
    ) -> Trigger:
        """At minute, hour, day, month and weekday, as in `0 9 * * MON-FRI`.

        Without `overlap`, a tick is skipped while the last tick's run is unfinished.
        """
        return cls({"kind": "cron", "pattern": pattern, "timezone": timezone, "input": inputs, "overlap": overlap})

    @classmethod
    def every(cls, interval: Duration, inputs: Mapping[str, Any] | None = None, *, overlap: bool = False) -> Trigger:
        """At an interval of a second or more."""
        return cls({"kind": "every", "interval": seconds(interval, "interval"), "input": inputs, "overlap": overlap})

    @classmethod
    def after(cls, flow: str, status: Literal["completed", "failed", "cancelled"] = "completed") -> Trigger:
        """When a run of the flow with this name ends. The input is that run's report: take the fields you need."""
        check_choice(status, "status", ("completed", "failed", "cancelled"))
        return cls({"kind": "after", "flow": flow, "status": status})

    @classmethod
    def webhook(cls, name: str, *, secret: str, events: str | Sequence[str] = ()) -> Trigger:
        """At `POST /hooks/NAME`, for these events or else all. The input is the body: take the fields you need."""
        names = [events] if isinstance(events, str) else [*events]
        return cls({"kind": "webhook", "name": name, "secret": secret, "events": names})
