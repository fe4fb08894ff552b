"""Images and PDFs."""

from __future__ import annotations

import base64
import mimetypes
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._errors import Error

KEY = "$attachment"


class Attachment(dict[str, Any]):
    """An image or a PDF. Put it in a run's input, give it to an agent's task, or return it from a tool.

    The store keeps its bytes once, and from then on this only describes it. It is a `dict`, and so plain JSON.
    """

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> Attachment:
        """It is checked when it is stored."""
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        uri = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        return cls({KEY: uri, "name": name, "media_type": media_type})

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Attachment:
        """In a step, give a task the path itself: that reading is recorded, so the file may be gone at a resume."""
        try:
            with open(path, "rb") as file:
                data = file.read(_native.MAX_ATTACHMENT + 1)
        except OSError as fault:
            raise Error(f"`{os.fspath(path)}` cannot be read: {fault.strerror}") from None
        return cls.from_bytes(os.path.basename(path), data)

    @property
    def name(self) -> str:
        return str(self.get("name", ""))

    @property
    def media_type(self) -> str:
        return str(self.get("media_type", ""))

    @property
    def data(self) -> bytes | None:
        """`None` once it has been stored. `Run.attachment` then has the bytes."""
        _, is_inline, encoded = self[KEY].partition(";base64,")
        return base64.b64decode(encoded) if is_inline else None

    def __repr__(self) -> str:
        return f"<Attachment {self.name}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        fields = {KEY: core_schema.typed_dict_field(core_schema.str_schema())}
        return core_schema.no_info_after_validator_function(
            cls, core_schema.typed_dict_schema(fields, extra_behavior="allow")
        )


Attachments = Iterable[Mapping[str, Any] | str | os.PathLike[str]]
"""Each an `Attachment`, or the path of a file."""


def listed(given: Attachments | None) -> list[Any]:
    """As plain JSON, with each path as text."""
    if isinstance(given, str | os.PathLike | Mapping):
        raise TypeError("`attachments` must be a list")
    return [dict(item) if isinstance(item, Mapping) else os.fsdecode(item) for item in given or ()]


def read_all(given: Attachments | None) -> list[Any]:
    return [Attachment.from_file(item) if isinstance(item, str) else item for item in listed(given)]
