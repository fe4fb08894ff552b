"""How a step makes an effect, from `async def` and from `def` code."""

from __future__ import annotations

import asyncio
import contextvars
import json
import sys
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from . import _native
from ._attempt import Answer
from ._branches import Branch, current_branch
from ._errors import Error, error_of
from ._source import calling_place

if TYPE_CHECKING:
    from ._environment import Environment
    from ._reports import RunInfo

T = TypeVar("T")


class ToolCaller(NamedTuple):
    run_id: str
    user: str
    mode: str
    environment: Environment
    context: dict[str, Any]
    secrets: dict[str, str]


TOOL_CALLER: contextvars.ContextVar[ToolCaller | None] = contextvars.ContextVar("stepkeep_caller", default=None)


@dataclass(slots=True)
class Request(Generic[T]):
    """An effect that a step is about to make."""

    name: str
    make: Callable[[Environment], _native.Effect]
    read: Callable[[str], T]
    again: Callable[[Error], Request[T]] | None = None
    """What to ask for instead if `read` refuses the answer."""

    def prepare(self, branch: Branch) -> _native.Effect:
        if branch.attempt.unawaited_call is not None:
            raise branch.attempt.unawaited_call
        try:
            return self.make(branch.attempt.environment)
        except _native.NativeError as fault:
            raise error_of(fault.args[0], f"`{self.name}`: {fault.args[1]}") from None

    def result(self, branch: Branch, answer: Answer) -> T | Request[T]:
        if not answer.is_ok:
            failure = json.loads(answer.text)
            error = error_of(failure["kind"], failure["message"])
            error._key = answer.key
            raise error
        try:
            return self.read(answer.text)
        except Error as fault:
            if self.again is not None:
                return self.again(fault)
            branch.attempt.native.note_unfit(answer.key)
            fault._key = answer.key
            raise


def is_async(branch: Branch) -> bool:
    """Whether the caller runs on the steps' loop, and so must await its effects."""
    return asyncio._get_running_loop() is branch.attempt.loop


def _branch_for(request: Request[Any]) -> Branch:
    branch = current_branch()
    if branch is None:
        hint = "; give the tool `approval=` or make it a flow" if TOOL_CALLER.get() else ""
        raise Error(f"`{request.name}` works only in a step of a flow{hint}")
    return branch


def awaited(request: Request[T], blocking_form: str) -> Coroutine[Any, Any, T]:
    branch = _branch_for(request)
    if not is_async(branch):
        raise Error(f"`{request.name}` must be awaited, and this is a `def` step or a thread; use `{blocking_form}`")
    return PendingCall(branch, request)


def blocking(request: Request[T], async_form: str) -> T:
    branch = _branch_for(request)
    if is_async(branch):
        raise Error(f"`{request.name}` would block, and this step is `async def`; use `await {async_form}`")
    if asyncio._get_running_loop() is not None:
        raise Error(f"`{request.name}` is called on an event loop that the step has started; make the step `async def`")
    result: T | Request[T] = request
    while isinstance(result, Request):
        result = result.result(branch, branch.attempt.perform_blocking(branch, result.prepare(branch)))
    return result


def in_form_of(branch: Branch, request: Request[T]) -> T | Coroutine[Any, Any, T]:
    """Something to await in an `async def` step, and the result itself in a `def` step."""
    return PendingCall(branch, request) if is_async(branch) else blocking(request, request.name)


async def _perform(request: Request[T]) -> T:
    branch = _branch_for(request)
    result: T | Request[T] = request
    while isinstance(result, Request):
        result = result.result(branch, await branch.attempt.perform(branch, result.prepare(branch)))
    return result


class PendingCall(Coroutine[Any, Any, T]):
    """A coroutine that fails its step if it is dropped unawaited. A forgotten `await` must not skip an approval."""

    __slots__ = ("_attempt", "_coroutine", "_is_used", "_name", "_place")

    def __init__(self, branch: Branch, request: Request[T]) -> None:
        self._attempt, self._name, self._place = branch.attempt, request.name, calling_place()
        self._coroutine, self._is_used = _perform(request), False

    def __await__(self) -> Generator[Any, None, T]:
        self._is_used = True
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        self._is_used = True
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        self._is_used = True
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._is_used = True
        self._coroutine.close()

    def __del__(self) -> None:
        if self._is_used:
            return
        self._coroutine.close()
        # A task that is cancelled rightly drops the calls that it was handed.
        (file, line), dropper = self._place, sys._getframe(0).f_back
        is_dropped_at_once = dropper is not None and (dropper.f_code.co_filename, dropper.f_lineno) == self._place
        if is_dropped_at_once or not self._attempt.has_cancelled_task:
            self._attempt.unawaited_call = Error(
                f"`{self._name}` was called at {file}:{line} and never awaited; add `await`"
            )


def current_run() -> RunInfo:
    """The run that this step or tool works for."""
    from ._reports import RunInfo

    if (branch := current_branch()) is not None:
        attempt = branch.attempt.native
        return RunInfo(attempt.run_id, attempt.user, json.loads(attempt.context()))
    if (caller := TOOL_CALLER.get()) is not None:
        return RunInfo(caller.run_id, caller.user, caller.context, caller.secrets)
    raise Error("`current_run` works only in a step, or in a tool that a run has called")
