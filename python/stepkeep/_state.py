"""A flow's state, as one visit sees and changes it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from ._errors import DefinitionError, Error, Place, error_of
from ._values import Codec, type_name


class StateType:
    def __init__(self, annotation: Any, place: Place) -> None:
        """`Any` stands for a dict of plain JSON values."""
        try:
            self._codec: Codec[Any] = Codec(annotation)
            self.initial = self.dump(self._codec.load("{}", "an empty state"))
        except (Error, AttributeError) as fault:
            why = fault.message if isinstance(fault, DefinitionError) else fault
            message = f"`{type_name(annotation)}` cannot be a state, which needs a default for each field: {why}"
            raise DefinitionError(message, place) from None
        again = self.dump(self._codec.load("{}", "an empty state"))
        if varying := [name for name, value in self.initial.items() if again[name] != value]:
            message = (
                f"all runs begin with one state, so the default of `{varying[0]}` cannot differ each time; "
                "set it in a start step, from `current_run().id`, `now()` or `random()`"
            )
            raise DefinitionError(message, place)

    def load(self, text: str) -> Any:
        return self._codec.load(text, "the state")

    def dump(self, state: Any) -> dict[str, Any]:
        if type(state) is not dict and dataclasses.is_dataclass(state):
            if unknown := getattr(state, "__dict__", {}).keys() - {field.name for field in dataclasses.fields(state)}:
                raise error_of("schema", f"the state has no field `{min(unknown)}`; add it to `{type(state).__name__}`")
        fields = self._codec.dump_value(state, "the state")
        if not isinstance(fields, dict):
            raise error_of("schema", "the state must be a dict, a Pydantic model or a dataclass")
        return fields


class VisitState:
    """It is read from the run when the step first uses it, so a step that does not pays nothing for its size."""

    def __init__(self, kind: StateType, read: Callable[[], str]) -> None:
        self._kind, self._read = kind, read
        self._before: dict[str, Any] | None = None
        self._value: Any = None

    def get(self) -> Any:
        if self._before is None:
            self._value = self._kind.load(self._read())
            self._before = self._kind.dump(self._value)
        return self._value

    def set(self, value: Any) -> None:
        self.get()
        self._value = value

    def changes(self) -> str | None:
        """The fields that differ from what was read."""
        if self._before is None:
            return None
        after = self._kind.dump(self._value)
        if removed := self._before.keys() - after.keys():
            raise error_of("patch", f"`{min(removed)}` cannot be removed from the state; set it to `None`")
        # By their text, since Python takes 1 and True for equal.
        changed = {
            name: value
            for name, value in after.items()
            if name not in self._before or repr(value) != repr(self._before[name])
        }
        return json.dumps(changed) if changed else None
