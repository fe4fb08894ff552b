"""How a flow's steps fit together: what each hears, what it is given, and what is wrong."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

from ._errors import DefinitionError, Place, did_you_mean
from ._labels import labels_of
from ._signature import Field, Fields
from ._steps import Step
from ._values import ANY, Codec, type_name


class Graph:
    def __init__(self, name: str, steps: Mapping[str, Step], place: Place) -> None:
        """Raises a `DefinitionError` at the first fault."""
        self.name, self.steps = name, dict(steps)
        self.warnings: list[DefinitionError] = []
        if not any(step.is_start for step in steps.values()):
            raise DefinitionError(f"`{name}` has no step with `@start()`", place)
        self.heard = [*dict.fromkeys(name for step in steps.values() for name in self.names_heard_by(step))]
        self.labels = {name: labels_of(step.signature) for name, step in steps.items() if step.is_router}
        """For each router, those that it can return, or `None` if it may return any that is heard."""
        for step in steps.values():
            self._check_names(step)
        self._check_labels()
        self.input = self._read_input()
        self.arguments = {name: self._read_arguments(step) for name, step in steps.items() if not step.is_start}
        """For each listener, the type of each argument."""
        self.outputs = {name: self._output_of(name) for name, step in steps.items() if not step.is_router}

    @staticmethod
    def names_heard_by(step: Step) -> tuple[str, ...]:
        return step.condition.names if step.condition else ()

    def possible_labels(self, router: str) -> list[str]:
        known = self.labels[router]
        return [name for name in self.heard if name not in self.steps] if known is None else known

    def shapes(self) -> list[dict[str, Any]]:
        """The steps as the runtime takes them."""
        shapes = []
        for name, step in self.steps.items():
            shape: dict[str, Any] = {"name": name, "start": step.is_start, "stream": bool(step.stream)}
            if step.condition is not None:
                shape["listen"] = {step.condition.kind: step.condition.names}
            if step.is_router:
                # The last route always applies, since a router never emits its own name.
                routes = [{"when": "", "to": {"emit": [label]}} for label in self.possible_labels(name)]
                shape["routes"] = [*routes, {"to": {"emit": []}}]
            shapes.append(shape)
        return shapes

    def final_output(self) -> Codec[Any]:
        """The type of the flow's result, if all the steps that nothing listens to agree on one."""
        last = [codec for name, codec in self.outputs.items() if name not in self.heard]
        can_end_at_router = any(label not in self.heard for name in self.labels for label in self.possible_labels(name))
        if last and not can_end_at_router and all(codec.annotation == last[0].annotation for codec in last):
            return last[0]
        return ANY

    def _check_names(self, step: Step) -> None:
        labels = [label for router in self.labels for label in self.possible_labels(router)]
        for name in self.names_heard_by(step):
            if self.steps.get(name) is step and not step.is_router:
                raise step.signature.fault("it listens to its own name, and would never stop; rename it or the label")
            if name in self.labels and name not in labels:
                raise step.signature.fault(f"`{name}` is a router; listen to one of the labels that it returns")
            if name not in self.steps and name not in labels:
                hint = did_you_mean(name, [*labels, *self._plain_steps()])
                raise step.signature.fault(f"it listens to `{name}`, which is no step, and no router's label; {hint}")

    def _plain_steps(self) -> list[str]:
        return [name for name, step in self.steps.items() if not step.is_router]

    def _check_labels(self) -> None:
        for router, labels in self.labels.items():
            signature = self.steps[router].signature
            for label in labels or ():
                if label in self.steps and not self.steps[label].is_router:
                    raise signature.fault(
                        f"its label `{label}` is also the name of a step; rename one, and `@listen` to the label"
                    )
                if label not in self.heard:
                    self.warnings.append(
                        signature.fault(f"no step listens to its label `{label}`, so the flow ends there")
                    )

    def _read_input(self) -> Fields:
        fields: dict[str, Field] = {}
        for step in self.steps.values():
            if not step.is_start:
                continue
            for name, field in step.signature.fields.fields.items():
                other = fields.setdefault(name, field)
                if other.codec.annotation != field.codec.annotation:
                    raise step.signature.fault(f"another start step gives the input `{name}` another type")
                if field.make_default is None:
                    fields[name] = field
        return Fields(self.name, fields, is_class=self.name not in self.steps)

    def _read_arguments(self, step: Step) -> dict[str, Codec[Any]]:
        fields, names = step.signature.fields.fields, self.names_heard_by(step)
        sources = [[name] for name in names] if step.is_join else [[*names]]
        required = [name for name, field in fields.items() if field.make_default is None]
        if fields and not len(required) <= len(sources) <= len(fields):
            wanted = f"one for each of {', '.join(names)}" if step.is_join else "one for the output of what it hears"
            raise step.signature.fault(f"it must take no argument, or {wanted}")
        arguments = {}
        for (name, field), heard in zip(fields.items(), sources, strict=False):
            given = [annotation for source in heard for annotation in self._types_passed_on(source, set())]
            for annotation in given:
                if not _can_become(annotation, field.codec.annotation):
                    shown = type_name(field.codec.annotation), type_name(annotation)
                    raise step.signature.fault(f"`{name}` is a `{shown[0]}`, and what it hears is a `{shown[1]}`")
            is_inferred = field.codec.annotation is Any and given and all(other == given[0] for other in given)
            arguments[name] = step.signature.codec(given[0]) if is_inferred else field.codec
        return arguments

    def _types_passed_on(self, name: str, seen: set[str]) -> list[Any]:
        """A label brings what its routers have heard."""
        types = []
        if name in self.steps and not self.steps[name].is_router:
            types.append(self.steps[name].signature.result.annotation)
        for router in self.labels:
            if router not in seen and name in self.possible_labels(router):
                seen.add(router)
                step = self.steps[router]
                if step.is_join:
                    types.append(Any)
                    continue
                types += [found for heard in self.names_heard_by(step) for found in self._types_passed_on(heard, seen)]
        return types

    def _output_of(self, name: str) -> Codec[Any]:
        """A step with no return annotation takes that of a listener's argument."""
        own = self.steps[name].signature.result
        if own.annotation is not Any:
            return own
        for listener, arguments in self.arguments.items():
            if self.names_heard_by(self.steps[listener]) == (name,):
                first = next(iter(arguments.values()), ANY)
                if first.annotation is not Any:
                    return first
        return own


def _can_become(given: Any, wanted: Any) -> bool:
    """Whether JSON of one type can be read as the other. It says no only where the kinds of JSON value differ."""
    kinds = _json_kind(given), _json_kind(wanted)
    return None in kinds or kinds[0] == kinds[1]


def _json_kind(annotation: Any) -> str | None:
    kind = typing.get_origin(annotation) or annotation
    if not isinstance(kind, type) or getattr(kind, "__pydantic_root_model__", False):
        return None
    if dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields") or issubclass(kind, dict):
        return "object"
    kinds = {str: "text", int: "number", float: "number", bool: "flag", type(None): "null"}
    return "list" if kind in (list, tuple, set, frozenset) else kinds.get(kind)
