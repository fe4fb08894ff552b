"""A team: agents that pass messages to each other."""

from __future__ import annotations

import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._agent import Agent
from ._class_flow import Startable, runnable
from ._errors import DefinitionError, Place
from ._options import NO_LIMITS, Limits, check_name
from ._runnable import Runnable, run_async, run_blocking
from ._source import calling_frame, calling_place

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._environment import Environment
    from ._people import RunOptions


class Team(Runnable[str]):
    """It takes a message, and gives the reply."""

    def __init__(
        self,
        name: str,
        roles: Sequence[Agent],
        *,
        peers: Sequence[Startable] = (),
        talks_to: Mapping[str, Sequence[str]] | None = None,
        inbox: Mapping[str, Callable[[str], bool]] | None = None,
        limits: Limits = NO_LIMITS,
    ) -> None:
        """
        Args:
            name: A stored run finds its team again by this.
            roles: The first takes every message that no rule of the inbox does.
            peers: Other agents, teams and flows that roles can write to. A flow takes a `message`.
            talks_to: For each role's name, whom it can write to. By default the first can write to all the others.
            inbox: For a role's name, which messages go to it. The first rule that holds counts.
            limits: Budgets for a message, and all that it leads to.
        """
        check_name(name, "a team")
        self.name, self._roles, self._limits = name, [*roles], limits
        self._module, self._inbox = calling_frame().f_globals, dict(inbox or {})
        self._place: Place = calling_place()
        self._peers = [runnable(peer) for peer in peers]
        if not self._roles or not all(isinstance(role, Agent) for role in self._roles):
            raise DefinitionError(f"team `{name}` needs a list of agents as its `roles`", self._place)
        first, *others = [member.name for member in (*self._roles, *self._peers)]
        self._talks_to = {first: others} if talks_to is None else {role: [*to] for role, to in talks_to.items()}
        if unknown := self._talks_to.keys() - {role.name for role in self._roles}:
            raise DefinitionError(f"team `{name}` has no role `{min(unknown)}`, which `talks_to` names", self._place)

    def run(self, message: str, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, str]:
        """Returns the reply. In a step it is a child run, and outside one a run of its own."""
        return run_async(self, message, **options)

    def kickoff(self, message: str, **options: Unpack[RunOptions]) -> str:
        """The same as `run`, for blocking code."""
        return run_blocking(self, message, **options)

    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        roles = [(role._to_native(environment), self._talks_to.get(role.name, [])) for role in self._roles]
        peers = [peer._program(environment) for peer in self._peers]
        inbox = [(role, _on_json(rule)) for role, rule in self._inbox.items()]
        try:
            return _native.Program.team(self.name, roles, peers, inbox, json.dumps(vars(self._limits)))
        except _native.NativeError as fault:
            raise DefinitionError(fault.args[1], self._place) from None


def _on_json(rule: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda message: bool(rule(json.loads(message)))
