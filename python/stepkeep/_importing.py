"""How the command finds flows, agents and teams in Python files."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from . import _native
from ._class_flow import Flow, runnable_of
from ._declared_tools import declare_all
from ._default import DEFAULT
from ._environment import Environment
from ._errors import DefinitionError, Error, Place, did_you_mean, summary
from ._process import process
from ._runnable import Runnable
from ._source import Author, author_of
from ._tool import ALL_TOOLS
from ._writes import MANIFESTS


class FileFinder:
    """The runtime calls `load` and `program_of`, from any thread. Each gives programs, or else a fault as JSON."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._loaded: dict[str, tuple[Runnable[Any], str]] = {}
        """What the command was given, by name, each with its file."""
        self._lock = threading.RLock()

    def load(self, host: _native.Host, file: str, name: str | None) -> list[_native.Program] | str:
        def find() -> list[_native.Program]:
            path = os.path.abspath(file)
            module = _import(path)
            flows = _all_in(module) if name is None else [_named(module, name)]
            if not flows:
                raise Error(f"{file} has no flow, agent or team; mark a function with `@flow`")
            self._loaded |= {flow.name: (flow, path) for flow in flows}
            return [flow._stored_program(self._environment, file=path) for flow in flows]

        return self._find(host, find)

    def program_of(
        self, host: _native.Host, run: str, name: str, file: str | None, kept: str
    ) -> list[_native.Program] | str:
        def find() -> list[_native.Program]:
            if file is None:
                return []
            # What is served counts first, so runs go on after a deployment has moved their file.
            flow, path = self._loaded.get(name) or (_of_run(_import(file), name), file)
            return [flow._stored_program(self._environment, json.loads(kept), path)]

        return self._find(host, find)

    def declared(self, host: _native.Host) -> tuple[list[_native.Tool], list[_native.Program]]:
        """Every tool and manifest that has been made so far. A faulty one is reported where it is used."""
        tools: list[_native.Tool] = []
        programs: list[_native.Program] = []
        with self._lock:
            self._environment.open(host)
            tools += declare_all(self._environment)
            for tool in [*ALL_TOOLS]:
                with suppress(Error, _native.NativeError):
                    tools.append(tool._to_native(self._environment, for_model=False))
            for manifest in [*MANIFESTS]:
                with suppress(Error):
                    programs.append(manifest._program(self._environment))
        return tools, programs

    def _find(self, host: _native.Host, find: Callable[[], list[_native.Program]]) -> list[_native.Program] | str:
        with self._lock:
            self._environment.open(host)
            _ = process().loop
            try:
                return find()
            except DefinitionError as fault:
                return json.dumps({"message": fault.message, "place": fault.place or _place_of(fault)})
            except (Exception, SystemExit) as fault:
                message = str(fault) if isinstance(fault, Error) else summary(fault)
                return json.dumps({"message": message, "place": _place_of(fault)})


def _place_of(fault: BaseException) -> Place | None:
    """The innermost line of the user's own code."""
    if isinstance(fault, SyntaxError) and fault.filename and fault.lineno:
        return Place(fault.filename, fault.lineno)
    lines = traceback.walk_tb(fault.__traceback__)
    places = [Place(frame.f_code.co_filename, line) for frame, line in lines if author_of(frame, "-") is Author.USER]
    return places[-1] if places else None


def _import(path: str) -> ModuleType:
    """As a module of its package if it has one, and otherwise as a script beside its neighbours."""
    for module in [*sys.modules.values()]:
        if getattr(module, "__dict__", {}).get("__file__") == path:
            return module
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as fault:
        raise Error(f"cannot read {path}: {fault.strerror}") from None

    folder, parts = os.path.dirname(path), [os.path.basename(path).removesuffix(".py").replace(".", "_")]
    while os.path.exists(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    if folder not in sys.path:
        sys.path.insert(0, folder)
    DEFAULT.importing = path
    try:
        if len(parts) > 1:
            return importlib.import_module(".".join(parts).removesuffix(".__init__"))
        return _run_script(parts[0], path, source)
    finally:
        DEFAULT.importing = None


def _run_script(name: str, path: str, source: bytes) -> ModuleType:
    # A file called `email.py` must not replace the standard module, nor one project's `app.py` another's.
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__spec__ = path, importlib.util.spec_from_file_location(name, path)
    try:
        # From the source, since cached bytecode misses an edit of the same length within the same second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _all_in(module: ModuleType, *, with_private: bool = False) -> list[Runnable[Any]]:
    """An instance counts in place of its class. A class that others inherit from is left out if it cannot run."""
    values = [value for name, value in vars(module).items() if with_private or not name.startswith("_")]
    instantiated = {type(value) for value in values if isinstance(value, Flow)}
    flows: dict[str, Runnable[Any]] = {}
    for value in values:
        if isinstance(value, type) and issubclass(value, Flow) and value is not Flow:
            is_base = value.__subclasses__() and not any(step.is_start for step in value._stepkeep.steps.values())
            if is_base or value in instantiated or value._stepkeep.takes_arguments():
                continue
        if (flow := runnable_of(value)) is not None:
            if flows.setdefault(flow.name, flow)._declared_as() is not flow._declared_as():
                raise Error(f"{module.__file__} has two things called `{flow.name}`; give one another `name`")
    return [*flows.values()]


def _named(module: ModuleType, name: str) -> Runnable[Any]:
    """By its variable, or by its own name."""
    if (flow := runnable_of(vars(module).get(name))) is not None:
        return flow
    return _of_run(module, name)


def _of_run(module: ModuleType, name: str) -> Runnable[Any]:
    flows = {flow.name: flow for flow in _all_in(module, with_private=True)}
    if name in flows:
        return flows[name]
    if name in vars(module):
        raise Error(f"`{name}` in {module.__file__} is no flow, agent or team; mark a function with `@flow`")
    hint = did_you_mean(name, flows) if flows else "it has no flow, agent or team at all"
    raise Error(f"{module.__file__} has no `{name}`; {hint}")
