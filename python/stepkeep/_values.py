"""Values on their way into the journal and back, by their annotated types.

Pydantic takes longer to import than a short run takes, so it is left alone for plain JSON values.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import re
import reprlib
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, get_origin

from ._errors import DefinitionError, Error, error_of

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

SCALARS: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}

# Those that a journal holds.
INTEGERS = range(-(2**63), 2**64)
# It may be past the 64 bits that a journal holds.
LONG_NUMBER = re.compile(r"\d{19}")

_decoder = json.JSONDecoder()


def parse(text: str) -> Any:
    """For JSON that the runtime has written. That has no spaces round it, and to look for them doubles the time."""
    return _decoder.raw_decode(text)[0]


def time_of(text: str) -> datetime:
    # Python 3.10 does not read the Z.
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


class Codec(Generic[T]):
    """Turns the values of one type into JSON text, and back."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = type(None) if annotation is None else annotation
        self.is_scalar = isinstance(self.annotation, type) and self.annotation in SCALARS
        self.is_plain = self.is_scalar or self.annotation is Any
        self._adapter: TypeAdapter[T] | None = None if self.is_plain else _adapter_for(annotation)

    @property
    def adapter(self) -> TypeAdapter[T]:
        if self._adapter is None:
            self._adapter = _adapter_for(self.annotation)
        return self._adapter

    def schema(self) -> dict[str, Any]:
        if self.is_plain:
            return {"type": SCALARS[self.annotation]} if self.is_scalar else {}
        return self.adapter.json_schema()

    def load(self, text: str, what: str) -> T:
        if self.is_plain:
            value: T = parse(text)
            if self.annotation is Any or type(value) is self.annotation:
                return value
        try:
            return self.adapter.validate_json(text)
        except ValueError as fault:
            raise self._unfit(what, fault) from None

    def load_value(self, value: Any, what: str) -> T:
        """The same, for JSON that has been parsed."""
        if self.annotation is Any or (self.is_scalar and type(value) is self.annotation):
            return cast(T, value)
        return self.load(json.dumps(value), what)

    def dump(self, value: Any, what: str, *, keeps_unset: bool = False) -> str:
        """Refuses a value that would come back as another. With `keeps_unset`, so would a model's unset fields."""
        if self.annotation is Any or (self.is_scalar and type(value) is self.annotation):
            return dump_plain(value, what)
        try:
            valid = self.adapter.validate_python(value)
        except ValueError as fault:
            raise self._unfit(what, fault) from None
        text, back = self._round_trip(valid, what, exclude_unset=keeps_unset)
        if keeps_unset and back != valid:
            # A default that is drawn anew, or has been changed in place, must be written out.
            text, back = self._round_trip(valid, what, exclude_unset=False)
        if LONG_NUMBER.search(text):
            dump_plain(json.loads(text), what)
        if back != valid:
            before, after = _shown.repr(valid), _shown.repr(back)
            hidden = "without a part that JSON leaves out, such as a private attribute or a secret"
            raise _lost(what, f"{before} would come back {hidden if before == after else f'as {after}'}")
        return text

    def _round_trip(self, valid: T, what: str, *, exclude_unset: bool) -> tuple[str, T]:
        try:
            text = self.adapter.dump_json(
                valid, round_trip=True, by_alias=True, exclude_unset=exclude_unset, warnings="error"
            )
            return text.decode(), self.adapter.validate_json(text)
        except ValueError as fault:
            raise _lost(what, faults_of(fault)) from None

    def dump_value(self, value: Any, what: str) -> Any:
        """The same, as parsed JSON."""
        return plain_copy(value, what) if self.annotation is Any else json.loads(self.dump(value, what))

    def _unfit(self, what: str, fault: ValueError) -> Error:
        return error_of("schema", f"{what} does not fit `{type_name(self.annotation)}`: {faults_of(fault)}")


ANY: Codec[Any] = Codec(Any)


def codec_for(annotation: Any) -> Codec[Any]:
    """For a type that is given at each call. Making a codec takes far longer than using it."""
    return _cached_codec(annotation) if isinstance(annotation, type) else Codec(annotation)


_cached_codec: Callable[[type], Codec[Any]] = functools.lru_cache(maxsize=256)(Codec)

_shown = reprlib.Repr()
_shown.maxother = _shown.maxstring = 120


def _adapter_for(annotation: Any) -> TypeAdapter[Any]:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        return TypeAdapter(annotation)
    except PydanticUserError as fault:
        why = "Pydantic has no schema for it" if fault.code == "schema-for-unknown-type" else fault.message
        raise DefinitionError(f"a journal cannot hold a `{type_name(annotation)}`: {why}") from None


def type_name(annotation: Any) -> str:
    is_class = isinstance(annotation, type) and get_origin(annotation) is None
    return str(annotation.__name__) if is_class else repr(annotation).replace("typing.", "")


def faults_of(fault: ValueError) -> str:
    """The first few of Pydantic's complaints, on one line."""
    from pydantic import ValidationError

    if not isinstance(fault, ValidationError):
        return " ".join(str(fault).split())
    places = ((".".join(map(str, found["loc"])), found) for found in fault.errors()[:5])
    return "; ".join(
        f"{f'at {place}: ' if place else ''}{found['msg']} (got {_shown.repr(found['input'])})"
        for place, found in places
    )


def dump_plain(value: Any, what: str, *, with_records: bool = False) -> str:
    """For a value with no annotation. With `with_records`, a model or a dataclass is taken as its fields."""
    if type(value) is int and value in INTEGERS:
        return repr(value)
    return json.dumps(plain_copy(value, what, with_records=with_records))


def plain_copy(value: Any, what: str, *, with_records: bool = False) -> Any:
    try:
        return _plain(value, what, with_records)
    except RecursionError:
        raise _lost(what, "it holds itself, or is nested too deeply") from None


def dump_for_reader(value: Any, what: str) -> str:
    """For a value that is only ever read as JSON, as by a model. A date, for one, is then as good as its text."""
    try:
        return dump_plain(value, what)
    except Error:
        from pydantic_core import to_json

        try:
            return to_json(value, inf_nan_mode="strings").decode()
        except ValueError as fault:
            raise _lost(what, faults_of(fault)) from None


def _plain(value: Any, what: str, with_records: bool) -> Any:
    if value is None or isinstance(value, str) or (type(value) is int and value in INTEGERS):
        return value
    if isinstance(value, (int, float)):
        if not (int(value) in INTEGERS if isinstance(value, int) else math.isfinite(value)):
            raise _lost(what, f"JSON has no such number as {_shown.repr(value)}; make it a `str` or a `Decimal`")
        return value
    if isinstance(value, (list, tuple)):
        return [_plain(item, what, with_records) for item in value]
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise _lost(what, f"the key {_shown.repr(key)} would come back as text; annotate the dict's type")
        return {key: _plain(item, what, with_records) for key, item in value.items()}
    if with_records and (dataclasses.is_dataclass(value) or hasattr(value, "__pydantic_validator__")):
        return json.loads(Codec(type(value)).dump(value, what))
    if isinstance(value, Coroutine):
        raise _lost(what, "it holds a call that has not been awaited; add `await`")
    name = type(value).__name__
    raise _lost(what, f"it holds a `{name}`, which is no JSON value; annotate its type, or convert it")


def _lost(what: str, why: str) -> Error:
    return error_of("schema", f"{what} would not survive the journal: {why}")
