"""`remind`: tools that are called while a gate stays open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import DefinitionError
from ._options import Duration, check_natively, seconds
from ._source import calling_place
from ._writes import planned_tool

if TYPE_CHECKING:
    from ._environment import Environment
    from ._tool import Tool

Reminders = tuple[tuple[float, "Reminder"], ...]

GATE_FIELDS = (
    "id run flow kind step path prompt tool arguments found event schema deadline approvers votes digest".split()
)
DAY = 86_400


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
