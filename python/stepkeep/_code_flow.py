"""What function flows and class flows share: being a program, and running one step for the runtime."""

from __future__ import annotations

import functools
import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from . import _native
from ._attempt import Attempt, Outcome
from ._errors import DefinitionError, Error, did_you_mean, error_of
from ._graph import Graph
from ._labels import label_of
from ._options import Limits, Trigger
from ._process import process
from ._reminders import native_reminders
from ._runnable import Runnable, fields_of
from ._source import package_of
from ._values import dump_plain, parse
from ._writes import Concurrency, key_rule

if TYPE_CHECKING:
    from ._environment import Environment

T = TypeVar("T", covariant=True)


class FlowOptions(NamedTuple):
    description: str
    limits: Limits
    triggers: Sequence[Trigger]
    concurrency: Concurrency | None

    @property
    def takes_any_fields(self) -> bool:
        """A webhook's body or a run's report has more fields than a flow will want."""
        return any(trigger._options["kind"] in ("webhook", "after") for trigger in self.triggers)


# A step's function, and what gives its changes to the state once that has returned.
Prepared = tuple[Callable[..., Any], Callable[[], str | None]]


class CodeFlow(Runnable[T]):
    _options: FlowOptions

    @property
    @abstractmethod
    def _graph(self) -> Graph: ...

    @abstractmethod
    def _prepare(self, step: str, attempt: _native.Attempt) -> Prepared: ...

    def _initial_state(self) -> dict[str, Any]:
        return {}

    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        if self._is_one_of_many:
            return self._build(environment)
        return environment.cached(self, lambda: self._build(environment))

    def _build(self, environment: Environment) -> _native.Program:
        graph = self._graph
        steps = [
            {"shape": shape, "retry": step.retry, "timeout": step.timeout}
            for shape, step in zip(graph.shapes(), graph.steps.values(), strict=True)
        ]
        options = {
            "name": self.name,
            "description": self._options.description,
            "input_schema": {**graph.input.schema, "additionalProperties": self._options.takes_any_fields},
            "state": self._initial_state(),
            "limits": vars(self._options.limits),
            "steps": steps,
            "warnings": [{"message": warning.message, "place": warning.place} for warning in graph.warnings],
        }
        runners = [
            (StepRunner(self, name, environment), native_reminders(step.reminders, environment))
            for name, step in graph.steps.items()
        ]
        program = _native.Program.flow(process().bridge, json.dumps(options), runners, self._accept)
        if (concurrency := self._options.concurrency) is not None:
            if not isinstance(concurrency, Concurrency):
                raise DefinitionError(f"the `concurrency` of `{self.name}` must be a `stepkeep.Concurrency`")
            program = program.with_concurrency(key_rule(concurrency.key, graph.input), concurrency.limit)
        for trigger in self._options.triggers:
            fields = dict(trigger._options)
            try:
                if "input" in fields:
                    fields["input"] = json.loads(self._input(fields["input"]))
                program = program.with_trigger(json.dumps(fields))
            except (Error, _native.NativeError) as fault:
                raise DefinitionError(fault.args[-1], trigger._place) from None
        return program

    def _input(self, inputs: Any) -> str:
        given = fields_of(inputs)
        if not isinstance(given, Mapping):
            raise error_of("schema", f"the input of `{self.name}` must be a dict of its parameters, and is {given!r}")
        return self._graph.input.dump(given)

    def _accept(self, text: str) -> tuple[bool, str]:
        """The input with its defaults, so that a run keeps those. Otherwise, what is wrong with it."""
        fields, given = self._graph.input, json.loads(text)
        if not isinstance(given, dict):
            return False, f"`{self.name}` takes an object, with a field for each parameter"
        try:
            if not self._options.takes_any_fields:
                fields.check_names(given)
            fields.load(given)
        except Error as fault:
            return False, str(fault)
        defaults = {name: value for name, value in fields.defaults().items() if name not in given}
        return True, json.dumps(given | defaults) if defaults else text

    def _read_output(self, text: str) -> T:
        return cast(T, self._graph.final_output().load(text, f"the output of `{self.name}`"))

    def _shapes(self) -> str:
        return json.dumps(self._graph.shapes())


class StepRunner:
    """The runtime calls `start`, `answer` and `close`, on the steps' loop."""

    def __init__(self, flow: CodeFlow[Any], name: str, environment: Environment) -> None:
        self._flow, self._name, self._environment = flow, name, environment
        self._graph, self._step = flow._graph, flow._graph.steps[name]
        self._package = package_of(self._step.signature.function.__module__ or "")
        self._attempts: dict[int, Attempt] = {}

    def start(self, native: _native.Attempt, heard: str) -> None:
        on_close = functools.partial(self._attempts.pop, native.id)
        self._attempts[native.id] = attempt = Attempt(native, self._environment, self._package, on_close)

        def run_blocking() -> Outcome:
            function, changes = self._flow._prepare(self._name, native)
            return self._outcome(function(**self._arguments(native, heard)), heard, changes())

        async def run_async() -> Outcome:
            function, changes = self._flow._prepare(self._name, native)
            return self._outcome(await function(**self._arguments(native, heard)), heard, changes())

        if self._step.signature.is_async:
            attempt.start_task(run_async)
        else:
            attempt.start_thread(run_blocking)

    def answer(self, id: int, answers: list[tuple[str, bool, str]]) -> None:
        if (attempt := self._attempts.get(id)) is not None:
            attempt.take_answers(answers)

    def close(self, id: int) -> None:
        if (attempt := self._attempts.get(id)) is not None:
            attempt.close()

    def _arguments(self, native: _native.Attempt, heard: str) -> dict[str, Any]:
        step = self._step
        if step.is_start:
            return step.signature.fields.load(parse(native.input()))
        if not (codecs := self._graph.arguments[self._name]):
            return {}
        values = parse(heard) if step.is_join else [parse(heard)]
        return {
            name: codec.load_value(value, f"the argument `{name}` of `{self._name}`")
            for (name, codec), value in zip(codecs.items(), values, strict=False)
        }

    def _outcome(self, returned: Any, heard: str, changed: str | None) -> Outcome:
        if self._step.is_router:
            return Outcome(heard, changed, self._labels(returned))
        codec, what = self._graph.outputs[self._name], f"the result of `{self._name}`"
        if codec.annotation is Any:
            return Outcome(dump_plain(returned, what, with_records=True), changed)
        return Outcome(codec.dump(returned, what), changed)

    def _labels(self, returned: Any) -> list[str]:
        if returned is None:
            return []
        given = returned if isinstance(returned, (list, tuple)) else [returned]
        labels, possible = [label_of(label) for label in given], self._graph.possible_labels(self._name)
        for label in labels:
            if label not in possible:
                hint = did_you_mean(label, possible)
                raise Error(f"the router `{self._name}` returned {label!r}, which is none of its labels; {hint}")
        return labels
