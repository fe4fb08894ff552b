"""Whatever can be run: a flow, an agent, a team or a manifest."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Mapping
from typing import Any, Generic, TypeVar, cast

from . import _effects, _native
from ._attachments import Attachments, read_all
from ._branches import current_branch
from ._declared_tools import declare_all
from ._environment import Environment
from ._errors import Error, native_errors
from ._people import RunOptions
from ._values import dump_for_reader
from ._writes import declare_undos

T = TypeVar("T", covariant=True)
Output = TypeVar("Output")


class Runnable(ABC, Generic[T]):
    name: str
    _module: Mapping[str, Any] = {}
    """The globals of the module that has declared it."""
    _found_in: str | None = None
    _is_one_of_many = False
    """Others may have its name at the same time, so a run keeps to this very object while it can."""

    @abstractmethod
    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        """As a child, a tool or a peer. `kept` is what a stored run has of `_kept`."""

    def _read_output(self, text: str) -> T:
        return cast(T, json.loads(text))

    def _input(self, inputs: Any) -> str:
        return dump_for_reader(fields_of(inputs), f"the input of `{self.name}`")

    def _kept(self, program: _native.Program) -> Any:
        """What a run stores of it, since the code alone would not bring that back."""
        return None

    def _found_again_as(self) -> Runnable[Any]:
        """What drives the stored runs of its name."""
        return self

    def _declared_as(self) -> object:
        """What its module would hold."""
        return self

    def _stored_program(self, environment: Environment, kept: Any = None, file: str | None = None) -> _native.Program:
        """As a run of its own, which `file` or else its module brings back in another process."""
        declare_all(environment)
        declare_undos(environment)
        with native_errors():
            program = self._program(environment, kept)
            file = None if environment.is_private else file or self._file()
            kept = self._kept(program) if kept is None else kept
            return program.stored_as(environment.host, file, "null" if kept is None else json.dumps(kept))

    def _file(self) -> str | None:
        if self._found_in is None:
            file, declared = self._module.get("__file__"), self._declared_as()
            if isinstance(file, str) and any(value is declared for value in [*self._module.values()]):
                self._found_in = os.path.abspath(file)
        return self._found_in

    def _child_request(self, inputs: Any) -> _effects.Request[T]:
        text = self._input(inputs)
        return _effects.Request(
            self.name,
            lambda environment: _native.Effect.child(self._program(environment), text),
            self._read_output,
        )

    def _shapes(self) -> str:
        with Environment.without_store() as environment, native_errors():
            return self._program(environment).shapes(environment.host)

    def _repr_svg_(self) -> str:
        return _native.draw(self._shapes())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


def fields_of(inputs: Any) -> Any:
    """Text is a message."""
    if isinstance(inputs, str):
        return {"message": inputs}
    return {} if inputs is None else inputs


def with_attachments(inputs: Any, attachments: Attachments | None) -> Any:
    attached = read_all(attachments)
    if not attached:
        return inputs
    fields = fields_of(inputs)
    if not isinstance(fields, Mapping):
        raise TypeError("`attachments` are added to the input, which must therefore be a message or a `dict`")
    return {**fields, "attachments": [*fields.get("attachments", ()), *attached]}


def run_async(
    runnable: Runnable[Output], inputs: Any, request: Any = None, **options: Any
) -> Coroutine[Any, Any, Output]:
    """In a step, makes `request` or else a child run. Outside one, it is a run of its own."""
    from ._default import run_to_end

    if current_branch() is None:
        return run_to_end(runnable, inputs, **options)
    _refuse_options(options, request)
    return _effects.awaited(request or runnable._child_request(inputs), "kickoff")


def run_blocking(runnable: Runnable[Output], inputs: Any, request: Any = None, **options: Any) -> Output:
    """The same, from blocking code."""
    from ._default import block_to_end

    if current_branch() is None:
        return block_to_end(runnable, inputs, **options)
    _refuse_options(options, request)
    return _effects.blocking(request or runnable._child_request(inputs), f"{runnable.name}.run(...)")


def _refuse_options(options: Mapping[str, Any], request: object) -> None:
    for name in RunOptions.__annotations__:
        # An agent's own request has its attachments.
        if options.get(name) is not None and not (name == "attachments" and request is not None):
            raise Error(f"in a step this is a part of the step's own run, and so takes no `{name}`")
