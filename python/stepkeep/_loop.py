"""The event loop that steps run on. It tells each attempt of its own tasks, callbacks and timeouts."""

from __future__ import annotations

import asyncio
import contextvars
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import FrameType
from typing import Any

from ._branches import TASK_BRANCH, Branch, branch_name
from ._threads import InBranch, Pool


class StepLoop(asyncio.SelectorEventLoop):
    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool
        self.set_task_factory(_make_task)

    def run_for_good(self) -> None:
        while True:
            # A task passes these on to its loop, which all runs share.
            with suppress(SystemExit, KeyboardInterrupt):
                self.run_forever()

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: contextvars.Context | None = None
    ) -> asyncio.Handle:
        branch = TASK_BRANCH.get() if context is None else context.get(TASK_BRANCH)
        if branch is None or branch.attempt.is_closed:
            return super().call_soon(callback, *args, context=context)
        handle = asyncio.Handle(callback, args, self, context)
        branch.attempt.schedule(branch, handle)
        return handle

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: contextvars.Context | None = None
    ) -> asyncio.TimerHandle:
        branch = TASK_BRANCH.get()
        # These are the modules of `timeout`, `wait_for`, `wait` and `as_completed`. That of `sleep` is another.
        is_timeout = getattr(callback, "__module__", None) in ("asyncio.timeouts", "asyncio.tasks")
        if (
            branch is None
            or branch.attempt.is_closed
            or not is_timeout
            or not branch.is_on_users_behalf(sys._getframe(1))
        ):
            return super().call_at(when, callback, *args, context=context)
        timeout = Timeout(self, branch, when, callback, args)
        timeout.timer = super().call_at(when, timeout.fire)
        branch.attempt.add_timeout(timeout)
        return timeout

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        parent = TASK_BRANCH.get()
        if parent is None:
            return super().run_in_executor(executor or self._pool, func, *args)
        branch = parent.child(branch_name(func))
        if executor is None or isinstance(executor, ThreadPoolExecutor):
            func = InBranch(branch, func)
        future = super().run_in_executor(executor or self._pool, func, *args)
        branch.attempt.add_thread(branch)
        # Not before its task can see the result, or the run could be put away between the two.
        future.add_done_callback(lambda _: branch.attempt.remove_thread(branch))
        return future


class Timeout(asyncio.TimerHandle):
    """One of asyncio's timeouts, in a step. Once it covers an effect, a timer in the journal takes over."""

    def __init__(
        self, loop: StepLoop, branch: Branch, when: float, callback: Callable[..., object], args: tuple[Any, ...]
    ) -> None:
        super().__init__(when, callback, args, loop)
        self.branch, self.key = branch, branch.next_key("timeout-")
        self.timer: asyncio.TimerHandle | None = None

    def fire(self) -> None:
        self.branch.attempt.remove_timeout(self)
        self.branch.attempt.schedule(self.branch, self)

    def cancel(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
        self.branch.attempt.remove_timeout(self)
        super().cancel()


def _make_task(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> asyncio.Task[Any]:
    parent = TASK_BRANCH.get()
    if parent is None or parent.attempt.is_closed:
        return asyncio.Task(coro, loop=loop, **options)
    caller = sys._getframe(1)
    if _is_in_wait_for(caller):
        branch = parent.deputy()
    else:
        branch = parent.child(branch_name(coro), parent.is_on_users_behalf(caller))
    given = options.pop("context", None)
    context = contextvars.copy_context() if given is None else given.copy()
    context.run(TASK_BRANCH.set, branch)
    # A task takes a copy of the context that it is made in.
    task: asyncio.Task[Any] = context.run(lambda: asyncio.Task(coro, loop=loop, **options))
    parent.attempt.add_task(branch, task)
    return task


def _is_in_wait_for(frame: FrameType | None) -> bool:
    """Before Python 3.12 it starts a task, and later it does not. A run must have the same keys on both."""
    while frame is not None and frame.f_globals.get("__name__", "").startswith("asyncio."):
        if frame.f_code is asyncio.wait_for.__code__:
            return True
        if frame.f_code.co_name not in ("create_task", "ensure_future", "_ensure_future"):
            return False
        frame = frame.f_back
    return False
