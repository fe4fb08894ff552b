"""Who approves, and what a run is given for its user."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from ._attachments import Attachments
from ._errors import DefinitionError
from ._options import check_count
from ._source import calling_place
from ._values import dump_for_reader


@dataclass(frozen=True)
class Approvers:
    """So many members of a group must agree. With no group, any named people who may decide gates.

    Whoever has started the run, and its user, are never among them.
    """

    group: str | None = None
    count: int = 1

    def __post_init__(self) -> None:
        check_count(self.count, "count")
        if not (self.group is None or (isinstance(self.group, str) and self.group.strip())):
            raise DefinitionError(f"`group` must be a group's name; it is {self.group!r}", calling_place())


ApproversOption = Approvers | Literal["user"] | None
"""`"user"` stands for the run's own user."""


class Approval(list[str]):
    """The names of those who have approved, in order."""

    def __init__(self, by: Iterable[str] = (), verified: bool = False) -> None:
        super().__init__(by)
        self.verified = verified
        """All of them had signed in. A name that the command or a host gives is only taken on trust."""


class RunOptions(TypedDict, total=False):
    """See `Runtime.start`."""

    id: str | None
    user: str | None
    topic: str | None
    context: Mapping[str, Any] | None
    secrets: Mapping[str, str] | None
    labels: Mapping[str, str] | None
    attachments: Attachments | None
    by: str | None


def approvers_json(approvers: ApproversOption) -> Any:
    if isinstance(approvers, Approvers):
        return vars(approvers)
    if approvers not in (None, "user"):
        message = f'`approvers` must be "user", or as in `Approvers("finance", count=2)`; it is {approvers!r}'
        raise DefinitionError(message, calling_place())
    return approvers


def context_and_secrets(context: Mapping[str, Any] | None, secrets: Mapping[str, str] | None) -> dict[str, Any]:
    """It leaves out what is not given, which an older server would refuse."""
    fields: dict[str, Any] = {}
    if context is not None:
        fields["context"] = json.loads(dump_for_reader(context, "the context"))
    if secrets:
        if not all(isinstance(text, str) for pair in secrets.items() for text in pair):
            raise TypeError("`secrets` must map names to text")
        fields["secrets"] = dict(secrets)
    return fields


def run_options_json(options: RunOptions) -> dict[str, Any]:
    if unknown := options.keys() - RunOptions.__annotations__:
        raise TypeError(f"a run has no option `{min(unknown)}`; it has {', '.join(RunOptions.__annotations__)}")
    fields = {name: options.get(name) for name in ("id", "user", "topic", "by")}
    if labels := options.get("labels"):
        if not all(isinstance(text, str) for pair in labels.items() for text in pair):
            raise TypeError("`labels` must map names to text")
        fields["labels"] = dict(labels)
    return fields | context_and_secrets(options.get("context"), options.get("secrets"))
