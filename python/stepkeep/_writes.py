"""The options that make a write safe to rely on: `once`, `undo`, `verify` and `remind`, and a flow's `concurrency`."""

from __future__ import annotations

import json
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import DefinitionError, Error
from ._options import Duration, check_count, seconds
from ._signature import Fields
from ._source import calling_place, is_async_function

if TYPE_CHECKING:
    from ._environment import Environment
    from ._manifest import Manifest
    from ._tool import Tool

Key = str | Callable[[dict[str, Any]], object]
"""A template, or a function of the arguments by name."""

Reminders = tuple[tuple[float, "Reminder"], ...]

GATE_FIELDS = (
    "id run flow kind step path prompt tool arguments found event schema deadline approvers votes digest".split()
)
DAY = 86_400

TOOLS_WITH_UNDO: weakref.WeakSet[Tool[..., Any]] = weakref.WeakSet()
MANIFESTS: weakref.WeakSet[Manifest] = weakref.WeakSet()


@dataclass(frozen=True)
class Concurrency:
    """Lets `limit` unfinished runs of one key go on at a time, in the order started.

    `key` is a template over `input`, or a function of the input's fields. With none, all runs have the same.
    """

    key: Key | None = None
    limit: int = 1

    def __post_init__(self) -> None:
        check_count(self.limit, "limit")
        if self.key is not None:
            check_key(self.key, "key", of_flow=True)


@dataclass(frozen=True)
class Reminder:
    """In `remind`, calls `tool` once for each of the people in `link_for`.

    Its parameters `approver` and `link` get the person's name, and a signed link by which they can decide the gate.
    A name may be a template over `run`, `context` and `gate`, such as `"{{ run.user }}"`.
    """

    tool: Tool[..., Any]
    link_for: Sequence[str] = ()
    link_expires: Duration = 3 * DAY


Remind = Mapping[Duration, "Tool[..., Any] | Reminder"]


def check_key(key: Key, name: str, *, of_flow: bool = False) -> None:
    example = "{{ input.customer }}" if of_flow else "{{ args.invoice }}"
    if not (callable(key) or (isinstance(key, str) and "{{" in key)) or (callable(key) and is_async_function(key)):
        raise DefinitionError(f'`{name}` must be a plain function, or a template such as "{example}"', calling_place())
    if isinstance(key, str):
        check_natively(lambda: _native.check_template(key, "input" if of_flow else "args"), name)


def check_natively(check: Callable[[], None], name: str) -> None:
    try:
        check()
    except _native.NativeError as fault:
        raise DefinitionError(f"`{name}`: {fault.args[-1]}", calling_place()) from None


def key_rule(key: Key | None, fields: Fields) -> str | Callable[[str], str] | None:
    """`None` from the function gives an empty key, which the runtime refuses."""
    if not callable(key):
        return key

    def rule(values: str) -> str:
        found = key(fields.load(json.loads(values)))
        return "" if found is None else str(found)

    return rule


def planned_tool(given: object, name: str, known: Collection[str]) -> Tool[..., Any]:
    """A tool that the runtime calls by itself, and whose parameters it fills by these names."""
    from ._tool import Tool

    if not isinstance(given, Tool):
        raise DefinitionError(f"`{name}` must be a function with `@tool`; it is {given!r}", calling_place())
    for parameter in given._signature.parameters:
        if parameter.name not in known and parameter.default is parameter.empty:
            listed = ", ".join(f"`{field}`" for field in known) or "nothing"
            message = f"`{given.name}` needs `{parameter.name}`, and as `{name}` it can get only {listed}"
            raise DefinitionError(message, calling_place())
    return given


def read_reminders(remind: Remind | None) -> Reminders:
    if not isinstance(remind, Mapping | None):
        raise DefinitionError("`remind` maps durations to tools, as in `{timedelta(days=1): notify}`", calling_place())
    return tuple((seconds(after, "remind"), _read_reminder(given)) for after, given in (remind or {}).items())


def _read_reminder(given: Tool[..., Any] | Reminder) -> Reminder:
    if not isinstance(given, Reminder):
        return Reminder(planned_tool(given, "remind", GATE_FIELDS))
    people = [given.link_for] if isinstance(given.link_for, str) else [*given.link_for]
    for name in people:
        check_natively(partial(_native.check_template, str(name), "gate"), "link_for")
    if seconds(given.link_expires, "link_expires") > 30 * DAY:
        raise DefinitionError("`link_expires` must be at most 30 days", calling_place())
    known = [*GATE_FIELDS, "approver", "link"] if people else GATE_FIELDS
    return Reminder(planned_tool(given.tool, "remind", known), people, given.link_expires)


def native_reminders(reminders: Reminders, environment: Environment) -> list[tuple[float, _native.Tool, object]]:
    def links(reminder: Reminder) -> object:
        return (reminder.link_for, seconds(reminder.link_expires, "link_expires")) if reminder.link_for else None

    return [(after, given.tool._to_native(environment, for_model=False), links(given)) for after, given in reminders]


def declare_undos(environment: Environment) -> None:
    """A run may have to undo a call long after its step has ended, with no code of that step running."""
    # A fault is reported where the tool or the manifest is used.
    for tool in [*TOOLS_WITH_UNDO]:
        with suppress(Error, _native.NativeError):
            environment.host.add_undos([tool._to_native(environment, for_model=False)], [])
    for manifest in [*MANIFESTS]:
        with suppress(Error):
            environment.host.add_undos([], [manifest._program(environment)])
