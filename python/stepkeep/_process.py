"""What there is one of in a process: the bridge to the runtime, and the event loop that steps run on."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from . import _native
from ._branches import TASK_BRANCH, THREAD
from ._errors import Error, error_of, native_errors
from ._loop import StepLoop, order_as_completed
from ._threads import Pool, follow_threads

T = TypeVar("T")


class Process:
    def __init__(self) -> None:
        self.bridge = _native.Bridge()
        self.pool = Pool()
        self.blocked_loops: Counter[asyncio.AbstractEventLoop | None] = Counter()
        """The hosts' loops whose threads are in `block`, and which so cannot run a tool."""
        self._loop: StepLoop | None = None
        self._lock = threading.Lock()
        self._for_hosts: defaultdict[asyncio.AbstractEventLoop, list[Callable[[], None]]] = defaultdict(list)

    @property
    def loop(self) -> StepLoop:
        """It starts on first use, since a command that runs no Python needs none."""
        if self._loop is None:
            with self._lock:
                self._loop = self._loop or self._start_loop()
        return self._loop

    def take_pending_calls(self) -> None:
        """From another thread: returns once the loop has made the calls that are in the bridge, if it is free to."""
        if self._loop is not None:
            made = threading.Event()
            self._loop.call_soon_threadsafe(self._make_calls)
            self._loop.call_soon_threadsafe(made.set)
            made.wait(1)

    def _start_loop(self) -> StepLoop:
        follow_threads()
        order_as_completed()
        loop = StepLoop(self.pool)
        contextvars.Context().run(loop.add_reader, self.bridge.fileno(), self._make_calls)
        threading.Thread(target=loop.run_for_good, name="stepkeep-steps", daemon=True).start()
        return loop

    def _make_calls(self) -> None:
        for function, arguments in self.bridge.take_calls():
            try:
                function(*arguments)
            except Exception as error:
                self.loop.call_exception_handler({"message": f"{function} failed", "exception": error})

    def hand_over(self, loop: asyncio.AbstractEventLoop, call: Callable[[], None]) -> None:
        """From the steps' loop to a host's. Each wake-up passes the GIL to and fro, so one serves many calls."""
        if not self._for_hosts:
            self.loop.call_soon(self._wake_hosts, context=contextvars.Context())
        self._for_hosts[loop].append(call)

    def _wake_hosts(self) -> None:
        while self._for_hosts:
            loop, calls = self._for_hosts.popitem()
            # It may have been closed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(_call_all, calls)


def _call_all(calls: list[Callable[[], None]]) -> None:
    for call in calls:
        call()


_process = Process()
# Threads do not survive a fork. What they were using can be neither used nor safely freed.
_inherited: list[Process] = []


def process() -> Process:
    return _process


def _after_fork() -> None:
    global _process
    _inherited.append(_process)
    _process = Process()
    # A step may have forked it, and the child is no part of the run.
    THREAD.branch = THREAD.started_in = None
    TASK_BRANCH.set(None)


os.register_at_fork(after_in_child=_after_fork)


class Done:
    """Takes the result of an operation to the loop that awaits it."""

    def __init__(self) -> None:
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def resolve(self, value: Any) -> None:
        self._hand_over(self.future.set_result, value)

    def reject(self, kind: str, message: str) -> None:
        self._hand_over(self.future.set_exception, error_of(kind, message))

    def _hand_over(self, settle: Callable[[Any], None], outcome: Any) -> None:
        def settle_unless_cancelled() -> None:
            if not self.future.done():
                settle(outcome)

        loop = self.future.get_loop()
        if loop is process().loop:
            return settle_unless_cancelled()
        process().hand_over(loop, settle_unless_cancelled)


async def operate(begin: Callable[[Done], _native.Operation], *, only_waits: bool = False) -> Any:
    """Awaits an operation of the runtime. A change goes on if its caller is cancelled, so none is half made."""
    _ = process().loop
    done = Done()
    with native_errors():
        operation = begin(done)
    try:
        return await done.future
    finally:
        if only_waits:
            operation.cancel()


def block(work: Coroutine[Any, Any, T]) -> T:
    """Runs it on the steps' loop, and waits. Ctrl+C ends the wait."""
    here, callers_loop = process(), asyncio._get_running_loop()
    if callers_loop is here.loop:
        work.close()
        raise Error("this call would block Stepkeep's event loop; in `async def`, await the async form, such as `run`")
    here.blocked_loops[callers_loop] += 1
    future = contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, here.loop)
    try:
        return future.result()
    except Error as error:
        # The way through the loop's thread would tell the caller nothing.
        raise error.with_traceback(None) from error.__cause__
    finally:
        future.cancel()
        here.blocked_loops -= Counter([callers_loop])
