"""Your own model: subclass `Model`, and give an instance to an `Agent` or a `Runtime` as its `model`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._attachments import Attachment

__all__ = ["Message", "Model", "Reply", "Request", "ToolCall", "ToolSpec"]


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool."""

    name: str
    arguments: dict[str, Any]
    id: str = ""
    """The provider's, if it has one."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """What the user said, what the model replied, or what came of one of its calls."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: Sequence[ToolCall] = ()
    """Those that the model made, or the one that this is the result of."""
    failed: bool = False
    """The text is a tool's error."""
    attachments: Sequence[Attachment] = ()
    """Images and PDFs, each with its `data`. The text names them."""


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """A tool, as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Request:
    """A whole conversation, for the model to reply to."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    schema: dict[str, Any] | None
    """A JSON Schema that the final answer must fit."""
    max_tokens: int | None
    temperature: float | None
    stream: Callable[[str], None]
    """Takes the next piece of text to those who watch the run. Only the reply is recorded."""


@dataclass(frozen=True)
class Reply:
    """A model's reply. With no calls, it is the answer."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut: bool = False
    """It ended at the token limit, so none of its calls is made."""


class Model(ABC):
    """A source of answers. Journals and prices know it as `python:` and the name of its class."""

    @abstractmethod
    def complete(self, request: Request) -> Reply | Awaitable[Reply]:
        """Makes one try, as `def` or `async def`. After a timeout or a connection's fault it is tried again."""
