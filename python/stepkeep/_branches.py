"""The lines of work in a step: its own code, and each task or thread that this starts.

Each branch numbers its effects by itself. So an effect has the same key when the step runs again, whatever the timing.
"""

from __future__ import annotations

import asyncio
import contextvars
import enum
import functools
import gc
import inspect
import threading
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from ._errors import Error
from ._source import Author, author_of, author_of_call, package_of

if TYPE_CHECKING:
    from ._attempt import Attempt


class Activity(enum.Enum):
    WORKING = enum.auto()
    """At something that is no effect, such as `asyncio.sleep` or a library's I/O."""
    WAITING = enum.auto()
    """For an effect, or for other branches to end."""
    QUEUING = enum.auto()
    """For a lock, a queue or an event."""


class Branch:
    __slots__ = (
        "_counts",
        "attempt",
        "effects_below",
        "is_users",
        "parent",
        "path",
        "task",
        "thread",
        "waits",
        "was_cancelled",
    )

    def __init__(self, attempt: Attempt, parent: Branch | None, path: str, is_users: bool = True) -> None:
        self.attempt, self.parent, self.path = attempt, parent, path
        self.is_users = is_users
        """Otherwise a library has started it, and may keep it after the step."""
        self.task: asyncio.Task[Any] | None = None
        self.thread: int | None = None
        self.was_cancelled = False
        self.waits = 0
        """The effects that it waits for."""
        self.effects_below = 0
        """The same, with those of its descendants."""
        self._counts: dict[str, int] = {}

    # Journals hold these keys: change nothing in how they are made.

    def next_key(self, prefix: str = "") -> str:
        number = self._counts.get(prefix, 0)
        self._counts[prefix] = number + 1
        return f"{self.path}{prefix}{number}"

    def child(self, name: str, is_users: bool = True) -> Branch:
        """Counting by name keeps its key apart from whatever else has been started, as by a library."""
        return Branch(self.attempt, self, self.next_key(f"{name}.") + "/", is_users)

    def continuation(self) -> Branch:
        """A branch that goes on with this one's numbers, while this one waits for it."""
        branch = Branch(self.attempt, self, self.path, self.is_users)
        branch._counts = self._counts
        return branch

    def count_wait(self, change: int) -> None:
        self.waits += change
        branch: Branch | None = self
        while branch is not None:
            branch.effects_below += change
            branch = branch.parent

    def is_on_users_behalf(self, frame: FrameType | None) -> bool:
        author = author_of_call(frame, self.attempt.package)
        return self.is_users if author is Author.STEPKEEP else author is Author.USER


TASK_BRANCH: contextvars.ContextVar[Branch | None] = contextvars.ContextVar("stepkeep_branch", default=None)


class ThreadState(threading.local):
    branch: Branch | None = None
    started_in: Attempt | None = None
    """For a thread that a library has started during a step. Whose work it does is not known."""


THREAD = ThreadState()


def current_branch() -> Branch | None:
    """`None` outside a step."""
    branch = THREAD.branch or TASK_BRANCH.get()
    if branch is None and THREAD.started_in is not None and not THREAD.started_in.is_closed:
        raise Error(
            "a library has started this thread during a step, so a call from it cannot be recorded; "
            "use `ThreadPoolExecutor`, `threading.Thread` or `asyncio.to_thread`"
        )
    return branch


def branch_name(work: Any) -> str:
    """For a coroutine or a function. Stepkeep's own go by one name, so that its next release finds the same keys."""
    while isinstance(work, functools.partial):
        # `asyncio.to_thread` wraps its function so.
        is_in_context = isinstance(getattr(work.func, "__self__", None), contextvars.Context)
        work = work.args[0] if is_in_context else work.func
    frame = getattr(work, "cr_frame", None)
    module = frame.f_globals.get("__name__") if frame else getattr(work, "__module__", None)
    name = getattr(work, "__name__", "")
    return name if name.isidentifier() and package_of(module or "") != "stepkeep" else "call"


def activity_of_task(branch: Branch) -> Activity:
    """Judged by the innermost code that it is suspended in."""
    if branch.waits or branch.task is None or branch.task.done():
        return Activity.WAITING
    activity = Activity.WAITING
    for frame in reversed([*_suspended_frames(branch.task.get_coro())]):
        module = frame.f_globals.get("__name__")
        if frame.f_code is asyncio.sleep.__code__:
            return Activity.WORKING
        if module in ("asyncio.locks", "asyncio.queues"):
            activity = Activity.QUEUING
        elif module not in ("asyncio.tasks", "asyncio.taskgroups", "asyncio.threads", "asyncio.mixins"):
            # A library waits in these same ways for its sockets.
            return activity if author_of(frame, branch.attempt.package) is Author.USER else Activity.WORKING
    return activity


def _suspended_frames(awaited: Any) -> Iterator[FrameType]:
    """Outermost first."""
    while awaited is not None:
        if inspect.iscoroutine(awaited):
            frame, awaited = awaited.cr_frame, awaited.cr_await
        elif inspect.isgenerator(awaited):
            frame, awaited = awaited.gi_frame, awaited.gi_yieldfrom
        elif inspect.isasyncgen(awaited):
            frame, awaited = awaited.ag_frame, awaited.ag_await
        else:
            # What steps an async generator, or wraps a coroutine, has no attribute for it.
            inner = (
                held for held in gc.get_referents(awaited) if inspect.isasyncgen(held) or inspect.iscoroutine(held)
            )
            frame, awaited = None, next(inner, None)
        if frame is not None:
            yield frame


def waits_for_other_threads(branch: Branch, frame: FrameType | None) -> bool:
    """Whether the user's code joins a thread or waits for a pool, with no time limit. `frame` is the innermost.

    Those waits end when the step is put away. One for a queue or an event would not.
    """
    if frame is None or frame.f_locals.get("timeout") not in (None, -1):
        return False
    if author_of_call(frame, branch.attempt.package) is not Author.USER:
        return False
    is_waiting = False
    while frame is not None and frame.f_globals.get("__name__") == "threading":
        if frame.f_code.co_name == "join":
            return True
        is_waiting, frame = frame.f_code.co_name == "wait", frame.f_back
    return is_waiting and frame is not None and frame.f_globals.get("__name__", "").startswith("concurrent.futures")
