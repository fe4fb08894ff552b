"""The exceptions that Stepkeep raises, and how an exception becomes a run's error."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from . import _native

if TYPE_CHECKING:
    from ._reports import RunReport

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
TRACEBACK = "Traceback (most recent call last):"
# The kinds of error that a journal can hold. Any other is the step's own failure.
RECORDED_KINDS = "model tool timeout denied rejected expression schema patch limit join fail crash".split()


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int


class Error(Exception):
    """A call, a run or a request has failed."""

    kind: str = "fail"
    """Why, as in a run's `error`: `model`, `tool`, `timeout`, `denied`, `schema`, `limit`, `changed` and so on."""
    run: str | None = None
    """The id of the run that has failed."""
    step: str | None = None
    """The step that it failed in."""
    _key: str | None = None
    """That of the effect which has given a step this error."""


class Rejected(Error):
    """A person has turned down an approval, a question or a call. Its message ends with any reason they gave."""

    kind = "rejected"


class ToolError(Error):
    """A tool has failed. A tool can raise it to fail with just this message, and with no further try."""

    kind = "tool"


class InDoubt(Error):
    """For a tool to raise when it cannot tell whether its work was done. A person then settles the call."""

    kind = "tool"


class Waiting(Error):
    """A run that was started in one line waits at a gate. It is stored, and needs no process meanwhile."""

    kind = "waiting"

    def __init__(self, message: str, report: RunReport) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


class DefinitionError(Error):
    """A flow, a tool or an agent is wrongly declared."""

    kind = "definition"

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(message, place)
        self.message, self.place = message, place

    def __str__(self) -> str:
        return f"{self.place.file}:{self.place.line}: {self.message}" if self.place else self.message


# Tracebacks then show the names that users import.
for _class in Error, Rejected, ToolError, InDoubt, Waiting, DefinitionError:
    _class.__module__ = "stepkeep"


def error_of(kind: str, message: str, step: str | None = None) -> Error:
    error = {"rejected": Rejected, "tool": ToolError}.get(kind, Error)(message)
    error.kind, error.step = kind, step
    return error


@contextmanager
def native_errors() -> Iterator[None]:
    try:
        yield
    except _native.NativeError as error:
        raise error_of(*error.args) from None


def raised_together(error: BaseException, *, with_context: bool = False) -> list[BaseException]:
    """The exception, those that it was raised `from`, and the members of any group among them.

    With `with_context`, also those that were being handled.
    """
    found: list[BaseException] = []
    pending = [error]
    while pending:
        error = pending.pop(0)
        if not any(error is known for known in found):
            found.append(error)
            cause = error.__cause__ or (error.__context__ if with_context else None)
            pending += [*([] if cause is None else [cause]), *getattr(error, "exceptions", ())]
    return found


def failure_of(error: BaseException) -> dict[str, str]:
    """As a run records it."""
    # A `TaskGroup` wraps even a single error.
    inner: list[BaseException] = [*getattr(error, "exceptions", ())]
    if len(inner) == 1 and isinstance(inner[0], Error):
        error = inner[0]
    if isinstance(error, Error) and error.kind in RECORDED_KINDS:
        return {"kind": error.kind, "message": with_place(error)}
    return {"kind": "fail", "message": with_traceback(error)}


def summary(error: BaseException) -> str:
    """Its type and its message."""
    return _printable(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)


def with_traceback(error: BaseException) -> str:
    """The same, and then its traceback without Stepkeep's own frames."""
    trace = _users_part(error)
    return f"{summary(error)}\n\n{_printable(''.join(trace.format()))}" if trace.stack else summary(error)


def with_place(error: Error) -> str:
    """The message of one of Stepkeep's errors, with the user's frames. They lead into a tool's own traceback."""
    frames = _printable("".join(_users_part(error).stack.format()))
    message, heading, tools_frames = _printable(str(error)).partition(f"\n\n{TRACEBACK}")
    if not frames or isinstance(error, Rejected):
        return message + heading + tools_frames
    return f"{message}\n\n{TRACEBACK}\n{frames}{tools_frames}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    import difflib

    names = [*dict.fromkeys(known)]
    close = difflib.get_close_matches(name, names, n=1)
    return f"did you mean `{close[0]}`?" if close else f"there are {', '.join(f'`{name}`' for name in names)}"


def _users_part(error: BaseException) -> traceback.TracebackException:
    trace = traceback.TracebackException.from_exception(error)
    pending = [trace]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(PACKAGE_FOLDER)]
        pending += [cause for cause in (part.__cause__, part.__context__) if cause is not None]
        pending += getattr(part, "exceptions", None) or []
    return trace


def _printable(text: str) -> str:
    """JSON has no lone surrogates, which a file's name can hold."""
    return text.rstrip().encode(errors="backslashreplace").decode()
