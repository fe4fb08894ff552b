"""What one runtime, or the command, lends to the Python code that it runs."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._errors import Error
from ._models import ModelCallback
from ._process import process

if TYPE_CHECKING:
    from ._runtime import Runtime

T = TypeVar("T")


class Environment:
    def __init__(self, *, is_private: bool = False) -> None:
        self.is_private = is_private
        """Its runs need more than their own code, such as hooks, so the command must not drive them."""
        self.models = ModelCallback(self)
        self.runtime: Runtime | None = None
        """`None` under the command."""
        self._host: _native.Host | None = None
        self._hosts_loop: asyncio.AbstractEventLoop | None = None
        self._made: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()

    @classmethod
    @contextmanager
    def without_store(cls) -> Iterator[Environment]:
        environment = cls()
        environment.open(_native.Host(process().bridge, environment.models))
        try:
            yield environment
        finally:
            environment.close()

    @property
    def host(self) -> _native.Host:
        if self._host is None:
            raise Error("the runtime has been closed")
        return self._host

    def open(self, host: _native.Host, runtime: Runtime | None = None) -> None:
        self._host, self.runtime = host, runtime

    def close(self) -> None:
        """The collector cannot see the references that pass through the runtime, so their cycles are broken here."""
        self._host = self.runtime = None
        self._made.clear()

    def cached(self, declared: object, make: Callable[[], T], variant: Hashable = None) -> T:
        """Makes the native form of a tool or a flow once, for as long as that lives."""
        made: dict[Hashable, T] = self._made.get(declared) or self._made.setdefault(declared, {})
        if variant not in made:
            made[variant] = make()
        return made[variant]

    def note_caller(self) -> None:
        """An application's clients and pools belong to its own event loop, so its async tools must run there."""
        loop = asyncio.get_running_loop()
        if loop is not process().loop and not (self._hosts_loop and self._hosts_loop.is_running()):
            self._hosts_loop = loop

    def tool_loop(self) -> asyncio.AbstractEventLoop:
        loop = self._hosts_loop
        if loop is not None and loop.is_running() and loop not in process().blocked_loops:
            return loop
        return process().loop
