"""Rules that cut across flows: subclass `Hook`, and give instances to a `Runtime` as its `hooks`."""

from __future__ import annotations

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

__all__ = ["Ask", "Call", "Deny", "Hook", "Rewrite", "Verdict", "Visit"]


@dataclass(frozen=True, kw_only=True)
class Visit:
    """One execution of a step."""

    run: str
    user: str
    step: str


@dataclass(frozen=True, kw_only=True)
class Call(Visit):
    """A call to a model or a tool."""

    name: str
    is_model: bool
    is_write: bool
    request: Any
    """A tool's arguments, or what the call adds to a model's conversation, as plain JSON."""


@dataclass(frozen=True)
class Deny:
    """Fail, for this reason."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """Wait for a person's approval, with this prompt."""

    prompt: str


@dataclass(frozen=True)
class Rewrite:
    """Go on with this request or result. It is recorded, and a request is what any approval is asked for."""

    value: Any


Verdict = Deny | Ask | Rewrite | None
"""With `None`, the work goes on as it is."""


class Hook:
    """Write the methods that you need, as `def` or `async def`. One that raises denies.

    Hooks run in order, before the run's mode and budgets. None runs for a call that the journal answers.
    """

    def before_step(self, visit: Visit) -> Deny | Ask | None | Awaitable[Deny | Ask | None]:
        """It may be asked again when a visit is resumed."""
        return None

    def before_call(self, call: Call) -> Verdict | Awaitable[Verdict]:
        return None

    def after_call(self, call: Call, output: Any) -> Deny | Rewrite | None | Awaitable[Deny | Rewrite | None]:
        """For a call that has succeeded, before its result is recorded."""
        return None
