"""Checks a request against the types of its vendor's SDK.

OpenAI's and Anthropic's are TypedDicts. Pydantic would check their `Iterable` fields only when those are consumed,
and would let unknown fields by, so they are walked here."""

import collections.abc
import functools
import json
import os
import types
import typing
import warnings

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import BaseModel, ConfigDict, ValidationError
from typing_extensions import (  # noqa: UP035
    Annotated,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)


class GeminiRequest(BaseModel):
    """The SDK has a type for each of these, and none for the whole."""

    model_config = ConfigDict(extra="forbid")

    contents: list[genai.Content]
    systemInstruction: genai.Content | None = None
    tools: list[genai.Tool] | None = None
    generationConfig: genai.GenerationConfig | None = None
    continuationToken: str | None = None


TYPED_DICTS = {
    "chat": CompletionCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "messages": MessageCreateParamsStreaming,
}


def faults(format, body):
    if format in TYPED_DICTS:
        return walk(TYPED_DICTS[format], body, "")
    # Of a value that is not in an enum, this SDK only warns.
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        try:
            GeminiRequest.model_validate_json(json.dumps(body), strict=True)
        except ValidationError as error:
            return [f"/{'/'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
    return [str(warning.message) for warning in warned if warning.category is UserWarning]


@functools.cache
def fields_of(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def walk(kind, value, at):
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return walk(inner[0], value, at)
    if origin in (Union, types.UnionType):
        found = [walk(choice, value, at) for choice in inner]
        # The choice that got furthest is the one that was meant.
        return [] if [] in found else min(found, key=lambda of: (-min(it.count("/") for it in of), len(of)))
    if is_typeddict(kind):
        if not isinstance(value, dict):
            return [f"{at}: not an object"]
        fields = fields_of(kind)
        found = [f"{at}/{name}: missing" for name in fields.keys() - value if get_origin(fields[name]) is Required]
        for name, field in value.items():
            found += walk(fields[name], field, f"{at}/{name}") if name in fields else [f"{at}/{name}: unknown"]
        return found
    if origin is dict:
        if not isinstance(value, dict):
            return [f"{at}: not an object"]
        return [fault for name, field in value.items() for fault in walk(inner[1], field, f"{at}/{name}")]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        if not isinstance(value, list):
            return [f"{at}: not a list"]
        return [fault for index, item in enumerate(value) for fault in walk(inner[0], item, f"{at}/{index}")]
    if origin is Literal:
        fits = any(type(value) is type(choice) and value == choice for choice in inner)
    elif origin in (typing.IO, os.PathLike):
        # An SDK encodes these itself.
        fits = False
    else:
        assert isinstance(kind, type), f"{at}: no rule for {kind}"
        fits = kind is object or type(value) is kind or (kind, type(value)) == (float, int)
    return [] if fits else [f"{at}: {value!r} is not {kind}"]
