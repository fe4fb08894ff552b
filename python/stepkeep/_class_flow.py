"""`Flow`: a class whose methods are steps."""

from __future__ import annotations

import functools
import inspect
import json
import sys
import typing
from collections.abc import Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, cast

from . import _native
from ._code_flow import CodeFlow, FlowOptions, Prepared
from ._errors import DefinitionError, Error
from ._graph import Graph
from ._options import NO_LIMITS, Limits, Trigger, check_name
from ._runnable import Runnable, run_async, run_blocking
from ._signature import Signature
from ._source import calling_place, signature_of
from ._state import StateType, VisitState
from ._steps import ATTRIBUTE, Step
from ._writes import Concurrency

if TYPE_CHECKING:
    from typing_extensions import TypeVar, Unpack

    from ._people import RunOptions

    State = TypeVar("State", default=dict[str, Any])
else:
    State = typing.TypeVar("State")

# Where an instance keeps its state, apart from the user's own attributes.
STATE = "_stepkeep_state"


class Flow(Generic[State]):
    """A flow whose steps are its methods with `@start`, `@listen` or `@router`. Its output is that of its last step.

    `Flow[State]` has a typed `self.state`: a Pydantic model or a dataclass, with a default for each field. Otherwise it
    is a dict. The class takes `name`, `limits`, `triggers` and `concurrency`, as in
    `class Report(Flow, name="report")`.
    """

    _stepkeep: ClassVar[FlowClass]

    def __init_subclass__(
        cls,
        name: str | None = None,
        limits: Limits | None = None,
        triggers: Sequence[Trigger] = (),
        concurrency: Concurrency | None = None,
        **others: Any,
    ) -> None:
        super().__init_subclass__(**others)
        inherited = cls._stepkeep.options.limits if hasattr(cls, "_stepkeep") else NO_LIMITS
        description = inspect.cleandoc(cls.__doc__ or "")
        options = FlowOptions(
            description=description, limits=limits or inherited, triggers=[*triggers], concurrency=concurrency
        )
        cls._stepkeep = FlowClass(cls, cls.__name__ if name is None else name, options)

    @property
    def state(self) -> State:
        """In a step, the run's state as the visit began. What the step changes is recorded when it ends.

        Lists that grow merge with what parallel steps add. Any other change to a field that a parallel step has changed
        is an error. After `kickoff` or `run`, this is the state that the run ended with.
        """
        return cast(State, _state_of(self).get())

    @state.setter
    def state(self, value: State) -> None:
        _state_of(self).set(value)

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, Any]:
        """Returns its output. In a step it is a child run, and outside one a run of its own.

        With the `id` of a stored run, that run goes on.
        """
        return run_async(runnable(self), inputs, on_state=self._keep_state, **options)

    def kickoff(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Any:
        """The same as `run`, for blocking code."""
        return run_blocking(runnable(self), inputs, on_state=self._keep_state, **options)

    def _keep_state(self, state: dict[str, Any]) -> None:
        vars(self)[STATE] = VisitState(self._stepkeep.state, lambda: json.dumps(state))

    @classmethod
    def _repr_svg_(cls) -> str | None:
        """Jupyter shows this."""
        return _native.draw(json.dumps(cls._stepkeep.graph.shapes())) if cls is not Flow else None


def _state_of(flow: Flow[Any]) -> VisitState:
    if STATE not in vars(flow):
        flow._keep_state(flow._stepkeep.state.initial)
    return cast(VisitState, vars(flow)[STATE])


class FlowClass:
    """What all instances of one subclass share."""

    def __init__(self, cls: type[Flow[Any]], name: str, options: FlowOptions) -> None:
        check_name(name, "a flow")
        self.cls, self.name, self.options, self.place = cls, name, options, calling_place()
        self.steps = _steps_of(cls)
        # One with no start may be a base for others. It is refused when it is run or checked.
        if any(step.is_start for step in self.steps.values()):
            if all(step.signature.has_known_types() for step in self.steps.values()):
                _ = self.graph, self.state

    @functools.cached_property
    def graph(self) -> Graph:
        return Graph(self.name, self.steps, self.place)

    @functools.cached_property
    def state(self) -> StateType:
        for ancestor in self.cls.__mro__:
            for base in vars(ancestor).get("__orig_bases__", ()):
                origin, arguments = typing.get_origin(base), typing.get_args(base)
                is_flow = isinstance(origin, type) and issubclass(origin, Flow)
                if is_flow and arguments and not isinstance(arguments[0], typing.TypeVar):
                    return StateType(arguments[0], self.place)
        return StateType(Any, self.place)

    def takes_arguments(self) -> bool:
        parameters = signature_of(self.cls).parameters.values()
        return any(p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)

    @functools.cached_property
    def without_arguments(self) -> ClassFlow:
        if self.takes_arguments():
            message = f"`{self.cls.__name__}` takes arguments; make an instance of it, and give that"
            raise DefinitionError(message, self.place)
        return ClassFlow(self.cls(), declared_as=self.cls)


def _steps_of(cls: type[Flow[Any]]) -> dict[str, Step]:
    """A method that overrides a step is that step, with no decorator of its own."""
    steps: dict[str, Step] = {}
    for ancestor in reversed(cls.__mro__):
        for name, member in vars(ancestor).items():
            if isinstance(step := getattr(member, ATTRIBUTE, None), Step):
                if name in ("state", "kickoff"):
                    raise step.signature.fault(f"every flow has a `{name}`; give the step another name")
                steps[name] = step
            elif name in steps:
                steps[name] = steps[name]._replace(signature=Signature(member, is_method=True))
    return steps


class ClassFlow(CodeFlow[Any]):
    def __init__(self, instance: Flow[Any], declared_as: object) -> None:
        self._instance, self._class, self._declared = instance, instance._stepkeep, declared_as
        self.name, self._options = self._class.name, self._class.options
        self._is_one_of_many = declared_as is instance
        self._module = getattr(sys.modules.get(type(instance).__module__), "__dict__", {})

    @property
    def _graph(self) -> Graph:
        return self._class.graph

    def _initial_state(self) -> dict[str, Any]:
        return self._class.state.initial

    def _declared_as(self) -> object:
        return self._declared

    def _prepare(self, step: str, attempt: _native.Attempt) -> Prepared:
        # Visits run side by side, also those of different runs, so each has its own copy.
        instance, state = object.__new__(type(self._instance)), VisitState(self._class.state, attempt.state)
        shared = vars(self._instance)
        vars(instance).update(shared)
        vars(instance)[STATE] = state

        def changes() -> str | None:
            for name, value in vars(instance).items():
                if name == STATE or shared.get(name) is value:
                    continue
                is_scratch = name.startswith("_") or isinstance(
                    getattr(type(instance), name, None), functools.cached_property
                )
                if name in shared or not is_scratch:
                    raise Error(f"`{step}` has set `self.{name}`, which no other step would see; use `self.state`")
            return state.changes()

        return getattr(instance, step), changes


def _attributes(flow: Flow[Any]) -> dict[str, Any]:
    return {name: value for name, value in vars(flow).items() if name not in (STATE, "__orig_class__")}


if TYPE_CHECKING:
    Startable = Runnable[Any] | Flow[Any] | type[Flow[Any]]
else:
    Startable = Any


def runnable_of(given: object) -> Runnable[Any] | None:
    if isinstance(given, Runnable):
        return given
    if isinstance(given, type) and issubclass(given, Flow) and given is not Flow:
        return given._stepkeep.without_arguments
    if isinstance(given, Flow) and type(given) is not Flow:
        if STATE in vars(given) and vars(given)[STATE].changes() is not None:
            raise Error("a run begins with the state's defaults; give it other values through a start step")
        is_like_any_other = type(given).__init__ is object.__init__ and not _attributes(given)
        return given._stepkeep.without_arguments if is_like_any_other else ClassFlow(given, declared_as=given)
    return None


def runnable(given: object) -> Runnable[Any]:
    if (found := runnable_of(given)) is None:
        hint = "; add `@flow`" if inspect.isfunction(given) else ""
        raise TypeError(f"{given!r} is no flow, agent or team{hint}")
    return found
