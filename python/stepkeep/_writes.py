"""The options that make a write safe to rely on: `once`, `undo` and `verify`, and a flow's `concurrency`."""

from __future__ import annotations

import json
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import DefinitionError, Error
from ._options import check_count, check_natively
from ._signature import Fields
from ._source import calling_place, is_async_function

if TYPE_CHECKING:
    from ._environment import Environment
    from ._manifest import Manifest
    from ._tool import Tool

Key = str | Callable[[dict[str, Any]], object]
"""A template, or a function of the arguments by name."""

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


def check_key(key: Key, name: str, *, of_flow: bool = False) -> None:
    example = "{{ input.customer }}" if of_flow else "{{ args.invoice }}"
    if not (callable(key) or (isinstance(key, str) and "{{" in key)) or (callable(key) and is_async_function(key)):
        raise DefinitionError(f'`{name}` must be a plain function, or a template such as "{example}"', calling_place())
    if isinstance(key, str):
        check_natively(lambda: _native.check_template(key, "input" if of_flow else "args"), name)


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


def declare_undos(environment: Environment) -> None:
    """A run may have to undo a call long after its step has ended, with no code of that step running."""
    # A fault is reported where the tool or the manifest is used.
    for tool in [*TOOLS_WITH_UNDO]:
        with suppress(Error, _native.NativeError):
            environment.host.add_undos([tool._to_native(environment, for_model=False)], [])
    for manifest in [*MANIFESTS]:
        with suppress(Error):
            environment.host.add_undos([], [manifest._program(environment)])
