"""Tools that are declared and not written: MCP servers, HTTP APIs, files, and any other type that YAML has."""

from __future__ import annotations

import json
import os
import weakref
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _effects, _native
from ._errors import Error, native_errors
from ._values import Codec, dump_for_reader

if TYPE_CHECKING:
    from ._environment import Environment

_declared: weakref.WeakSet[Tools] = weakref.WeakSet()


class Tools:
    """Give it to an agent among its `tools`, or `call` one from a step. Options are the fields that YAML has."""

    def __init__(self, *declarations: Mapping[str, Any]) -> None:
        """Each declaration is written as under `tools` in a file. Paths start from the working folder."""
        self._declarations = dump_for_reader([dict(fields) for fields in declarations], "a declaration of tools")
        _declared.add(self)

    @classmethod
    def mcp(cls, server: str | Sequence[str], **options: Any) -> Tools:
        """The tools of an MCP server: a command as a list, a URL, or the name of an entry in `.mcp.json`."""
        if not isinstance(server, str):
            return cls({"type": "mcp", "name": "mcp", "command": [*server], **options})
        if "://" in server or server.startswith("${"):
            return cls({"type": "mcp", "name": "mcp", "endpoint": server, **options})
        return cls({"type": "mcp", "server": server, **options})

    @classmethod
    def http(cls, name: str, endpoint: str, *, parameters: Any = None, **options: Any) -> Tools:
        """One HTTP call. `parameters` is a type, such as a Pydantic model, or a JSON Schema."""
        if parameters is not None:
            options["parameters"] = parameters if isinstance(parameters, Mapping) else Codec(parameters).schema()
        return cls({"type": "http", "name": name, "endpoint": endpoint, **options})

    @classmethod
    def openapi(cls, spec: str | os.PathLike[str], **options: Any) -> Tools:
        """A tool for each operation of an OpenAPI document, or for those that `include` names."""
        return cls({"type": "openapi", "spec": os.path.abspath(spec), **options})

    @classmethod
    def files(cls, root: str | os.PathLike[str] | None = None, **options: Any) -> Tools:
        """`read_file`, `list_dir`, `search_files`, `write_file` and `edit_file`, in one folder or else the shell's."""
        folder = "{{ run.folder }}" if root is None else os.path.abspath(root)
        return cls({"type": "files", "root": folder, **options})

    @classmethod
    def search(cls, name: str, root: str | os.PathLike[str], **options: Any) -> Tools:
        """`name(query)`, which gives the best passages of the Markdown, text, HTML and PDF files in a folder."""
        return cls({"type": "search", "name": name, "root": os.path.abspath(root), **options})

    @classmethod
    def memory(cls, **options: Any) -> Tools:
        """`remember`, `recall` and `forget`, for the agent that has them and the run's user."""
        return cls({"type": "memory", **options})

    @classmethod
    def shell(cls, **options: Any) -> Tools:
        """`shell(command)`, in a sandbox and in a folder of the run's own."""
        return cls({"type": "shell", **options})

    def call(self, name: str, /, **arguments: Any) -> Coroutine[Any, Any, Any]:
        """Calls one of them from an `async def` step. The result is plain JSON."""
        return _effects.awaited(self._request(name, arguments), "stepkeep.sync.call")

    def _request(self, name: str, arguments: dict[str, Any]) -> _effects.Request[Any]:
        text = dump_for_reader(arguments, f"the arguments of `{name}`")
        return _effects.Request(
            name,
            lambda environment: _native.Effect.call(_native.Tool.find(self._to_native(environment), name), text),
            json.loads,
        )

    def _to_native(self, environment: Environment) -> list[_native.Tool]:
        with native_errors():
            return environment.cached(self, lambda: environment.host.declare_tools(self._declarations))


def declare_all(environment: Environment) -> list[_native.Tool]:
    """A run keeps out of its journal the credentials that are known when its drive begins, and no later ones."""
    declared: list[_native.Tool] = []
    for tools in [*_declared]:
        # A fault is reported where the tools are used.
        with suppress(Error):
            declared += tools._to_native(environment)
    return declared
