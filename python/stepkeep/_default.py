"""The runtime behind `kickoff` and `run`: the one that the command would use in this folder."""

from __future__ import annotations

import asyncio
import os
import shlex
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from ._effects import TOOL_CALLER
from ._errors import Error, Waiting
from ._people import RunOptions, run_options_json
from ._process import block, process
from ._run import Run
from ._runnable import Runnable, with_attachments
from ._runtime import LocalRun, Runtime

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._reports import RunReport

T = TypeVar("T")


class Default:
    stand_in: Runtime | None = None
    """A test's runtime, while that is open."""
    importing: str | None = None
    """The file that the command is importing."""

    def __init__(self) -> None:
        self._runtime: Runtime | None = None
        self._opened_in: object = None
        self._lock = threading.Lock()

    def runtime(self) -> Runtime:
        if self.importing is not None:
            raise Error('importing this file starts a run; put that under `if __name__ == "__main__":`')
        # A run that a tool starts must not escape the store, the hooks and the mode of the tool's own.
        if (caller := TOOL_CALLER.get()) is not None:
            own = caller.environment.runtime
            if caller.mode == "read-only" or (own is not None and own._has_bound):
                why = "in a read-only run" if caller.mode == "read-only" else "where `concurrency` may leave it no room"
                raise Error(f"a tool cannot start a run {why}; give the agent or the flow itself as the tool")
            if own is not None:
                return own
        if self.stand_in is not None:
            return self.stand_in
        # A runtime reads its keys when it opens, and a notebook sets them as it goes.
        surroundings = process(), os.getcwd(), dict(os.environ)
        with self._lock:
            if self._runtime is None or self._runtime._native is None or surroundings != self._opened_in:
                self._runtime, self._opened_in = Runtime(), surroundings
            return self._runtime


DEFAULT = Default()


async def run_to_end(
    flow: Runnable[T],
    inputs: Any,
    runtime: Runtime | None = None,
    *,
    on_state: Callable[[dict[str, Any]], None] | None = None,
    **options: Unpack[RunOptions],
) -> T:
    runtime = runtime or DEFAULT.runtime()
    inputs = with_attachments(inputs, options.get("attachments"))
    starting = asyncio.ensure_future(runtime._start(flow, inputs, run_options_json(options)))
    try:
        return await _result_of(await asyncio.shield(starting), flow, on_state)
    except asyncio.CancelledError:
        # The caller has no handle on the run, so it must not go on behind their back.
        with suppress(Error):
            await (await starting).interrupt()
        raise


async def _result_of(access: LocalRun, flow: Runnable[T], on_state: Callable[[dict[str, Any]], None] | None) -> T:
    run = Run(access, flow._read_output)
    # As with the command, running a failed run's id again is how it is resumed.
    if not access.is_new and (await run.report()).status == "failed":
        # One that cannot be resumed gives its own error below.
        with suppress(Error):
            await run.resume()
    if on_state is None and (output := await access.output_without_report()) is not None:
        return flow._read_output(output)
    report = await run.wait()
    if on_state is not None:
        on_state(report.state)
    if report.status == "waiting":
        raise Waiting(_next_move(report), report)
    try:
        return run._output_in(report)
    except Error as error:
        if report.status == "failed" and sys.version_info >= (3, 11):
            error.add_note(f"A call with id={report.id!r} goes on from the failure.")
        raise


def block_to_end(flow: Runnable[T], inputs: Any, **options: Any) -> T:
    return block(run_to_end(flow, inputs, DEFAULT.runtime(), **options))


def _next_move(report: RunReport) -> str:
    run = shlex.quote(report.id)
    lines = [f"run {report.id} is waiting:", *(f"  {gate.id} ({gate.kind}): {gate.prompt}" for gate in report.gates)]
    lines.append(f"`stepkeep show {run}` says how to decide, and a call with id={report.id!r} gets the result")
    return "\n".join(lines)
