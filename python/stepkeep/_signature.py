"""A function's parameters as the fields of a JSON object."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from ._docstrings import read_docstring
from ._errors import DefinitionError, Error, Place, error_of
from ._source import calling_locals, calling_place, is_async_function, name_of, signature_of
from ._values import Codec

REQUIRED = inspect.Parameter.empty


class Field(NamedTuple):
    codec: Codec[Any]
    make_default: Callable[[], Any] | None
    description: str | None


class Fields:
    """The arguments of a tool, or the input of a flow."""

    def __init__(self, subject: str, fields: Mapping[str, Field], *, is_class: bool = False) -> None:
        """`subject` is the name of the tool or the flow."""
        self.subject, self.fields, self.is_class = subject, dict(fields), is_class
        self._what = {name: f"the argument `{name}` of `{subject}`" for name in fields}

    def dump(self, values: Mapping[str, Any]) -> str:
        self.check_names(values)
        pairs = [
            f'"{name}":{self.fields[name].codec.dump(value, self._what[name], keeps_unset=True)}'
            for name, value in values.items()
        ]
        return "{" + ",".join(pairs) + "}"

    def load(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """From parsed JSON, with the defaults filled in. Names that it does not have are left out."""
        loaded = {}
        for name, field in self.fields.items():
            if name in values:
                loaded[name] = field.codec.load_value(values[name], self._what[name])
            elif field.make_default is not None:
                loaded[name] = field.make_default()
            else:
                raise error_of("schema", f"`{self.subject}` needs `{name}`")
        return loaded

    def defaults(self) -> dict[str, Any]:
        """As parsed JSON. One that does not fit its own type, such as `None` for a `str`, is left out."""
        defaults = {}
        for name, field in self.fields.items():
            if field.make_default is not None:
                with suppress(Error):
                    defaults[name] = field.codec.dump_value(field.make_default(), name)
        return defaults

    def check_names(self, values: Collection[str]) -> None:
        for name in values:
            if name not in self.fields:
                known = ", ".join(f"`{known}`" for known in self.fields) or "nothing"
                takes = "its start steps take" if self.is_class else "it takes"
                raise error_of("schema", f"`{self.subject}` has no parameter `{name}`; {takes} {known}")

    @cached_property
    def schema(self) -> dict[str, Any]:
        properties = {name: field.codec.schema() for name, field in self.fields.items() if field.codec.is_plain}
        definitions: dict[str, Any] = {}
        if len(properties) < len(self.fields):
            from pydantic import TypeAdapter

            typed = [name for name in self.fields if name not in properties]
            found, definitions = TypeAdapter.json_schemas(
                [(name, "validation", self.fields[name].codec.adapter) for name in typed]
            )
            properties |= {name: found[name, "validation"] for name in typed}
        for name, field in self.fields.items():
            if field.description:
                properties[name].setdefault("description", field.description)
        for name, default in self.defaults().items():
            properties[name]["default"] = default
        return {
            "type": "object",
            "properties": {name: properties[name] for name in self.fields},
            "required": [name for name, field in self.fields.items() if field.make_default is None],
            "additionalProperties": False,
            **definitions,
        }


class Signature:
    """What a tool or a step takes and gives.

    Its annotations are read on first use, since they may name a class that is defined further down.
    """

    def __init__(self, function: Callable[..., Any], *, is_method: bool = False, hidden: Collection[str] = ()) -> None:
        self.function, self.name, self.place = function, name_of(function), calling_place()
        self.is_async = is_async_function(function)
        self._locals = calling_locals()
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise self.fault("it is a generator, and a journal holds one result; return a list")
        self.python = signature_of(function)
        parameters = list(self.python.parameters.values())
        if is_method:
            if not parameters:
                raise self.fault("it is a method, and so needs `self`")
            parameters = parameters[1:]
        self.parameters = [parameter for parameter in parameters if parameter.name not in hidden]
        for parameter in self.parameters:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise self.fault(f"a journal holds arguments by name, so `{parameter}` must be an ordinary parameter")
        self._positional = [each.name for each in self.parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        names = [*self.python.parameters]
        self.description, self._described = read_docstring(function.__doc__, names)

    def fault(self, message: str, place: Place | None = None) -> DefinitionError:
        return DefinitionError(f"`{self.name}`: {message}", place or self.place)

    def check_options(self, what: str, given: Collection[str], known: Collection[str]) -> None:
        for option in given:
            if option not in known:
                raise self.fault(f"{what} has no option `{option}`; it takes {', '.join(known)}")

    def has_known_types(self) -> bool:
        try:
            _ = self._hints
        except NameError:
            return False
        return True

    def check(self) -> None:
        """Raises if a journal cannot hold one of its types."""
        _ = self.fields, self.result

    @property
    def annotations(self) -> dict[str, Any]:
        try:
            return self._hints
        except NameError as fault:
            raise self.fault(f"an annotation cannot be read: {fault}") from None

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.name, {parameter.name: self._field(parameter) for parameter in self.parameters})

    @cached_property
    def result(self) -> Codec[Any]:
        return self.codec(self.annotations.get("return", Any))

    def codec(self, annotation: Any) -> Codec[Any]:
        try:
            return Codec(annotation)
        except DefinitionError as fault:
            raise self.fault(fault.message) from None

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name, in the order of the parameters."""
        if not kwargs and len(args) == len(self._positional) == len(self.parameters):
            return dict(zip(self._positional, args, strict=True))
        return self._visible.bind(*args, **kwargs).arguments

    @cached_property
    def _visible(self) -> inspect.Signature:
        return self.python.replace(parameters=self.parameters)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        """Raises a `NameError` while an annotation names what is not yet defined."""
        # A partial or a callable object has no annotations of its own, so they are taken from its signature.
        written = {name: parameter.annotation for name, parameter in self.python.parameters.items()}
        written["return"] = self.python.return_annotation
        holder = type("Annotations", (), {"__annotations__": {k: v for k, v in written.items() if v is not REQUIRED}})
        inner = inspect.unwrap(getattr(self.function, "func", self.function))
        names = getattr(inner, "__globals__", {})
        hints = typing.get_type_hints(holder, names, {**names, **self._locals}, include_extras=True)
        self._locals = {}
        return hints

    def _field(self, parameter: inspect.Parameter) -> Field:
        annotation, default = self.annotations.get(parameter.name, Any), parameter.default
        description = self._described.get(parameter.name)
        if type(default).__name__ == "FieldInfo":
            constrained = Annotated[(annotation, *default.metadata)] if default.metadata else annotation
            make_default = None if default.is_required() else lambda: default.get_default(call_default_factory=True)
            return Field(self.codec(constrained), make_default, default.description or description)
        return Field(self.codec(annotation), None if default is REQUIRED else lambda: default, description)
