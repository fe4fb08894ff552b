"""The blocking forms: for `def` steps, and for hosts with no event loop. Each works as its async namesake does."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from . import _effects, _run, _runtime, _service, _waits
from ._class_flow import Flow, Startable
from ._declared_tools import Tools
from ._options import Duration
from ._people import Approval, ApproversOption
from ._process import block
from ._runnable import Runnable

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._attachments import Attachments
    from ._people import RunOptions
    from ._reports import Conversation, Event, Gate, Memory, RunReport, RunSummary, Status, UpgradeReport
    from .hooks import Hook
    from .model import Model

__all__ = ["Client", "Run", "Runtime", "approve", "ask", "call", "event", "now", "random", "sleep"]

T = TypeVar("T")
Output = TypeVar("Output", covariant=True)


def approve(prompt: str, *, approvers: ApproversOption = None) -> Approval:
    """Waits until a person approves, or all of `approvers`, and returns who did. Raises `Rejected` if one does not."""
    return _effects.blocking(_waits.approve_request(prompt, approvers), "stepkeep.approve")


@overload
def ask(prompt: str, *, approvers: ApproversOption = None) -> str: ...
@overload
def ask(prompt: str, answer: type[T], *, approvers: ApproversOption = None) -> T: ...
@overload
def ask(prompt: str, answer: Any, *, approvers: ApproversOption = None) -> Any: ...
def ask(prompt: str, answer: Any = str, *, approvers: ApproversOption = None) -> Any:
    """Waits for a person's answer, which must fit the type `answer`. Raises `Rejected` if they decline."""
    return _effects.blocking(_waits.ask_request(prompt, answer, approvers), "stepkeep.ask")


@overload
def event(name: str, value: type[T]) -> T: ...
@overload
def event(name: str, value: Any = ...) -> Any: ...
def event(name: str, value: Any = Any) -> Any:
    """Waits for a signal with this name, or takes one that came early."""
    return _effects.blocking(_waits.event_request(name, value), "stepkeep.event")


def sleep(seconds: Duration | datetime) -> None:
    """Waits so long, or until then, on a timer in the journal."""
    _effects.blocking(_waits.sleep_request(seconds), "stepkeep.sleep")


def now() -> datetime:
    """The time in UTC, as it was when the step first came here."""
    return _effects.blocking(_waits.now_request(), "stepkeep.now")


def random() -> float:
    """A number from 0 up to 1 that stays the same when the step runs again."""
    return _effects.blocking(_waits.random_request(), "stepkeep.random")


def call(tools: Tools, name: str, /, **arguments: Any) -> Any:
    """Calls one of these declared tools."""
    return _effects.blocking(tools._request(name, arguments), "tools.call")


class Run(Generic[Output]):
    """One run. See `stepkeep.Run`."""

    def __init__(self, run: _run.Run[Output]) -> None:
        """A `Runtime` or a `Client` makes these."""
        self._run = run

    @property
    def id(self) -> str:
        return self._run.id

    def report(self) -> RunReport:
        """How it stands now."""
        return block(self._run.report())

    def wait(self) -> RunReport:
        """Waits until it has ended, or is at a gate with nothing running."""
        return block(self._run.wait())

    def output(self) -> Output:
        """Waits until it has ended. Returns its output, or raises its error."""
        return block(self._run.output())

    def approve(
        self, gate: Gate | str | None = None, *, args: Mapping[str, Any] | None = None, by: str | None = None
    ) -> None:
        """Lets a gate through. It may be left out if just one is open."""
        block(self._run.approve(gate, args=args, by=by))

    def reject(self, gate: Gate | str | None = None, *, reason: str | None = None, by: str | None = None) -> None:
        """Turns a gate down."""
        block(self._run.reject(gate, reason=reason, by=by))

    def answer(self, value: Any, *, gate: Gate | str | None = None, by: str | None = None) -> None:
        """Answers a question, or gives the result of a call in doubt."""
        block(self._run.answer(value, gate=gate, by=by))

    def signal(self, event: str, value: Any = None, *, by: str | None = None) -> None:
        """Sends an event."""
        block(self._run.signal(event, value, by=by))

    def steer(
        self, message: str, *, interrupt: bool = False, attachments: Attachments = (), by: str | None = None
    ) -> None:
        """Adds a message to the turn that its agent is taking."""
        block(self._run.steer(message, interrupt=interrupt, attachments=attachments, by=by))

    def attachment(self, attachment: Mapping[str, Any]) -> bytes:
        """The bytes of an `Attachment` in its input, its output or its calls."""
        return block(self._run.attachment(attachment))

    def cancel(self, *, keep: bool = False, by: str | None = None) -> RunReport:
        """Ends it, with its children, and undoes their calls unless `keep` is set."""
        return block(self._run.cancel(keep=keep, by=by))

    def resume(self) -> None:
        """Drives it on after a failure."""
        block(self._run.resume())

    def fork(
        self,
        *,
        from_step: str | None = None,
        id: str | None = None,
        secrets: Mapping[str, str] | None = None,
        by: str | None = None,
    ) -> Run[Output]:
        """Starts a run on the same input that reuses this one's results, except from `from_step` on."""
        return Run(block(self._run.fork(from_step=from_step, id=id, secrets=secrets, by=by)))

    def export(self) -> str:
        """Its whole journal as JSON Lines."""
        return block(self._run.export())

    def watch(self) -> Iterator[Event]:
        """What it does, from its beginning and as it happens."""
        events = self._run.watch()
        while (event := block(_next(events))) is not None:
            yield event

    def __repr__(self) -> str:
        return repr(self._run)


async def _next(events: AsyncIterator[Event]) -> Event | None:
    return await anext(events, None)


class _Service:
    _service: _service.Service

    @overload
    def start(
        self, flow: Runnable[T], inputs: Mapping[str, Any] | str | None = None, **options: Unpack[RunOptions]
    ) -> Run[T]: ...
    @overload
    def start(
        self,
        flow: Flow[Any] | type[Flow[Any]] | str,
        inputs: Mapping[str, Any] | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Run[Any]: ...
    def start(self, flow: Startable | str, inputs: Mapping[str, Any] | str | None = None, **options: Any) -> Run[Any]:
        """Starts a run in the background, and returns once it is stored."""
        return Run(block(self._service.start(flow, inputs, **options)))

    def get_run(self, id: str) -> Run[Any]:
        """A stored run."""
        return Run(block(self._service.get_run(id)))

    def runs(
        self,
        *,
        status: Status | None = None,
        flow: str | None = None,
        user: str | None = None,
        search: str | None = None,
        label: tuple[str, str] | None = None,
        limit: int = 100,
    ) -> list[RunSummary]:
        """Lists runs, newest first."""
        return block(self._service.runs(status=status, flow=flow, user=user, search=search, label=label, limit=limit))

    def gates(self) -> list[Gate]:
        """The open gates of all runs."""
        return block(self._service.gates())

    def conversations(self, *, user: str | None = None, topic: str | None = None) -> list[Conversation]:
        """What agents and teams have said on topics, in full."""
        return block(self._service.conversations(user=user, topic=topic))

    def upgrade(
        self,
        flow: Startable | str,
        *,
        runs: Iterable[str] | None = None,
        rename: Mapping[str, str] | None = None,
        dry_run: bool = False,
        by: str | None = None,
    ) -> UpgradeReport:
        """Moves runs to a flow as it now is: by default, all of its runs that are unfinished or can be resumed."""
        return block(self._service.upgrade(flow, runs=runs, rename=rename, dry_run=dry_run, by=by))

    def mint_token(
        self,
        user: str,
        *,
        flows: Iterable[Startable | str],
        context: Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        expires_in: Duration = 3600,
    ) -> str:
        """A short-lived token for a user's browser, with which they can start and see only these flows."""
        return block(
            self._service.mint_token(user, flows=flows, context=context, secrets=secrets, expires_in=expires_in)
        )

    def memories(self, user: str) -> list[Memory]:
        """What agents remember of a user, newest first."""
        return block(self._service.memories(user))

    def delete_memory(self, user: str, id: str) -> bool:
        """Returns whether it was there."""
        return block(self._service.delete_memory(user, id))

    def forget(self, user: str) -> None:
        """Removes a user's runs, conversations, memories and tokens."""
        block(self._service.forget(user))

    def close(self) -> None:
        """A runtime stops every run that it drives, and leaves it to be recovered."""
        block(self._service.close())

    def __enter__(self) -> Self:
        self._service._reopen()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Runtime(_Service):
    """A store, and the driving of its runs. Use it in `with`, or `close` it. See `stepkeep.Runtime`."""

    _service: _runtime.Runtime

    def __init__(
        self,
        store: _runtime.Path | None = None,
        *,
        flows: Iterable[Startable] = (),
        model: str | Model | None = None,
        mode: _runtime.Mode = "ask",
        hooks: Iterable[Hook] = (),
        concurrency: int | None = None,
        settings: _runtime.Path | None = ".",
    ) -> None:
        self._service = _runtime.Runtime(
            store, flows=flows, model=model, mode=mode, hooks=hooks, concurrency=concurrency, settings=settings
        )

    def add(self, *flows: Startable) -> None:
        """Makes flows, agents and teams known."""
        self._service.add(*flows)

    def recover(self) -> list[Run[Any]]:
        """Drives on the runs of known flows that crashed, are queued or have a timer."""
        return [Run(run) for run in block(self._service.recover())]

    def work(self) -> None:
        """Keeps driving whatever becomes due and firing triggers, until the runtime is closed."""
        block(self._service.work())

    def serve(self, *, token: str, host: str = "127.0.0.1", port: int = 7420) -> None:
        """Works, and serves the added flows with the HTTP API and the web UI, until the runtime is closed."""
        block(self._service.serve(token=token, host=host, port=port))


class Client(_Service):
    """Starts, watches and decides runs on a server. See `stepkeep.Client`."""

    def __init__(self, url: str = "http://127.0.0.1:7420", *, token: str | None = None) -> None:
        from . import _client

        self._service = _client.Client(url, token=token)
