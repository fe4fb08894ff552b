"""What a `Runtime` and a `Client` both do."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, get_args, overload

from ._class_flow import Flow, Startable, runnable
from ._options import Duration, check_choice, check_count, seconds
from ._people import context_and_secrets, run_options_json
from ._run import Json, Run, RunAccess
from ._runnable import Runnable, with_attachments

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._people import RunOptions
    from ._reports import Conversation, Gate, Memory, RunSummary, Status, UpgradeReport

T = TypeVar("T")

Inputs = Mapping[str, Any] | str | None
"""A flow's parameters by name, or a message for an agent or a team."""


class Service(ABC):
    @overload
    async def start(self, flow: Runnable[T], inputs: Inputs = None, **options: Unpack[RunOptions]) -> Run[T]: ...
    @overload
    async def start(
        self, flow: Flow[Any] | type[Flow[Any]] | str, inputs: Inputs = None, **options: Unpack[RunOptions]
    ) -> Run[Any]: ...
    async def start(self, flow: Startable | str, inputs: Inputs = None, **options: Unpack[RunOptions]) -> Run[Any]:
        """Starts a run in the background, and returns once it is stored.

        Args:
            flow: A flow, an agent or a team, or the name of one that has been added or is served.
            inputs: Its parameters by name, or a message.
            id: If this run exists with the same flow and input, it is the one returned.
            user: Who the run is for.
            topic: The runs on a user's topic go one at a time, and an agent goes on with its conversation there.
            context: For steps and tools to read. No model is sent it, except by an agent's `context_prompt`.
            secrets: For tools alone. They are stored encrypted under `STEPKEEP_SECRET_KEY`.
            labels: Names and values to find it by.
            attachments: Images and PDFs, or their paths. They are added to the input's `attachments`.
            by: Who starts it, and so cannot be one of its approvers. A server goes by the token instead.
        """
        named = self._named(flow) if isinstance(flow, str) else runnable(flow)
        access = await self._start(
            named, with_attachments(inputs, options.get("attachments")), run_options_json(options)
        )
        return Run(access, json.loads if isinstance(named, str) else named._read_output)

    async def get_run(self, id: str) -> Run[Any]:
        """A stored run. Its output is plain JSON, unless this is a runtime that knows its flow."""
        return await self._run(id)

    async def runs(
        self,
        *,
        status: Status | None = None,
        flow: str | None = None,
        user: str | None = None,
        search: str | None = None,
        label: tuple[str, str] | None = None,
        limit: int = 100,
    ) -> list[RunSummary]:
        """Lists runs, newest first.

        Args:
            search: Words that begin those of a run's id, flow, user, topic, labels or input.
            label: A name and its value.
        """
        from ._reports import RunSummary, Status, from_json

        check_count(limit, "limit")
        if status is not None:
            check_choice(status, "status", get_args(Status))
        query = {"status": status, "flow": flow, "user": user, "search": search, "label": label and "=".join(label)}
        return [from_json(RunSummary, run) for run in await self._runs(query, limit)]

    async def gates(self) -> list[Gate]:
        """The open gates of all runs."""
        from ._reports import Gate, from_json

        return [from_json(Gate, gate) for gate in await self._gates()]

    async def conversations(self, *, user: str | None = None, topic: str | None = None) -> list[Conversation]:
        """What agents and teams have said on topics, in full."""
        from ._reports import Conversation, from_json

        return [from_json(Conversation, found) for found in await self._conversations(user, topic)]

    async def memories(self, user: str) -> list[Memory]:
        """What agents remember of a user, newest first."""
        from ._reports import Memory, from_json

        return [from_json(Memory, found) for found in await self._memories(user)]

    @abstractmethod
    async def delete_memory(self, user: str, id: str) -> bool:
        """Returns whether it was there."""

    async def upgrade(
        self,
        flow: Startable | str,
        *,
        runs: Iterable[str] | None = None,
        rename: Mapping[str, str] | None = None,
        dry_run: bool = False,
        by: str | None = None,
    ) -> UpgradeReport:
        """Moves runs to a flow as it now is. They keep their state, gates and timers, and repeat nothing.

        Args:
            flow: As for `start`.
            runs: Their ids. By default, all runs of the flow that are unfinished or can be resumed.
            rename: The new names of steps, by their old ones.
            dry_run: Only say what would change.
            by: Who upgrades them, for the record.
        """
        from ._reports import UpgradeReport

        ids = [runs] if isinstance(runs, str) else list(runs or ())
        if runs is not None and not ids:
            return UpgradeReport(upgraded={}, refused={})
        named = self._named(flow) if isinstance(flow, str) else runnable(flow)
        done = await self._upgrade(named, {"runs": ids, "rename": dict(rename or {}), "dry_run": dry_run, "by": by})
        return UpgradeReport(upgraded=done["changes"], refused={run["id"]: run["reason"] for run in done["refused"]})

    async def mint_token(
        self,
        user: str,
        *,
        flows: Iterable[Startable | str],
        context: Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        expires_in: Duration = 3600,
    ) -> str:
        """A short-lived token for a user's browser, which every server on the store takes.

        Args:
            flows: The only ones that they can start and see.
            context: Each of their runs gets it.
            secrets: Likewise. The token does not show them.
            expires_in: At most a day.
        """
        listed = [flows] if isinstance(flows, str) else flows
        names = [flow if isinstance(flow, str) else runnable(flow).name for flow in listed]
        fields = {"user": user, "flows": names, **context_and_secrets(context, secrets)}
        return await self._mint_token(fields, seconds(expires_in, "expires_in"))

    @abstractmethod
    async def forget(self, user: str) -> None:
        """Removes a user's runs, conversations, memories and tokens. It is refused while a run is unfinished."""

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    def _reopen(self) -> None:  # noqa: B027
        """On entering `with`."""

    @abstractmethod
    def _named(self, name: str) -> Runnable[Any] | str: ...

    @abstractmethod
    async def _start(self, flow: Any, inputs: Inputs, options: Json) -> RunAccess: ...

    @abstractmethod
    async def _upgrade(self, flow: Any, options: Json) -> Json: ...

    @abstractmethod
    async def _run(self, id: str) -> Run[Any]: ...

    @abstractmethod
    async def _runs(self, query: Json, limit: int) -> list[Json]: ...

    @abstractmethod
    async def _mint_token(self, fields: Json, lifetime: float) -> str: ...

    @abstractmethod
    async def _memories(self, user: str) -> list[Json]: ...

    @abstractmethod
    async def _gates(self) -> list[Json]: ...

    @abstractmethod
    async def _conversations(self, user: str | None, topic: str | None) -> list[Json]: ...
