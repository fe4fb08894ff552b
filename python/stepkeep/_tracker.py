"""The tasks and threads of one attempt: which are at work, and cancelling them."""

from __future__ import annotations

import asyncio
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ._branches import Activity, Branch, activity_of_task, waits_for_other_threads


class Tracker:
    def __init__(self, note_branch: Callable[[str, bool], None] | None) -> None:
        """`note_branch` is told when a branch begins or ceases to be at work or in a queue."""
        self.moved: set[Branch] = set()
        """Only these are looked at again, so an update does not cost the number of branches."""
        self._note_branch = note_branch
        self._tasks: set[Branch] = set()
        self._working: set[Branch] = set()
        self._queuing: set[Branch] = set()
        self._threads: set[Branch] = set()

    def add_task(self, branch: Branch, task: asyncio.Task[Any]) -> None:
        if branch.is_users:
            branch.task = task
            self._tasks.add(branch)

    def add_thread(self, branch: Branch) -> None:
        self._threads.add(branch)
        if self._note_branch is not None and branch.parent is not None:
            self._note_branch(branch.path, True)

    def remove_thread(self, branch: Branch) -> None:
        self._threads.discard(branch)
        if self._note_branch is not None:
            self._note_branch(branch.path, False)

    def update(self) -> None:
        for branch in self.moved & self._tasks:
            activity, was_active = activity_of_task(branch), branch in self._working or branch in self._queuing
            self._working.discard(branch)
            self._queuing.discard(branch)
            if activity is not Activity.WAITING:
                (self._working if activity is Activity.WORKING else self._queuing).add(branch)
            if self._note_branch is not None and was_active == (activity is Activity.WAITING):
                self._note_branch(branch.path, not was_active)
            if branch.task is not None and branch.task.done():
                self._tasks.discard(branch)
        self.moved.clear()

    def is_at_work(self, branch: Branch) -> bool:
        return branch in self._working

    def has_task_at_work(self) -> bool:
        return bool(self._working)

    def has_free_thread(self) -> bool:
        """Whether one does not wait for an effect. It may still wait for another thread."""
        return not all(branch.waits for branch in [*self._threads])

    def do_threads_only_wait(self) -> bool:
        """Whether each waits for an effect, for another thread, or for a place in a pool that those hold up."""
        threads, frames = [*self._threads], sys._current_frames()
        others = [branch for branch in threads if not branch.waits and branch.thread is not None]
        return any(branch.waits for branch in threads) and all(
            waits_for_other_threads(branch, frames.get(branch.thread or 0)) for branch in others
        )

    def cancel_tasks(self) -> None:
        """Each after the one that started it has ended, and only if that has not passed its own cancel on.

        A second cancel would cut a task's `finally` short.
        """
        alive = {branch for branch in self._tasks if branch.task is not None and not branch.task.done()}
        if not alive:
            # With its cycles broken, the attempt is freed at once.
            for branch in self._tasks:
                branch.task = None
            self._tasks.clear()
            self.moved.clear()
            return
        below: defaultdict[Branch | None, list[Branch]] = defaultdict(list)
        for branch in alive:
            above = branch.parent
            while above is not None and above not in alive:
                above = above.parent
            below[above].append(branch)
            branch.was_cancelled = False

        def cancel_below(above: Branch | None) -> None:
            for branch in below[above]:
                if branch.task is not None:
                    if not branch.was_cancelled:
                        branch.task.cancel()
                    branch.task.add_done_callback(lambda _, branch=branch: cancel_below(branch))  # type: ignore[misc]

        cancel_below(None)
