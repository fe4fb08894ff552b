"""A model's request and reply, from and to the runtime's JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from ._attachments import KEY, Attachment
from ._errors import Error
from ._values import dump_for_reader
from .model import Message, Reply, Request, ToolCall, ToolSpec


def read_request(fields: dict[str, Any], stream: Callable[[str], None]) -> Request:
    return Request(
        system=fields.get("system", ""),
        messages=[*_messages(fields["messages"], fields.get("contents", {}))],
        tools=[ToolSpec(**tool) for tool in fields.get("tools", [])],
        schema=fields.get("schema"),
        max_tokens=fields.get("max_tokens"),
        temperature=fields.get("temperature"),
        stream=stream,
    )


def dump_reply(result: Any) -> str:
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


def _messages(messages: list[dict[str, Any]], contents: dict[str, Any]) -> Iterator[Message]:
    def attached(holder: dict[str, Any]) -> tuple[Attachment, ...]:
        return tuple(
            Attachment({**stored, KEY: f"data:{stored['media_type']};base64,{contents[stored[KEY]]['base64']}"})
            for stored in holder.get("attachments", ())
        )

    calls: list[ToolCall] = []
    for message in messages:
        if message["role"] == "tool":
            for call, result in zip(calls, message["results"], strict=False):
                yield Message(
                    role="tool",
                    text=result["text"],
                    calls=[call],
                    failed=result.get("failed", False),
                    attachments=attached(result),
                )
        else:
            calls = [_call(call) for call in message.get("calls", [])]
            yield Message(role=message["role"], text=message["text"], calls=calls, attachments=attached(message))


def _call(call: dict[str, Any]) -> ToolCall:
    try:
        arguments = json.loads(call["arguments"])
    except ValueError:
        # Another model of the conversation wrote these, and has been told that they were not JSON.
        arguments = {}
    return ToolCall(call["name"], arguments, call.get("id", ""))
