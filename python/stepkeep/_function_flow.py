"""`@flow`: a function as a flow of one step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, cast, overload

from . import _effects, _native
from ._branches import current_branch
from ._code_flow import CodeFlow, FlowOptions, Prepared
from ._graph import Graph
from ._options import NO_LIMITS, Duration, Limits, Retry, Trigger, check_name, optional_seconds, retry_options
from ._reminders import Remind, read_reminders
from ._runnable import run_async, run_blocking
from ._signature import Signature
from ._source import calling_frame
from ._steps import Step
from ._writes import Concurrency

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._people import RunOptions

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T", covariant=True)
Output = TypeVar("Output")


class FunctionFlowOptions(TypedDict, total=False):
    name: str
    description: str
    limits: Limits
    triggers: Sequence[Trigger]
    retry: int | Retry
    timeout: Duration
    remind: Remind
    stream: bool
    concurrency: Concurrency


class FunctionFlow(CodeFlow[T], Generic[P, R, T]):
    """A flow that is one function. Calling it starts a run, or in a step a child run.

    `R` is what a call returns, and `T` the flow's output. They differ for an `async def`.
    """

    def __init__(self, function: Callable[P, R], **options: Unpack[FunctionFlowOptions]) -> None:
        """Use `@flow`."""
        functools.update_wrapper(self, function, updated=())
        self._signature = signature = Signature(function)
        signature.check_options("a flow", options, FunctionFlowOptions.__annotations__)
        self.name, self._module = options.get("name", signature.name), calling_frame().f_globals
        check_name(self.name, "a flow")
        self._options = FlowOptions(
            description=options.get("description", signature.description),
            limits=options.get("limits", NO_LIMITS),
            triggers=[*options.get("triggers", ())],
            concurrency=options.get("concurrency"),
        )
        retry, timeout = retry_options(options.get("retry", 1)), optional_seconds(options.get("timeout"), "timeout")
        reminders = read_reminders(options.get("remind"))
        self._step = Step(
            signature=signature,
            is_start=True,
            retry=retry,
            timeout=timeout,
            reminders=reminders,
            stream=options.get("stream", False),
        )
        if signature.has_known_types():
            signature.check()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        inputs = self._signature.bind(args, kwargs)
        if (branch := current_branch()) is not None:
            return cast(R, _effects.in_form_of(branch, self._child_request(inputs)))
        return cast(R, run_async(self, inputs) if self._signature.is_async else run_blocking(self, inputs))

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, T]:
        """The same as a call, with the run's options. With the `id` of a stored run, that run goes on."""
        return run_async(self, inputs, **options)

    def kickoff(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> T:
        """The same as `run`, for blocking code."""
        return run_blocking(self, inputs, **options)

    @functools.cached_property
    def _graph(self) -> Graph:
        # The step has the flow's name, so the function can be renamed while runs wait.
        return Graph(self.name, {self.name: self._step}, self._signature.place)

    def _prepare(self, step: str, attempt: _native.Attempt) -> Prepared:
        return self._signature.function, lambda: None


class FlowDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, Output]], /
    ) -> FunctionFlow[P, Coroutine[Any, Any, Output], Output]: ...
    @overload
    def __call__(self, function: Callable[P, Output], /) -> FunctionFlow[P, Output, Output]: ...


@overload
def flow(
    function: Callable[P, Coroutine[Any, Any, Output]], /, **options: Unpack[FunctionFlowOptions]
) -> FunctionFlow[P, Coroutine[Any, Any, Output], Output]: ...
@overload
def flow(
    function: Callable[P, Output], /, **options: Unpack[FunctionFlowOptions]
) -> FunctionFlow[P, Output, Output]: ...
@overload
def flow(**options: Unpack[FunctionFlowOptions]) -> FlowDecorator: ...
def flow(function: Callable[..., Any] | None = None, /, **options: Unpack[FunctionFlowOptions]) -> Any:
    """Makes a flow of one step from a `def` or `async def` function. Its parameters are the fields of the input.

    After a wait or a crash the function runs again from its top, and the journal answers the calls that it has made.

    Args:
        name: A stored run finds its flow again by this. By default, the function's name.
        description: In place of the docstring.
        limits: Budgets for a run.
        triggers: What starts runs by itself.
        retry: Attempts in all. After a write has succeeded, a new attempt goes on from the failure and repeats none.
        timeout: Fails an attempt that takes longer, waiting included.
        remind: Tools to call if one of its gates stays open so long. Their parameters get the gate's fields by name.
        stream: The run's user is shown what its agents write. By default they see only its output.
        concurrency: Bounds how many runs of one key go on at a time.
    """
    if function is None:
        return lambda function: FunctionFlow(function, **options)
    if not callable(function):
        raise TypeError(f"`flow` takes a function; give a name as `@flow(name={function!r})`")
    return FunctionFlow(function, **options)
