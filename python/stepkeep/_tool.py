"""`@tool`: a function whose calls are recorded."""

from __future__ import annotations

import functools
import inspect
import json
import os
import re
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, cast, overload

from . import _effects, _native
from ._branches import current_branch
from ._callbacks import Callback, lost_connection
from ._errors import Error, InDoubt, ToolError, summary, with_traceback
from ._options import (
    Duration,
    Retry,
    check_choice,
    check_count,
    check_natively,
    optional_seconds,
    retry_options,
    seconds,
)
from ._people import ApproversOption, approvers_json
from ._process import process
from ._reminders import Remind, native_reminders, read_reminders
from ._signature import Signature
from ._source import is_async_function
from ._values import dump_for_reader, parse
from ._writes import TOOLS_WITH_UNDO, Key, check_key, key_rule, planned_tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._environment import Environment

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")

IDEMPOTENCY_KEY = "idempotency_key"

ALL_TOOLS: weakref.WeakSet[Tool[..., Any]] = weakref.WeakSet()


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    effect: Literal["read", "write", "destructive"]
    idempotent: bool
    approval: Literal["always", "never"] | bool | Callable[[dict[str, Any]], bool]
    approval_timeout: Duration
    approvers: ApproversOption
    retry: int | Retry
    timeout: Duration
    cache: Duration
    once: Key
    undo: Tool[..., Any]
    verify: Tool[..., Any]
    resend: bool
    rate_limit: str
    max_concurrency: int
    remind: Remind


class Tool(Generic[P, R]):
    """A function that a model or a step can call. In a step each call is recorded, and outside one it is plain."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        """Use `@tool`."""
        functools.update_wrapper(self, function, updated=())
        self._signature = signature = Signature(function, hidden=[IDEMPOTENCY_KEY])
        self.name = options.get("name", signature.name)
        self.description = options.get("description", signature.description)
        self._approval = options.get("approval")
        self._options = _read_options(self.name, signature, options)
        self._once, self._undo, self._verify = options.get("once"), options.get("undo"), options.get("verify")
        self._resends, self._reminders = options.get("resend", False), read_reminders(options.get("remind"))
        _check_write_options(signature, options)
        if signature.has_known_types():
            signature.check()
        ALL_TOOLS.add(self)
        if self._undo is not None:
            TOOLS_WITH_UNDO.add(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """In an `async def` step the call is awaited, and in a `def` step it blocks, whichever the tool itself is."""
        signature, branch = self._signature, current_branch()
        if branch is None:
            return cast(R, _call_outside_step(signature, args, kwargs))
        if IDEMPOTENCY_KEY in kwargs and IDEMPOTENCY_KEY in signature.python.parameters:
            raise TypeError(f"`{self.name}`: in a step, `{IDEMPOTENCY_KEY}` is filled in; leave it out")
        arguments = signature.fields.dump(signature.bind(args, kwargs))
        request = _effects.Request(
            self.name,
            lambda environment: _native.Effect.call(self._to_native(environment, for_model=False), arguments),
            lambda text: signature.result.load(text, f"the result of `{self.name}`"),
        )
        return cast(R, _effects.in_form_of(branch, request))

    def __reduce__(self) -> str:
        """It is pickled by its name, as a function is."""
        return str(getattr(self, "__qualname__", self.name))

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def _to_native(self, environment: Environment, *, for_model: bool) -> _native.Tool:
        return environment.cached(self, lambda: self._build(environment, for_model), for_model)

    def _build(self, environment: Environment, for_model: bool) -> _native.Tool:
        options = {**self._options, "description": self.description, "parameters": self._signature.fields.schema}
        callback = ToolCallback(environment, self.name, self._signature, self._signature.function, for_model)
        rule = _approval_rule(self._signature, self._approval) if callable(self._approval) else None
        fits = None if for_model else _result_rule(self._signature)
        writes: dict[str, object] = {
            "once": key_rule(self._once, self._signature.fields),
            "undo": self._undo and (self._undo._to_native(environment, for_model=False), self._file()),
            "verify": self._verify and (self._verify._to_native(environment, for_model=False), self._resends),
            "remind": native_reminders(self._reminders, environment),
        }
        return _native.Tool.function(process().bridge, json.dumps(options), callback, rule, fits, writes)

    def _file(self) -> str:
        """Not its module, since a script's has another name under the command."""
        code = getattr(inspect.unwrap(self._signature.function), "__code__", None)
        return "Python" if code is None else os.path.abspath(code.co_filename)


@overload
def tool(function: Callable[P, T], /, **options: Unpack[ToolOptions]) -> Tool[P, T]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, T]], Tool[P, T]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a tool of a `def` or `async def` function. A model is told its docstring, and the schema of its types.

    A parameter `idempotency_key` is filled in, and hidden from models. It is the same on each try of one call.

    Args:
        name: What models and the journal call it. By default, the function's name.
        description: In place of the docstring.
        effect: `read`, `write`, or the default `destructive`, for which a model's call waits for approval.
        idempotent: It is safe to repeat, so a call that was cut off is sent again. A `read` is, by default.
        approval: `always`, `never`, or a function of the arguments. It holds in every mode, and for steps too.
        approval_timeout: An approval that is still open after this long is rejected.
        approvers: They approve each call, or those that an `approval` function picks, and settle one in doubt.
        retry: The tries of one call in all. The default is one.
        timeout: For one try. The default is a minute.
        cache: How long the result of a `read` serves equal calls, also in later runs.
        once: A business key: a template over `args`, or a function of the arguments. Of all calls with one key, in any
            run, only the first is sent.
        undo: The tool that takes a call back if its run fails or is cancelled. Its parameters get the call's arguments
            of the same names, and one called `output` gets its result.
        verify: A `read` that looks for a call in doubt, with its arguments and its `idempotency_key`. It returns that
            call's result, or `None` if there was no such call.
        resend: A call that `verify` does not find is sent again, once. By default a person is asked.
        rate_limit: Such as `"5/s"`, for this tool's name across runs and processes.
        max_concurrency: The most calls at a time, likewise.
        remind: Tools to call if its gate stays open so long. Their parameters get the gate's fields of the same names.
    """
    if function is None:
        return lambda function: Tool(function, **options)
    if not callable(function):
        raise TypeError(f"`tool` takes a function; give a name as `@tool(name={function!r})`")
    return Tool(function, **options)


def _read_options(name: str, signature: Signature, options: ToolOptions) -> dict[str, Any]:
    signature.check_options("a tool", options, ToolOptions.__annotations__)
    if not re.fullmatch(r"[\w.-]+", name):
        raise signature.fault("a tool needs a name of letters, digits, `_`, `.` and `-`; give it `name=`")
    if signature.parameters and signature.parameters[0].name == "self":
        raise signature.fault("a journal cannot hold `self`; make the tool of a bound method, as `tool(shop.refund)`")
    effect, approval = options.get("effect", "destructive"), options.get("approval")
    check_choice(effect, "effect", ("read", "write", "destructive"))
    if not (approval is None or isinstance(approval, bool) or callable(approval)):
        check_choice(approval, "approval", ("always", "never"))
    if callable(approval) and is_async_function(approval):
        raise signature.fault("its `approval` rule must be a plain function, and not `async def`")
    if "cache" in options and effect != "read":
        raise signature.fault('only a tool with `effect="read"` can have a `cache`')
    for shared in "cache", "once", "undo":
        if shared in options and "name" not in options and _holds_own_data(signature.function):
            what = "a `cache`" if shared == "cache" else f"their `{shared}`"
            raise signature.fault(f"tools of one name share {what}, so a method or a closure needs its own `name=`")
    check_count(options.get("max_concurrency"), "max_concurrency")
    if (rate := options.get("rate_limit")) is not None:
        check_natively(lambda: _native.check_rate(str(rate)), "rate_limit")
    return {
        "name": name,
        "effect": effect,
        "idempotent": options.get("idempotent"),
        "approval": None if approval is None or callable(approval) else approval in (True, "always"),
        "approval_timeout": optional_seconds(options.get("approval_timeout"), "approval_timeout"),
        "approvers": approvers_json(options.get("approvers")),
        "retry": retry_options(options.get("retry", 1)),
        "timeout": seconds(options.get("timeout", 60), "timeout"),
        "cache": optional_seconds(options.get("cache"), "cache"),
        "rate_limit": rate,
        "max_concurrency": options.get("max_concurrency"),
    }


def _check_write_options(signature: Signature, options: ToolOptions) -> None:
    names = [parameter.name for parameter in signature.parameters]
    for option in "once", "undo", "verify":
        if option in options and options.get("effect") == "read":
            raise signature.fault(f'`{option}` has no effect on a tool with `effect="read"`')
    if "once" in options:
        check_key(options["once"], "once")
    if "undo" in options and planned_tool(options["undo"], "undo", [*names, "output"])._undo is not None:
        raise signature.fault(f"`{options['undo'].name}` has an `undo` itself, so it cannot be one")
    if "verify" in options and planned_tool(options["verify"], "verify", names)._options["effect"] != "read":
        raise signature.fault(f'a `verify` must be a read; give `{options["verify"].name}` `effect="read"`')
    if "resend" in options and "verify" not in options:
        raise signature.fault("`resend` has no effect without `verify`")


def _approval_rule(signature: Signature, rule: Callable[[dict[str, Any]], bool]) -> Callable[[str], bool]:
    return lambda arguments: bool(rule(signature.fields.load(json.loads(arguments))))


def _result_rule(signature: Signature) -> Callable[[str], bool]:
    def fits(result: str) -> bool:
        try:
            signature.result.load(result, "the result")
        except Error:
            return False
        return True

    return fits


def _holds_own_data(function: Callable[..., Any]) -> bool:
    inner = inspect.unwrap(function)
    return not inspect.isfunction(inner) or inner.__closure__ is not None


def _call_outside_step(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if IDEMPOTENCY_KEY not in signature.python.parameters:
        return signature.function(*args, **kwargs)
    key = kwargs.pop(IDEMPOTENCY_KEY, None) or os.urandom(16).hex()
    return signature.function(**signature.bind(args, kwargs), idempotency_key=key)


class ToolCallback(Callback):
    # The function has run, so a write must not be called failed.
    outcome_of_unfit_result = "unanswered"

    def __init__(
        self, environment: Environment, name: str, signature: Signature, function: Callable[..., Any], for_model: bool
    ) -> None:
        super().__init__(environment)
        self._name, self._signature, self._function, self._for_model = name, signature, function, for_model
        self._is_async = is_async_function(function)

    def is_async(self, request: Any) -> bool:
        return self._is_async

    def call(self, request: Any, reply: _native.Reply) -> Any:
        try:
            arguments = self._signature.fields.load(parse(request["arguments"]))
        except Error as fault:
            raise ToolError(str(fault)) from None
        if IDEMPOTENCY_KEY in self._signature.python.parameters:
            arguments[IDEMPOTENCY_KEY] = request[IDEMPOTENCY_KEY]
        caller = _effects.ToolCaller(
            request["run"], request["user"], request["mode"], self._environment, request["context"], request["secrets"]
        )
        _effects.TOOL_CALLER.set(caller)
        return self._function(**arguments)

    def dump(self, result: Any) -> str:
        what = f"the result of `{self._name}`"
        return dump_for_reader(result, what) if self._for_model else self._signature.result.dump(result, what)

    def describe_failure(self, error: BaseException) -> tuple[str, str]:
        return describe_tool_failure(error, self._for_model)


def describe_tool_failure(error: BaseException, for_model: bool) -> tuple[str, str]:
    if isinstance(error, ToolError):
        return "final", str(error)
    if isinstance(error, InDoubt):
        return "unanswered", str(error)
    if lost_connection(error):
        return "unanswered", summary(error)
    # A model can do nothing with a traceback, and should not learn the paths in one.
    return "transient", summary(error) if for_model else with_traceback(error)
