"""The event loop that steps run on. It tells each attempt of its own tasks, callbacks and timeouts."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import sys
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import FrameType
from typing import Any

from ._branches import TASK_BRANCH, Branch, branch_name
from ._errors import Error
from ._threads import InBranch, Pool

# These take coroutines from a set. `__init__` is that of `as_completed`, from Python 3.13 on.
STARTERS_IN_ANY_ORDER = ("as_completed", "__init__", "wait")
TASK_MAKERS = ("create_task", "ensure_future", "_ensure_future", "<setcomp>")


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

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        # A step that is put away leaves cancelled futures that nobody awaits. That is nothing to log.
        if not isinstance(context.get("exception"), asyncio.CancelledError):
            super().call_exception_handler(context)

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
        module = getattr(callback, "__module__", None)
        # The timer of `sleep` is seen from its task.
        if (
            branch is None
            or branch.attempt.is_closed
            or module == "asyncio.futures"
            or not branch.is_on_users_behalf(sys._getframe(1))
        ):
            return super().call_at(when, callback, *args, context=context)
        # These are the modules of `timeout`, and of `wait_for`, `wait` and `as_completed`.
        timeout = Timeout(self, branch, when, callback, args, module in ("asyncio.timeouts", "asyncio.tasks"))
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
        branch.attempt.tracker.add_thread(branch)
        # Not before its task can see the result, or the run could be put away between the two.
        future.add_done_callback(lambda _: branch.attempt.remove_thread(branch))
        return future


class Timeout(asyncio.TimerHandle):
    """A timer that a step has set. For one of asyncio's timeouts, a timer in the journal can take over."""

    def __init__(
        self,
        loop: StepLoop,
        branch: Branch,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        can_be_durable: bool,
    ) -> None:
        super().__init__(when, callback, args, loop)
        self.branch, self.can_be_durable = branch, can_be_durable
        self.key = branch.next_key("timeout-" if can_be_durable else "timer-")
        self.timer: asyncio.TimerHandle | None = None

    def fire(self) -> None:
        self.branch.attempt.remove_timeout(self)
        self.branch.attempt.schedule(self.branch, self)

    def cancel(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
        self.branch.attempt.remove_timeout(self)
        super().cancel()


class BranchTask(asyncio.Task[Any]):
    def __init__(self, branch: Branch, coro: Any, **options: Any) -> None:
        self._branch, self._hash = branch, zlib.crc32(branch.path.encode())
        super().__init__(coro, **options)

    def __hash__(self) -> int:
        """A set of tasks, as `asyncio.wait` gives, then has the same order each time that the step runs."""
        return self._hash

    def cancel(self, msg: Any = None) -> bool:
        self._branch.was_cancelled = self._branch.attempt.has_cancelled_task = True
        return super().cancel(msg)


def _make_task(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> asyncio.Task[Any]:
    parent = TASK_BRANCH.get()
    if parent is None or parent.attempt.is_closed:
        return asyncio.Task(coro, loop=loop, **options)
    caller = _starting_frame(sys._getframe(1))
    starter = caller.f_code.co_name if _is_in_asyncio_tasks(caller) else None
    if starter in STARTERS_IN_ANY_ORDER:
        coro.close()
        raise Error("asyncio would start these in any order; give it tasks, from `asyncio.create_task`")
    # Before Python 3.12 `wait_for` starts a task, and later it does not. A run must have the same keys on both.
    if starter == "wait_for":
        branch = parent.continuation()
    else:
        branch = parent.child(branch_name(coro), parent.is_on_users_behalf(caller))
    given = options.pop("context", None)
    context = contextvars.copy_context() if given is None else given.copy()
    context.run(TASK_BRANCH.set, branch)
    # A task takes a copy of the context that it is made in.
    task = context.run(BranchTask, branch, coro, loop=loop, **options)
    parent.attempt.tracker.add_task(branch, task)
    return task


def _starting_frame(frame: FrameType) -> FrameType:
    """The innermost one that does more than pass a coroutine on to the loop."""
    while frame.f_code.co_name in TASK_MAKERS and _is_in_asyncio_tasks(frame) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _is_in_asyncio_tasks(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in ("asyncio.base_events", "asyncio.tasks")


@functools.cache
def order_as_completed() -> None:
    """`asyncio.as_completed` starts coroutines from a set. In a step, it now starts them in the order given."""
    as_completed = asyncio.as_completed

    @functools.wraps(as_completed)
    def as_completed_in_order(fs: Any, **options: Any) -> Any:
        if TASK_BRANCH.get() is not None and isinstance(fs, Iterable) and not asyncio.isfuture(fs):
            fs = [asyncio.ensure_future(awaitable) for awaitable in dict.fromkeys(fs)]
        return as_completed(fs, **options)

    asyncio.as_completed = as_completed_in_order
