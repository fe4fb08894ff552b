"""One run of a step's code, from its top until it ends or is put away.

The attempt runs its own callbacks. It hands the code one answer at a time, and only when no task can move without
one. The runtime sends answers in the journal's order, so concurrent code takes the same path each time.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import json
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._branches import TASK_BRANCH, Branch
from ._errors import Error, failure_of, raised_together
from ._process import process
from ._threads import InBranch
from ._tracker import Tracker

if TYPE_CHECKING:
    from ._environment import Environment
    from ._loop import Timeout

# Code that keeps yielding, as with `asyncio.sleep(0)`, lets other runs go on after this many rounds.
MAX_ROUNDS = 100
# Nothing tells us when a thread begins to wait for another, so we look this often.
THREAD_POLL_SECONDS = 0.05
# How long an exit waits for the `finally` blocks of steps that have been put away.
CLEANUP_SECONDS = 1.0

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
        self.unawaited_call: Error | None = None
        """The error for a call that was never awaited. It fails the step before the next effect."""
        self.has_cancelled_task = False
        self.tracker = Tracker(native.note_branch if native.is_resumed else None)
        self._on_close = on_close
        self._result: Outcome | BaseException | None = None
        self._is_scheduled = False

        self._ready: deque[tuple[Branch, asyncio.Handle]] = deque()
        self._answers: deque[Answer] = deque()
        self._waiters: dict[str, tuple[Branch, Waiter]] = {}
        self._answers_taken = 0
        self._last_update: tuple[int, bool] | None = (0, True)
        """The answers taken, and whether it was at work. `None` if there are requests or cancels to send."""

        self._thread_poll: asyncio.TimerHandle | None = None
        self._plain_timeouts: dict[str, Timeout] = {}
        self._durable_timeouts: dict[str, Timeout] = {}
        self._last_fired: str | None = None

    # The step's own code

    def start_task(self, body: Callable[[], Coroutine[Any, Any, Outcome]]) -> None:
        async def run_body() -> None:
            try:
                self._result = await body()
            except BaseException as error:
                self._result = error
            _unwinding.discard(self)

        root = Branch(self, None, "")
        # An empty context, since whatever the starter's held is gone after a restart.
        context = contextvars.Context()
        context.run(TASK_BRANCH.set, root)
        self._is_scheduled = True
        self.tracker.add_task(root, context.run(asyncio.Task, run_body(), loop=self.loop))
        self._run()

    def start_thread(self, body: Callable[[], Outcome]) -> None:
        root = Branch(self, None, "")

        def run_body() -> None:
            try:
                self._result = InBranch(root, body)()
            except BaseException as error:
                self._result = error
            _unwinding.discard(self)
            self._run_from_any_thread()

        self.tracker.add_thread(root)
        process().pool.start(run_body)

    def close(self) -> None:
        """Cancels all that is left. From now on every effect is refused, so a `finally` only cleans up."""
        self.is_closed = True
        self._on_close()
        if self._result is None:
            _unwinding.add(self)
        while self._ready:
            self.loop.call_soon(self._ready.popleft()[1]._run, context=contextvars.Context())
        waiters, self._waiters = [waiter for _, waiter in self._waiters.values()], {}
        for waiter in waiters:
            if isinstance(waiter, concurrent.futures.Future):
                waiter.set_exception(asyncio.CancelledError())
        self.tracker.cancel_tasks()
        # In case a `finally` awaits a task that nobody has cancelled yet.
        if self._result is None and (left := [waiter for waiter in waiters if not waiter.done()]):
            self.loop.call_later(CLEANUP_SECONDS / 2, lambda: [waiter.cancel() for waiter in left])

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
                self._last_update = None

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
        self.tracker.moved.add(branch)
        self._last_update = None

    def _deliver(self, answer: Answer) -> None:
        self._answers_taken += 1
        if (timeout := self._durable_timeouts.pop(answer.key, None)) is not None:
            self._last_fired = answer.key
            return self.schedule(timeout.branch, timeout)
        branch, waiter = self._waiters.get(answer.key, (None, None))
        if branch is not None and waiter is not None and not waiter.cancelled():
            del self._waiters[answer.key]
            branch.count_wait(-1)
            self.tracker.moved.add(branch)
            waiter.set_result(answer)

    # What the loop and the threads report

    def schedule(self, branch: Branch, handle: asyncio.Handle) -> None:
        self._ready.append((branch, handle))
        if not self._is_scheduled:
            self._is_scheduled = True
            self.loop.call_soon(self._run, context=contextvars.Context())

    def remove_thread(self, branch: Branch) -> None:
        self.tracker.remove_thread(branch)
        self._run_from_any_thread()

    def remove_thread_soon(self, branch: Branch) -> None:
        """For a pool's future, whose other callbacks have yet to wake whoever awaits it."""
        self.loop.call_soon_threadsafe(
            self.loop.call_later, THREAD_POLL_SECONDS, self.remove_thread, branch, context=contextvars.Context()
        )

    def add_timeout(self, timeout: Timeout) -> None:
        self._plain_timeouts[timeout.key] = timeout

    def remove_timeout(self, timeout: Timeout) -> None:
        self._plain_timeouts.pop(timeout.key, None)
        if self._durable_timeouts.pop(timeout.key, None) is not None:
            self.native.cancel(timeout.key)
            self._last_update = None

    # Running the code, and telling the runtime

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
        self._send_update()

    def _run_ready(self) -> None:
        for _ in range(MAX_ROUNDS):
            if not self._ready:
                return
            for _ in range(len(self._ready)):
                branch, handle = self._ready.popleft()
                self.tracker.moved.add(branch)
                try:
                    if not handle.cancelled():
                        handle._run()
                except (SystemExit, KeyboardInterrupt):
                    # Its task holds it, for whoever awaits that.
                    pass

    def _send_update(self, *, looks_at_threads: bool = False) -> None:
        self.tracker.update()
        is_working = self._is_working(looks_at_threads)
        for timeout in [*self._plain_timeouts.values()]:
            # It covers an effect of its own branch, or else the step has only effects to wait for.
            covers_effect = timeout.branch.effects_below and not self.tracker.is_at_work(timeout.branch)
            if timeout.can_be_durable and (covers_effect or not is_working):
                self._make_durable(timeout)
        update = self._answers_taken, is_working or bool(self._plain_timeouts)
        if update != self._last_update:
            self._last_update = update
            self.native.settle(*update)

    def _make_durable(self, timeout: Timeout) -> None:
        if timeout.timer is not None:
            timeout.timer.cancel()
        self._durable_timeouts[timeout.key] = self._plain_timeouts.pop(timeout.key)
        self.native.request(timeout.key, _native.Effect.deadline(timeout.when() - self.loop.time()))
        self._last_update = None

    def _is_working(self, looks_at_threads: bool) -> bool:
        if not self._waiters or self._ready or self.tracker.has_task_at_work():
            return True
        if not self.tracker.has_free_thread():
            return False
        if self._thread_poll is None:
            self._thread_poll = self.loop.call_later(THREAD_POLL_SECONDS, self._poll_threads)
        return not (looks_at_threads and self.tracker.do_threads_only_wait())

    def _poll_threads(self) -> None:
        self._thread_poll = None
        if not self.is_closed:
            self._send_update(looks_at_threads=True)

    def _finish(self, result: Outcome | BaseException) -> None:
        if isinstance(result, Outcome) and self.unawaited_call is not None:
            result = self.unawaited_call
        if isinstance(result, Outcome):
            try:
                self.native.finish(*result)
            except _native.NativeError as fault:
                self.native.fail(json.dumps({"kind": "schema", "message": f"its result: {fault.args[1]}"}), [])
        else:
            self.native.fail(json.dumps(failure_of(result)), self._keys_behind(result))
        self.close()

    def _keys_behind(self, error: BaseException) -> list[str]:
        """Those of the effects whose errors the step has let through."""
        keys = []
        for raised in raised_together(error):
            if isinstance(raised, Error):
                keys.append(raised._key)
            elif isinstance(raised, (TimeoutError, asyncio.TimeoutError)):
                keys.append(self._last_fired)
        return [key for key in keys if key is not None]


def wait_for_cleanup() -> None:
    """Before an exit: lets the steps that have been put away leave their `with` and `finally` blocks."""
    process().take_pending_calls()
    deadline = time.monotonic() + CLEANUP_SECONDS
    while _unwinding and time.monotonic() < deadline:
        time.sleep(0.002)
