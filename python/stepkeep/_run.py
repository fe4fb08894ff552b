"""A handle on one run, whether a runtime in this process or a server has it."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

from ._attachments import KEY, Attachment, Attachments, read_all
from ._errors import Error, error_of
from ._people import context_and_secrets
from ._values import dump_for_reader

if TYPE_CHECKING:
    from ._reports import Event, Gate, RunReport

T = TypeVar("T", covariant=True)

Json = dict[str, Any]


class RunAccess(Protocol):
    """The same requests as the HTTP API has, in plain JSON."""

    id: str

    async def report(self) -> Json: ...
    async def wait(self, until: Literal["gate", "idle", "ended"]) -> Json: ...
    async def output_without_report(self) -> str | None:
        """The output, if it can be had without a report."""

    async def decide(self, gate: str | None, decision: Json, digest: str | None, by: str | None) -> None: ...
    async def signal(self, event: str, value: str, by: str | None) -> None: ...
    async def steer(self, text: str, attachments: list[Any], interrupt: bool, by: str | None) -> None: ...
    async def attachment(self, id: str) -> bytes: ...
    async def cancel(self, by: str | None, keep: bool) -> Json: ...
    async def resume(self) -> None: ...
    async def fork(self, id: str | None, from_step: str | None, given: Json, by: str | None) -> RunAccess: ...
    async def export(self) -> str: ...
    def watch(self) -> AsyncIterator[Json]: ...


class Run(Generic[T]):
    """One run, whose output is a `T`. The run does not depend on its handles."""

    def __init__(self, access: RunAccess, read_output: Callable[[str], T] = json.loads) -> None:
        """A `Runtime` or a `Client` makes these."""
        self._access, self._read_output = access, read_output

    @property
    def id(self) -> str:
        return self._access.id

    async def report(self) -> RunReport:
        """How it stands now."""
        return _report_from(await self._access.report())

    async def wait(self) -> RunReport:
        """Waits until it has ended, or is at a gate with nothing running. It waits through timers."""
        return _report_from(await self._access.wait("gate"))

    async def output(self) -> T:
        """Waits until it has ended, however long its gates take. Returns its output, or raises its error."""
        if (text := await self._access.output_without_report()) is not None:
            return self._read_output(text)
        return self._output_in(_report_from(await self._access.wait("ended")))

    async def approve(
        self, gate: Gate | str | None = None, *, args: Mapping[str, Any] | None = None, by: str | None = None
    ) -> None:
        """Lets a gate through, with other arguments if `args` is given. A lone open gate need not be named.

        Given a `Gate`, it is refused if another approver has edited the arguments since that was read.
        """
        await self._decide(gate, {"decision": "approve", "args": None if args is None else dict(args)}, by)

    async def reject(self, gate: Gate | str | None = None, *, reason: str | None = None, by: str | None = None) -> None:
        """Turns a gate down. For a call in doubt, this says that it did not happen."""
        await self._decide(gate, {"decision": "reject", "reason": reason}, by)

    async def answer(self, value: Any, *, gate: Gate | str | None = None, by: str | None = None) -> None:
        """Answers a question. For a call in doubt, this says that it happened, and gives its result."""
        await self._decide(gate, {"decision": "answer", "value": value}, by)

    async def signal(self, event: str, value: Any = None, *, by: str | None = None) -> None:
        """Sends an event. One that comes early is kept until a step waits for it."""
        await self._access.signal(event, dump_for_reader(value, "the signal's value"), by)

    async def steer(
        self, message: str, *, interrupt: bool = False, attachments: Attachments = (), by: str | None = None
    ) -> None:
        """Adds a message to the turn that its agent is taking. It is refused if that ends first.

        With `interrupt`, the model, its reads and its shell are stopped, and its calls that wait for approval rejected.
        """
        await self._access.steer(message, read_all(attachments), interrupt, by)

    async def attachment(self, attachment: Mapping[str, Any]) -> bytes:
        """The bytes of an `Attachment` in its input, its output or its calls."""
        return Attachment(attachment).data or await self._access.attachment(attachment[KEY])

    async def cancel(self, *, keep: bool = False, by: str | None = None) -> RunReport:
        """Ends it, with its children, and undoes their calls unless `keep` is set. A write under way gets ten seconds.

        It returns before the end if an undo needs a person, or code that this runtime lacks.
        """
        return _report_from(await self._access.cancel(by, keep))

    async def resume(self) -> None:
        """Drives it on after a failure: the calls that failed are made again, and the rest are kept."""
        await self._access.resume()

    async def fork(
        self,
        *,
        from_step: str | None = None,
        id: str | None = None,
        secrets: Mapping[str, str] | None = None,
        by: str | None = None,
    ) -> Run[T]:
        """Starts a run on the same input that reuses this one's results, except from `from_step` on.

        It has this run's context, and only the `secrets` that it is given.
        """
        return Run(await self._access.fork(id, from_step, context_and_secrets(None, secrets), by), self._read_output)

    async def export(self) -> str:
        """Its whole journal as JSON Lines, for `stepkeep.testing.replay`."""
        return await self._access.export()

    async def watch(self) -> AsyncIterator[Event]:
        """What it does, from its beginning and as it happens, with its models' text. It ends with the run."""
        from ._reports import Event, from_json

        async for event in self._access.watch():
            yield from_json(Event, event)

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    async def _decide(self, gate: Gate | str | None, decision: Json, by: str | None) -> None:
        from ._reports import Gate

        if isinstance(gate, Gate) and gate.run != self.id:
            raise Error(f"that gate is of run `{gate.run}`, and this is run `{self.id}`")
        plain = json.loads(dump_for_reader(decision, "the decision"))
        # A run that has just been started may not have come to its gate.
        if gate is None and not (await self._access.report())["gates"]:
            await self._access.wait("idle")
        id, digest = (gate.id, gate.digest or None) if isinstance(gate, Gate) else (gate, None)
        await self._access.decide(id, plain, digest, by)

    def _output_in(self, report: RunReport) -> T:
        if report.error is not None:
            error = error_of(report.error.kind, report.error.message, report.error.step)
            error.run = self.id
            raise error
        if report.status == "cancelled":
            raise error_of("cancelled", f"run `{self.id}` was cancelled")
        return self._read_output(json.dumps(report.output))


def _report_from(fields: Json) -> RunReport:
    from ._reports import RunReport, from_json

    return from_json(RunReport, fields)
