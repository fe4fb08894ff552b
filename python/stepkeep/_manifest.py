"""An agent, a team or a flow that is written in YAML, with Python functions for its tools."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._environment import Environment
from ._errors import DefinitionError
from ._runnable import Runnable, run_async, run_blocking
from ._source import calling_frame
from ._tool import Tool
from ._writes import MANIFESTS

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._people import RunOptions


class Manifest(Runnable[Any]):
    """A file that has been loaded. Its output is plain JSON."""

    def __init__(self, path: str | os.PathLike[str], tools: Iterable[Callable[..., Any]] = ()) -> None:
        """Use `load`."""
        self._path, self._module = os.path.abspath(path), calling_frame().f_globals
        self._tools = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        with Environment.without_store() as environment:
            program = self._program(environment)
        self.name = program.name
        MANIFESTS.add(self)
        for warning in program.warnings():
            warnings.warn(warning.removeprefix("warning: "), stacklevel=3)

    def run(
        self, inputs: Mapping[str, Any] | str | None = None, **options: Unpack[RunOptions]
    ) -> Coroutine[Any, Any, Any]:
        """Returns its output. Text is a message. In a step it is a child run, and outside one a run of its own."""
        return run_async(self, inputs, **options)

    def kickoff(self, inputs: Mapping[str, Any] | str | None = None, **options: Unpack[RunOptions]) -> Any:
        """The same as `run`, for blocking code."""
        return run_blocking(self, inputs, **options)

    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        text = json.dumps(kept)
        return environment.cached(self, lambda: self._build(environment, text), text)

    def _build(self, environment: Environment, kept: str) -> _native.Program:
        # A manifest's steps read results as JSON, as a model does.
        functions = [tool._to_native(environment, for_model=True) for tool in self._tools]
        try:
            return environment.host.load(self._path, kept, functions)
        except _native.NativeError as fault:
            raise DefinitionError(fault.args[1]) from None

    def _stored_program(self, environment: Environment, kept: Any = None, file: str | None = None) -> _native.Program:
        if self._tools or environment.is_private or kept is not None:
            return super()._stored_program(environment, kept, file)
        # It needs no Python, so any process may drive it.
        return self._program(environment)

    def _kept(self, program: _native.Program) -> Any:
        return json.loads(program.definition())


def load(path: str | os.PathLike[str], *, tools: Iterable[Callable[..., Any]] = ()) -> Manifest:
    """Loads a YAML or JSON file. Each of `tools` implements the file's function tool of the same name.

    A run keeps the file's text as it was when the run began.
    """
    return Manifest(path, tools)
