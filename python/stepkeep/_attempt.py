"""One run of a step's code, from its top until it ends or is put away.

The attempt runs its own callbacks. It hands the code one answer at a time, and only when no task can move without
one. The runtime sends answers in the journal's order, so concurrent code takes the same path each time.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import json
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._branches import TASK_BRANCH, Activity, Branch, activity_of_task, waits_for_other_threads
from ._errors import Error, with_place, with_traceback
from ._process import process
from ._threads import InBranch

if TYPE_CHECKING:
    from ._environment import Environment
    from ._loop import Timeout

# Code that keeps yielding, as with `asyncio.sleep(0)`, lets other runs go on after this many rounds.
MAX_ROUNDS = 100
# Nothing tells us when a thread begins to wait for another, so we look this often.
THREAD_POLL_SECONDS = 0.05
# How long an exit waits for the `finally` blocks of steps that have been put away.
CLEANUP_SECONDS = 1.0
# The kinds of error that a journal can hold. Any other is the step's own failure.
RECORDED_KINDS = "model tool timeout denied rejected expression schema patch limit join fail crash".split()

_unwinding: set[Attempt] = set()


class Outcome(NamedTuple):
    output: str
    changed: str | None = None
    labels: list[str] | None = None


class Answer(NamedTuple):
    key: str
    is_ok: bool
    text: str


Waiter = asyncio.Future[Answer] | concurrent.futures.Future[Answer]


class Attempt:
    def __init__(
        self, native: _native.Attempt, environment: Environment, package: str, on_close: Callable[[], object]
    ) -> None:
        self.native, self.environment = native, environment
        self.package = package
        """That of the flow, whose code is the user's even where it is installed."""
        self.loop = process().loop
        self.is_closed = False
        self.mistake: Error | None = None
        """A call that was never awaited. It fails the step before the next effect."""
        self._on_close = on_close
        self._root = Branch(self, None, "")
        self._result: Outcome | BaseException | None = None
        self._is_scheduled = False

        self._ready: deque[tuple[Branch, asyncio.Handle]] = deque()
        self._answers: deque[Answer] = deque()
        self._waiters: dict[str, tuple[Branch, Waiter]] = {}
        self._answers_taken = 0
        self._last_turn: tuple[int, Activity] | None = (0, Activity.WORKING)
        """`None` if there are requests or cancels to send."""

        self._tasks: set[Branch] = set()
        self._moved: set[Branch] = set()
        self._working: set[Branch] = set()
        self._queuing: set[Branch] = set()
        self._threads: set[Branch] = set()
        self._thread_poll: asyncio.TimerHandle | None = None
        self._plain_timeouts: dict[str, Timeout] = {}
        self._durable_timeouts: dict[str, Timeout] = {}

    # The step's own code

    def start_task(self, body: Callable[[], Coroutine[Any, Any, Outcome]]) -> None:
        async def run_body() -> None:
            try:
                self._result = await body()
            except BaseException as error:
                self._result = error
            _unwinding.discard(self)

        # An empty context, since whatever the starter's held is gone after a restart.
        context = contextvars.Context()
        context.run(TASK_BRANCH.set, self._root)
        self._is_scheduled = True
        self.add_task(self._root, context.run(asyncio.Task, run_body(), loop=self.loop))
        self._run()

    def start_thread(self, body: Callable[[], Outcome]) -> None:
        def run_body() -> None:
            try:
                self._result = InBranch(self._root, body)()
            except BaseException as error:
                self._result = error
            _unwinding.discard(self)
            self._run_from_any_thread()

        self.add_thread(self._root)
        process().pool.start(run_body)

    def close(self) -> None:
        """Cancels all that is left. From now on every effect is refused, so a `finally` only cleans up."""
        self.is_closed = True
        self._on_close()
        if self._result is None:
            _unwinding.add(self)
        while self._ready:
            self.loop.call_soon(self._ready.popleft()[1]._run, context=contextvars.Context())
        for _, waiter in self._waiters.values():
            if isinstance(waiter, concurrent.futures.Future):
                waiter.set_exception(asyncio.CancelledError())
            else:
                waiter.cancel()
        self._waiters.clear()
        for branch in [*self._tasks]:
            if branch.task is not None and not branch.waits:
                branch.task.cancel()

    # Effects

    async def perform(self, branch: Branch, effect: _native.Effect) -> Answer:
        if self.is_closed:
            await asyncio.sleep(0)
            raise asyncio.CancelledError
        key, waiter = branch.next_key(), self.loop.create_future()
        self._request(branch, key, effect, waiter)
        try:
            answer: Answer = await waiter
            return answer
        finally:
            if self._waiters.pop(key, None) is not None:
                branch.count_wait(-1)
                self.native.cancel(key)
                self._last_turn = None

    def perform_blocking(self, branch: Branch, effect: _native.Effect) -> Answer:
        key, waiter = branch.next_key(), concurrent.futures.Future[Answer]()

        def request() -> None:
            if self.is_closed:
                return waiter.set_exception(asyncio.CancelledError())
            self._request(branch, key, effect, waiter)
            self._run()

        self.loop.call_soon_threadsafe(request, context=contextvars.Context())
        return waiter.result()

    def take_answers(self, answers: list[tuple[str, bool, str]]) -> None:
        self._answers.extend(map(Answer._make, answers))
        self._run()

    def _request(self, branch: Branch, key: str, effect: _native.Effect, waiter: Waiter) -> None:
        self.native.request(key, effect)
        self._waiters[key] = branch, waiter
        branch.count_wait(+1)
        self._moved.add(branch)
        self._last_turn = None

    def _deliver(self, answer: Answer) -> None:
        self._answers_taken += 1
        if (timeout := self._durable_timeouts.pop(answer.key, None)) is not None:
            return self.schedule(timeout.branch, timeout)
        branch, waiter = self._waiters.get(answer.key, (None, None))
        if branch is not None and waiter is not None and not waiter.cancelled():
            del self._waiters[answer.key]
            branch.count_wait(-1)
            self._moved.add(branch)
            waiter.set_result(answer)

    # What the loop and the threads report

    def schedule(self, branch: Branch, handle: asyncio.Handle) -> None:
        self._ready.append((branch, handle))
        if not self._is_scheduled:
            self._is_scheduled = True
            self.loop.call_soon(self._run, context=contextvars.Context())

    def add_task(self, branch: Branch, task: asyncio.Task[Any]) -> None:
        if branch.is_users:
            branch.task = task
            self._tasks.add(branch)

    def add_thread(self, branch: Branch) -> None:
        self._threads.add(branch)

    def remove_thread(self, branch: Branch) -> None:
        self._threads.discard(branch)
        self._run_from_any_thread()

    def add_timeout(self, timeout: Timeout) -> None:
        self._plain_timeouts[timeout.key] = timeout

    def remove_timeout(self, timeout: Timeout) -> None:
        self._plain_timeouts.pop(timeout.key, None)
        if self._durable_timeouts.pop(timeout.key, None) is not None:
            self.native.cancel(timeout.key)
            self._last_turn = None

    # Turns

    def _run_from_any_thread(self) -> None:
        self.loop.call_soon_threadsafe(self._run, context=contextvars.Context())

    def _run(self) -> None:
        """Runs the code as far as it can go, and then tells the runtime."""
        if self.is_closed:
            return
        self._is_scheduled = True
        self._run_ready()
        while self._answers and self._result is None:
            self._deliver(self._answers.popleft())
            self._run_ready()
        if self._result is not None:
            return self._finish(self._result)
        self._is_scheduled = bool(self._ready)
        if self._ready:
            self.loop.call_soon(self._run, context=contextvars.Context())
        self._send_turn()

    def _run_ready(self) -> None:
        for _ in range(MAX_ROUNDS):
            if not self._ready:
                return
            for _ in range(len(self._ready)):
                branch, handle = self._ready.popleft()
                self._moved.add(branch)
                try:
                    if not handle.cancelled():
                        handle._run()
                except (SystemExit, KeyboardInterrupt):
                    # Its task holds it, for whoever awaits that.
                    pass

    def _send_turn(self, *, looks_at_threads: bool = False) -> None:
        for timeout in [timeout for timeout in self._plain_timeouts.values() if timeout.branch.effects_below]:
            self._make_durable(timeout)
        turn = self._answers_taken, self._activity(looks_at_threads)
        if turn != self._last_turn:
            self._last_turn = turn
            self.native.settle(turn[0], turn[1].value)

    def _make_durable(self, timeout: Timeout) -> None:
        if timeout.timer is not None:
            timeout.timer.cancel()
        self._durable_timeouts[timeout.key] = self._plain_timeouts.pop(timeout.key)
        self.native.request(timeout.key, _native.Effect.deadline(timeout.when() - self.loop.time()))
        self._last_turn = None

    def _activity(self, looks_at_threads: bool) -> Activity:
        for branch in self._moved & self._tasks:
            activity = activity_of_task(branch)
            (self._working.add if activity is Activity.WORKING else self._working.discard)(branch)
            (self._queuing.add if activity is Activity.QUEUING else self._queuing.discard)(branch)
            if branch.task is not None and branch.task.done():
                self._tasks.discard(branch)
        self._moved.clear()
        if not self._waiters or self._ready or self._working or self._plain_timeouts:
            return Activity.WORKING
        if not all(branch.waits for branch in [*self._threads]):
            if self._thread_poll is None:
                self._thread_poll = self.loop.call_later(THREAD_POLL_SECONDS, self._poll_threads)
            return Activity.QUEUING if looks_at_threads and self._do_threads_only_wait() else Activity.WORKING
        return Activity.QUEUING if self._queuing else Activity.WAITING

    def _poll_threads(self) -> None:
        self._thread_poll = None
        if not self.is_closed:
            self._send_turn(looks_at_threads=True)

    def _do_threads_only_wait(self) -> bool:
        """Whether each waits for an effect, for another thread, or for its turn in a pool that those hold up."""
        threads, frames = [*self._threads], sys._current_frames()
        others = [branch for branch in threads if not branch.waits and branch.thread is not None]
        return any(branch.waits for branch in threads) and all(
            waits_for_other_threads(branch, frames.get(branch.thread or 0)) for branch in others
        )

    def _finish(self, result: Outcome | BaseException) -> None:
        if isinstance(result, Outcome) and self.mistake is not None:
            result = self.mistake
        if isinstance(result, Outcome):
            try:
                self.native.finish(*result)
            except _native.NativeError as fault:
                self.native.fail(json.dumps({"kind": "schema", "message": f"its result: {fault.args[1]}"}))
        else:
            self.native.fail(json.dumps(_failure_of(result)))
        self.close()


def _failure_of(error: BaseException) -> dict[str, str]:
    # A `TaskGroup` wraps even a single error.
    inner: list[BaseException] = [*getattr(error, "exceptions", ())]
    if len(inner) == 1 and isinstance(inner[0], Error):
        error = inner[0]
    if isinstance(error, Error) and error.kind in RECORDED_KINDS:
        return {"kind": error.kind, "message": with_place(error)}
    return {"kind": "fail", "message": with_traceback(error)}


def wait_for_cleanup() -> None:
    """Before an exit: lets the steps that have been put away leave their `with` and `finally` blocks."""
    process().take_pending_calls()
    deadline = time.monotonic() + CLEANUP_SECONDS
    while _unwinding and time.monotonic() < deadline:
        time.sleep(0.002)
