"""Serving the runtime's calls to models that are written in Python."""

from __future__ import annotations

import itertools
import json
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._callbacks import Callback, lost_connection
from ._errors import Error, raised_together, summary
from ._source import is_async_function
from ._values import dump_for_reader
from .model import Message, Model, Reply, Request, ToolCall, ToolSpec

if TYPE_CHECKING:
    from ._environment import Environment


class ModelCallback(Callback):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._models: weakref.WeakValueDictionary[str, Model] = weakref.WeakValueDictionary()

    def names_of(self, model: str | Model) -> tuple[str, str]:
        """As the journal has it, and as it is found here. They differ for a second instance of one class."""
        if isinstance(model, str):
            return model, model
        written = type(model).__name__
        names = itertools.chain([written], (f"{written}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if self._models.setdefault(name, model) is model)
        return f"python:{written}", f"python:{name}"

    def is_async(self, request: Any) -> bool:
        model = self._models.get(request["model"])
        return model is not None and is_async_function(model.complete)

    def call(self, request: Any, reply: _native.Reply) -> Any:
        if (model := self._models.get(request["model"])) is None:
            raise Error(f"this process has no `python:{request['model']}`; give the runtime or the agent an instance")
        fields = request["request"]
        return model.complete(
            Request(
                system=fields.get("system", ""),
                messages=[*_messages(fields["messages"])],
                tools=[ToolSpec(**tool) for tool in fields.get("tools", [])],
                schema=fields.get("schema"),
                max_tokens=fields.get("max_tokens"),
                temperature=fields.get("temperature"),
                stream=reply.stream,
            )
        )

    def dump(self, result: Any) -> str:
        if not isinstance(result, Reply):
            raise Error(f"`complete` must return a `Reply`, and returned a `{type(result).__name__}`")
        calls = [
            {"id": call.id, "name": call.name, "arguments": dump_for_reader(call.arguments, "a call's arguments")}
            for call in result.calls
        ]
        usage = None
        if result.input_tokens is not None or result.output_tokens is not None:
            usage = {"input_tokens": result.input_tokens or 0, "output_tokens": result.output_tokens or 0}
        return json.dumps({"turn": {"text": result.text, "calls": calls, "cut": result.cut}, "usage": usage})

    def describe_failure(self, error: BaseException) -> tuple[str, str]:
        causes = raised_together(error, with_context=True)
        is_passing = lost_connection(error) or any(isinstance(cause, ConnectionError) for cause in causes)
        return "transient" if is_passing else "final", summary(error)


def _messages(messages: list[dict[str, Any]]) -> Iterator[Message]:
    calls: list[ToolCall] = []
    for message in messages:
        if message["role"] == "tool":
            for call, result in zip(calls, message["results"], strict=False):
                yield Message(role="tool", text=result["text"], calls=[call], failed=result.get("failed", False))
        else:
            calls = [_call(call) for call in message.get("calls", [])]
            yield Message(role=message["role"], text=message["text"], calls=calls)


def _call(call: dict[str, Any]) -> ToolCall:
    try:
        arguments = json.loads(call["arguments"])
    except ValueError:
        # Another model of the conversation wrote these, and has been told that they were not JSON.
        arguments = {}
    return ToolCall(call["name"], arguments, call.get("id", ""))
