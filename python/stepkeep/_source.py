"""Whose code a frame is, and where something was declared."""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ._errors import Place


class Author(enum.Enum):
    PYTHON = enum.auto()
    STEPKEEP = enum.auto()
    LIBRARY = enum.auto()
    USER = enum.auto()


def package_of(module: str) -> str:
    return module.partition(".")[0]


def author_of(frame: FrameType, flow_package: str) -> Author:
    return _author(frame.f_globals.get("__name__", ""), frame.f_code.co_filename, flow_package)


@functools.lru_cache(maxsize=1024)
def _author(module: str, file: str, flow_package: str) -> Author:
    """Installed code is a library's, unless it is in the package of the flow itself."""
    package = package_of(module)
    if package == flow_package:
        return Author.USER
    if package == "stepkeep":
        return Author.STEPKEEP
    if package in sys.stdlib_module_names:
        return Author.PYTHON
    return Author.LIBRARY if "site-packages" in file or "dist-packages" in file else Author.USER


def author_of_call(frame: FrameType | None, flow_package: str) -> Author:
    """On whose behalf the standard library has come to this frame."""
    while frame is not None:
        if (author := author_of(frame, flow_package)) is not Author.PYTHON:
            return author
        frame = frame.f_back
    return Author.PYTHON


def calling_frame() -> FrameType:
    """The innermost frame outside Stepkeep."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == "stepkeep":
        frame = frame.f_back
    return frame


def calling_place() -> Place:
    frame = calling_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


def calling_locals() -> dict[str, Any]:
    """The local names that an annotation written by the caller can use: a class body's, and its function's."""
    frame: FrameType | None = calling_frame()
    names: dict[str, Any] = {}
    while frame is not None and frame.f_locals is not frame.f_globals:
        names = {**frame.f_locals, **names}
        frame = frame.f_back if "__qualname__" in frame.f_locals else None
    return names


def is_async_function(function: Callable[..., Any]) -> bool:
    """Also under a decorator that is itself a plain function."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # An annotation may name a class that is defined further down.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)
