"""Calling the user's tools, models and hooks for the runtime: `async def` on an event loop, and `def` on a thread."""

from __future__ import annotations

import asyncio
import contextvars
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, raised_together, summary
from ._process import process
from ._values import parse

if TYPE_CHECKING:
    from ._environment import Environment

# Errors of the standard library, httpx and aiohttp that have no `ConnectionError` or `TimeoutError` behind them.
LOST_ANSWERS = (
    "IncompleteRead TimeoutExpired RemoteProtocolError ReadError ServerDisconnectedError ClientPayloadError".split()
)
NEVER_SENT = "ConnectTimeout", "PoolTimeout", "ConnectionTimeoutError"
# A gateway does not know what its server did.
GATEWAY_STATUSES = 502, 504, 520, 524


class Callback(ABC):
    """The runtime calls `start` and `cancel`, on the steps' loop."""

    outcome_of_unfit_result = "final"

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._tasks: dict[int, asyncio.Task[None]] = {}

    @abstractmethod
    def is_async(self, request: Any) -> bool: ...

    @abstractmethod
    def call(self, request: Any, reply: _native.Reply) -> Any:
        """Calls the user's code."""

    @abstractmethod
    def dump(self, result: Any) -> str: ...

    def describe_failure(self, error: BaseException) -> tuple[str, str]:
        """Whether it is `final`, `transient` or `unanswered`, and its message."""
        return "final", summary(error)

    def start(self, reply: _native.Reply, text: str) -> None:
        request = parse(text)
        if not self.is_async(request):
            return process().pool.start(lambda: self._call_blocking(request, reply))
        loop = self._environment.tool_loop()
        if loop is process().loop:
            # A tool is no branch of a step, so it needs nothing of this loop's task factory.
            self._tasks[reply.id] = contextvars.Context().run(asyncio.Task, self._call_async(request, reply), loop=loop)
        else:
            loop.call_soon_threadsafe(self._start_task, loop, request, reply, context=contextvars.Context())

    def cancel(self, id: int) -> None:
        """A thread cannot be stopped, so a `def` function runs on, and its result is dropped."""
        if (task := self._tasks.get(id)) is not None:
            # Its loop may have been closed.
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)

    def _start_task(self, loop: asyncio.AbstractEventLoop, request: Any, reply: _native.Reply) -> None:
        self._tasks[reply.id] = loop.create_task(self._call_async(request, reply))

    async def _call_async(self, request: Any, reply: _native.Reply) -> None:
        try:
            result = await self.call(request, reply)
        except asyncio.CancelledError:
            reply.fail("unanswered", "it was cancelled before it had answered")
        except BaseException as error:
            reply.fail(*self.describe_failure(error))
        else:
            self._answer(reply, result)
        finally:
            self._tasks.pop(reply.id, None)

    def _call_blocking(self, request: Any, reply: _native.Reply) -> None:
        try:
            result = self.call(request, reply)
        except BaseException as error:
            reply.fail(*self.describe_failure(error))
        else:
            self._answer(reply, result)

    def _answer(self, reply: _native.Reply, result: Any) -> None:
        try:
            reply.send(self.dump(result))
        except Exception as fault:
            message = str(fault.args[-1]) if isinstance(fault, Error | _native.NativeError) else summary(fault)
            reply.fail(self.outcome_of_unfit_result, message)


def lost_connection(error: BaseException) -> bool:
    """Whether it timed out or was cut off, so that its request may have arrived. Clients wrap these errors."""
    for cause in raised_together(error, with_context=True):
        name = type(cause).__name__
        if isinstance(cause, ConnectionRefusedError) or name in NEVER_SENT:
            return False
        if isinstance(cause, (TimeoutError, asyncio.TimeoutError, ConnectionError)) or name in LOST_ANSWERS:
            return True
        # As urllib, aiohttp, and requests or httpx have it.
        status = getattr(cause, "status", None) or getattr(getattr(cause, "response", None), "status_code", None)
        if status in GATEWAY_STATUSES:
            return True
    return False
