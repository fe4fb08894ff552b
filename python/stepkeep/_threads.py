"""Threads: Stepkeep's own, for `def` steps and tools, and those that a step starts."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from types import FrameType
from typing import Any, TypeVar

from ._branches import TASK_BRANCH, THREAD, Branch, branch_name
from ._source import Author, author_of, author_of_call

T = TypeVar("T")

IDLE_SECONDS = 30


class Pool(Executor):
    """It has no bound, since a step on one thread waits for a tool on another. Its threads do not delay an exit."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0

    def start(self, job: Callable[[], object]) -> None:
        """The job must not raise."""
        with self._lock:
            needs_thread = self._idle == 0
            if not needs_thread:
                self._idle -= 1
        if needs_thread:
            threading.Thread(target=self._work, name="stepkeep-worker", daemon=True).start()
        self._jobs.put(job)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        self.start(job)
        return future

    def _work(self) -> None:
        while True:
            try:
                contextvars.Context().run(self._jobs.get(timeout=IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._idle > 0:
                        self._idle -= 1
                        return
            else:
                with self._lock:
                    self._idle += 1


class InBranch:
    """A function that runs as this branch, on whichever thread calls it."""

    def __init__(self, branch: Branch, function: Callable[..., Any]) -> None:
        self._branch, self._function = branch, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._branch.thread, THREAD.branch = threading.get_ident(), self._branch
        try:
            return self._function(*args, **kwargs)
        finally:
            THREAD.branch = None


@functools.cache
def follow_threads() -> None:
    """Makes each thread that a step starts a branch of it. Outside steps, nothing changes.

    Python gives a new thread nothing of its parent's context. A tool called there would look to be outside any flow,
    and would be called again each time that the step runs.
    """
    submit, start = ThreadPoolExecutor.submit, threading.Thread.start

    def submit_in_branch(pool: ThreadPoolExecutor, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        parent = THREAD.branch or TASK_BRANCH.get()
        if parent is None or isinstance(fn, InBranch):
            return submit(pool, fn, *args, **kwargs)
        branch = parent.child(branch_name(fn))
        future = submit(pool, InBranch(branch, fn), *args, **kwargs)
        branch.attempt.tracker.add_thread(branch)
        future.add_done_callback(lambda _: branch.attempt.remove_thread_soon(branch))
        return future

    def start_in_branch(thread: threading.Thread) -> None:
        if (parent := THREAD.branch or TASK_BRANCH.get()) is not None:
            _adopt(thread, parent, sys._getframe(1))
        start(thread)

    ThreadPoolExecutor.submit = submit_in_branch  # type: ignore[method-assign, assignment]
    threading.Thread.start = start_in_branch  # type: ignore[method-assign, assignment]


def _adopt(thread: threading.Thread, parent: Branch, starter: FrameType) -> None:
    run, attempt = thread.run, parent.attempt

    def run_in_branch(branch: Branch) -> None:
        attempt.tracker.add_thread(branch)
        try:
            InBranch(branch, run)()
        except asyncio.CancelledError:
            # The step has been put away.
            pass
        finally:
            attempt.remove_thread(branch)

    def run_for_library() -> None:
        THREAD.started_in = attempt
        run()

    if author_of(starter, attempt.package) is Author.USER:
        branch = parent.child(branch_name(getattr(thread, "_target", None)))
        thread.run = functools.partial(run_in_branch, branch)  # type: ignore[method-assign]
    elif author_of_call(starter, attempt.package) is not Author.STEPKEEP:
        thread.run = run_for_library  # type: ignore[method-assign]
