"""The labels that a router can return, as far as its annotation or its source tells."""

from __future__ import annotations

import ast
import enum
import inspect
import textwrap
import types
import typing
from collections.abc import Iterator
from typing import Any

from ._signature import Signature


def labels_of(router: Signature) -> list[str] | None:
    """`None` if they are only known once it runs."""
    labels = _in_annotation(router.annotations.get("return", Any))
    if labels is None:
        labels = _in_source(router)
    return None if labels is None else [*dict.fromkeys(labels)]


def _in_annotation(annotation: Any) -> list[str] | None:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is type(None):
        return []
    if origin is typing.Literal:
        return [label_of(value) for value in arguments if value is not None]
    if origin is None and isinstance(annotation, type) and issubclass(annotation, enum.Enum):
        return [label_of(member) for member in annotation]
    if origin in (typing.Union, types.UnionType, list) and arguments:
        return _all_of([_in_annotation(argument) for argument in arguments])
    return None


def label_of(value: Any) -> str:
    """A member of an enum stands for its value."""
    return str(value.value if isinstance(value, enum.Enum) else value)


def _in_source(router: Signature) -> list[str] | None:
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(router.function))).body[0]
    except (OSError, TypeError, SyntaxError):
        return None
    return _all_of([_in_expression(node.value) for node in _returns(function)])


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    """Not those of the functions inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield from _returns(child)


def _in_expression(node: ast.expr | None) -> list[str] | None:
    match node:
        case None | ast.Constant(value=None):
            return []
        case ast.Constant(value=str(label)):
            return [label]
        case ast.IfExp(body=one, orelse=other):
            return _all_of([_in_expression(one), _in_expression(other)])
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return _all_of([_in_expression(item) for item in items])
    return None


def _all_of(parts: list[list[str] | None]) -> list[str] | None:
    return None if None in parts else [label for part in parts for label in part or ()]
