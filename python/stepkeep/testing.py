"""Testing flows with no key, no disk and no waiting."""

from __future__ import annotations

import difflib
import json
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _native, _runtime, sync
from ._agent import Agent
from ._callbacks import Callback
from ._class_flow import Startable, runnable
from ._default import DEFAULT
from ._environment import Environment
from ._errors import Error, Waiting, native_errors
from ._options import Duration, seconds
from ._process import block, operate, process
from ._reports import RunReport, from_json
from ._source import is_async_function
from ._tool import ALL_TOOLS, IDEMPOTENCY_KEY, Tool, ToolCallback, describe_tool_failure
from ._values import dump_for_reader
from .hooks import Hook
from .model import Model, Reply, Request, ToolCall

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Runtime", "Script", "call", "replay"]


class Script(Model):
    """A model that gives prepared replies in order, and fails when they have run out.

    A reply is text, a `call`, a `Reply`, or any other value, which is given as JSON.
    """

    def __init__(self, *replies: Any) -> None:
        self._replies = deque(map(_reply_of, replies))
        self.requests: list[Request] = []
        """What it has been asked so far."""

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        if not self._replies:
            raise Error(f"the script has no reply for call {len(self.requests)}")
        return self._replies.popleft()


def call(tool: Tool[..., Any] | str, /, **arguments: Any) -> Reply:
    """The reply of a model that calls this tool."""
    return Reply(calls=[ToolCall(tool if isinstance(tool, str) else tool.name, arguments)])


def _reply_of(reply: Any) -> Reply:
    if isinstance(reply, Reply):
        return reply
    return Reply(reply if isinstance(reply, str) else dump_for_reader(reply, "a reply of the script"))


class Runtime(sync.Runtime):
    """A runtime in memory, with a clock of its own. It reads no `.env` or `stepkeep.toml`.

    Waiting for a run skips its timers, and raises `Waiting` where it would never end. Inside the `with` block,
    `kickoff` and `run` use this runtime too.
    """

    _service: _TestRuntime

    def __init__(
        self,
        *,
        model: Model | str | None = None,
        tools: Mapping[Tool[..., Any] | str, Any] | None = None,
        flows: Iterable[Startable] = (),
        mode: _runtime.Mode = "ask",
        hooks: Iterable[Hook] = (),
    ) -> None:
        """
        Args:
            model: It answers for every agent, whatever model that names. With none, a call to any model fails.
            tools: Stand-ins, by tool or by name, for tools of any type. Each is a function, or else the result. The
                tool's own options, such as `approval`, still hold. Other tools are really called.
        """
        self._service = _TestRuntime(model or Script(), tools or {}, flows=flows, mode=mode, hooks=hooks)

    def advance(self, by: Duration) -> None:
        """Moves the clock on, once the runs have come as far as they can. Timers on the way fire in order."""
        block(self._service.advance(seconds(by, "by")))

    def __enter__(self) -> Self:
        self._outer, DEFAULT.stand_in = DEFAULT.stand_in, self._service
        return self

    def __exit__(self, *error: object) -> None:
        DEFAULT.stand_in = self._outer
        self.close()


class _TestRuntime(_runtime.Runtime):
    def __init__(self, model: Model | str, tools: Mapping[Tool[..., Any] | str, Any], **options: Any) -> None:
        self._forced_model, self._tools = model, tools
        super().__init__(_runtime.IN_MEMORY, settings=None, **options)

    async def advance(self, by: float) -> None:
        await self._operate(partial(self._open().advance_clock, by))

    def _test_options(self) -> dict[str, Any]:
        return {"manual_clock": True, "model": self._environment.models.names_of(self._forced_model)[1]}

    def _stand_ins(self) -> Mapping[str, Callback]:
        callbacks: dict[str, Callback] = {}
        for tool, stand_in in self._tools.items():
            function = stand_in if callable(stand_in) else partial(_returning, stand_in)
            if isinstance(tool, str):
                _check_spelling(tool)
                callbacks[tool] = _StandIn(self._environment, function)
            else:
                callbacks[tool.name] = ToolCallback(
                    self._environment, tool.name, tool._signature, _lenient(function), False
                )
        return callbacks

    async def _wait(self, run: _native.Run, until: str) -> dict[str, Any]:
        """Nothing else would move the clock, or decide a gate."""
        while (report := await super()._wait(run, "idle"))["status"] == "waiting" and until != "idle":
            if report["gates"] and until == "gate":
                break
            if report["gates"] or not await self._operate(partial(self._open().advance_clock, None)):
                message = f"run {run.id} would wait for ever, for {'; '.join(report['waiting_for'])}"
                raise Waiting(message, from_json(RunReport, report))
        return report


def _check_spelling(name: str) -> None:
    """A misspelt stand-in would let the real tool run. The names of declared tools are not known here."""
    known = {tool.name for tool in [*ALL_TOOLS]}
    if name not in known and (close := difflib.get_close_matches(name, known, n=1, cutoff=0.8)):
        warnings.warn(f"no Python tool is called `{name}`; did you mean `{close[0]}`?", stacklevel=2)


def _returning(result: Any, /, **arguments: Any) -> Any:
    if isinstance(result, BaseException):
        raise result
    return result


def _lenient(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in need not take the idempotency key."""
    if IDEMPOTENCY_KEY in getattr(getattr(function, "__code__", None), "co_varnames", ()):
        return function

    def without_key(**arguments: Any) -> Any:
        arguments.pop(IDEMPOTENCY_KEY, None)
        return function(**arguments)

    without_key.__wrapped__ = function  # type: ignore[attr-defined]
    return without_key


class _StandIn(Callback):
    """For a tool that is known only by name. It gets its arguments as plain JSON."""

    def __init__(self, environment: Environment, function: Callable[..., Any]) -> None:
        super().__init__(environment)
        self._function = function

    def is_async(self, request: Any) -> bool:
        return is_async_function(self._function)

    def call(self, request: Any, reply: _native.Reply) -> Any:
        return self._function(**json.loads(request["arguments"]))

    def dump(self, result: Any) -> str:
        return dump_for_reader(result, "the result of a stand-in")

    def describe_failure(self, error: BaseException) -> tuple[str, str]:
        return describe_tool_failure(error, for_model=False)


def replay(export: str | os.PathLike[str], flow: Startable) -> None:
    """Runs `flow` with every call answered from a run's export. Nothing is called or stored.

    Args:
        export: The text from `Run.export`, or a file that `stepkeep export` wrote.

    Raises:
        AssertionError: The flow makes other requests, or ends otherwise. It says where.
    """
    __tracebackhide__ = True
    if not isinstance(export, str) or not export.lstrip().startswith("{"):
        with open(export, encoding="utf-8") as file:
            export = file.read()
    with Environment.without_store() as environment:
        with native_errors():
            # An agent's run keeps the type of its answer. A manifest is taken as it is now, as code is.
            program = runnable(flow)._program(environment, _kept_in(export) if isinstance(flow, Agent) else None)
        difference = block(operate(partial(environment.host.replay, process().bridge, export, program)))
    if difference is not None:
        raise AssertionError(difference)


def _kept_in(export: str) -> Any:
    with suppress(ValueError, LookupError, TypeError):
        return json.loads(export.lstrip().partition("\n")[0])["definition"]["python"]["kept"]
    return None
