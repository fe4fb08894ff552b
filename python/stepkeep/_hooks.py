"""Serving the runtime's calls to hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._callbacks import Callback
from ._errors import Error
from ._source import is_async_function
from ._values import dump_for_reader
from .hooks import Ask, Call, Deny, Hook, Rewrite, Visit

if TYPE_CHECKING:
    from ._environment import Environment

# The verdicts that each method may give, besides `None`.
METHODS = {"before_step": (Deny, Ask), "before_call": (Deny, Ask, Rewrite), "after_call": (Deny, Rewrite)}


def callbacks_of(hook: Hook, environment: Environment) -> list[HookCallback | None]:
    """One for each method that it has written."""
    if not isinstance(hook, Hook):
        raise TypeError(f"a hook must be an instance of `stepkeep.hooks.Hook`, and this is {hook!r}")
    if all(getattr(type(hook), name) is getattr(Hook, name) for name in METHODS):
        raise TypeError(f"`{type(hook).__name__}` would never be asked; give it one of {', '.join(METHODS)}")
    return [
        None
        if getattr(type(hook), name) is getattr(Hook, name)
        else HookCallback(environment, name, getattr(hook, name))
        for name in METHODS
    ]


class HookCallback(Callback):
    def __init__(self, environment: Environment, name: str, method: Callable[..., Any]) -> None:
        super().__init__(environment)
        self._name, self._method = name, method

    def is_async(self, request: Any) -> bool:
        return is_async_function(self._method)

    def call(self, request: Any, reply: _native.Reply) -> Any:
        if self._name == "before_step":
            return self._method(Visit(**request["visit"]))
        if self._name == "before_call":
            return self._method(Call(**request["call"]))
        return self._method(Call(**request["call"]), request["output"])

    def dump(self, result: Any) -> str:
        if result is None:
            return '"continue"'
        if not isinstance(result, METHODS[self._name]):
            allowed = ", ".join(f"`{verdict.__name__}`" for verdict in METHODS[self._name])
            raise Error(f"`{self._name}` must return {allowed} or `None`, and returned {result!r}")
        [value] = vars(result).values()
        return dump_for_reader({type(result).__name__.lower(): value}, "the hook's verdict")
