"""What a runtime or a server says of its runs. Later versions may add fields, and values of the literal types."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeVar

from ._people import Approvers, ApproversOption
from ._values import time_of

T = TypeVar("T")

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]


@dataclass(frozen=True)
class RunInfo:
    """A run, as its own steps and tools see it."""

    id: str
    user: str
    context: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    secrets: Mapping[str, str] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    """Only a tool has them. In a step they are empty."""


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Why a call, a step or a run has failed."""

    kind: str
    message: str
    step: str | None

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, kw_only=True)
class Vote:
    """One person's decision at a gate that needs several."""

    decision: Literal["approve", "reject", "answer"]
    by: str
    verified: bool
    """They had signed in under that name."""
    at: datetime
    value: Any = None
    """Their answer, which the others must give too."""


@dataclass(frozen=True, kw_only=True)
class Decided:
    """One line of a run's record of who decided what."""

    gate: str
    step: str
    decision: Literal["approve", "reject", "answer"]
    by: str
    verified: bool
    at: datetime


@dataclass(frozen=True, kw_only=True)
class Gate:
    """Where a run waits for someone."""

    id: str
    run: str
    flow: str
    kind: Literal["approval", "question", "event", "in_doubt", "budget", "tool", "undo"]
    step: str
    prompt: str
    tool: str | None
    arguments: Any
    found: Any = None
    """What the `verify` of a call in doubt has read."""
    event: str | None
    schema: dict[str, Any] | None
    """The JSON Schema of an answer, or of edited arguments."""
    deadline: datetime | None
    approvers: ApproversOption = None
    votes: Sequence[Vote] = ()
    """Those that count so far, if it needs several people."""
    digest: str = ""
    """It changes when the arguments are edited."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost_usd: float | None
    """`None` if a model has no price."""


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """A run in a list."""

    id: str
    flow: str
    status: Status
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class RunReport(RunSummary):
    """How a run stands. Its `output` and `state` are plain JSON values."""

    user: str
    topic: str | None
    forked_from: str | None
    started_by: str | None = None
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    context: dict[str, Any] = dataclasses.field(default_factory=dict)
    output: Any
    state: dict[str, Any]
    error: Failure | None
    gates: list[Gate]
    decisions: list[Decided] = dataclasses.field(default_factory=list)
    usage: Usage
    in_doubt: list[dict[str, Any]]
    """The calls that may or may not have happened, and that no gate asks about any more."""
    undone: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """The calls that have been undone, in that order."""
    warnings: list[str]
    waiting_for: list[str]
    """In words, all that an unfinished run needs in order to go on."""


@dataclass(frozen=True, kw_only=True)
class UpgradeReport:
    """What an upgrade has done, or would do. Both are by the runs' ids."""

    upgraded: dict[str, list[str]]
    """What changes for each, in words."""
    refused: dict[str, str]
    """Why each is left as it was."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that a run has done. The fields that its `type` does not use are empty, or `None`."""

    type: Literal[
        "step_started",
        "state_changed",
        "step_ended",
        "call_started",
        "text",
        "message",
        "call_ended",
        "gate_opened",
        "gate_voted",
        "gate_closed",
        "waiting",
        "ended",
    ]
    time: datetime
    step: str = ""
    text: str = ""
    """The next piece of what a model writes, its whole message, or a gate's prompt."""
    name: str = ""
    """That of the model or the tool that is called."""
    is_model: bool = False
    request: Any = None
    output: Any = None
    error: Failure | None = None
    fields: Sequence[str] = ()
    """Those of the state that have changed."""
    gate: str = ""
    by: str | None = None
    verified: bool = False
    until: datetime | None = None
    status: Status | None = None


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """What an agent or a role keeps of its messages with one party."""

    owner: str
    remote: str
    user: str
    topic: str
    messages: list[tuple[str, str]]
    """Who said it, and what; oldest first."""


@dataclass(frozen=True, kw_only=True)
class Memory:
    """What an agent has kept about a user."""

    id: str
    agent: str
    user: str
    text: str
    run: str
    """The run that it was made in."""
    time: datetime


def from_json(kind: type[T], fields: Mapping[str, Any]) -> T:
    """Leaves out the fields that a newer server has added."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: _field(name, value) for name, value in fields.items() if name in known})


def _field(name: str, value: Any) -> Any:
    if value is None:
        return None
    match name:
        case "created_at" | "updated_at" | "deadline" | "time" | "until" | "at":
            return time_of(value)
        case "error":
            return from_json(Failure, value)
        case "gates":
            return [from_json(Gate, gate) for gate in value]
        case "votes":
            return [from_json(Vote, vote) for vote in value]
        case "decisions":
            return [from_json(Decided, decided) for decided in value]
        case "approvers" if value != "user":
            return from_json(Approvers, value)
        case "usage":
            return from_json(Usage, value)
        case "messages":
            return [(message["from"], message["text"]) for message in value]
    return value
