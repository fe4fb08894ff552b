"""A task: one piece of work for an agent, and its way up to a second agent."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from . import _effects, _native
from ._agent import Agent, read_tools, schema_text
from ._attachments import Attachments, listed
from ._errors import DefinitionError, Error
from ._function_flow import FunctionFlow
from ._runnable import Runnable, run_async, run_blocking
from ._source import calling_place, is_async_function
from ._values import codec_for, dump_for_reader

if TYPE_CHECKING:
    from ._agent import AnyTool
    from ._environment import Environment

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")


class Task(Generic[T]):
    """What to do, who does it, and what the answer should be."""

    @overload
    def __init__(
        self: Task[str],
        description: str,
        *,
        agent: Agent | str,
        expected_output: str | None = None,
        tools: Iterable[AnyTool] = (),
        escalate_to: Agent | str | None = None,
        escalate_if: Callable[[str], bool] | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        description: str,
        *,
        agent: Agent | str,
        output: type[T],
        expected_output: str | None = None,
        tools: Iterable[AnyTool] = (),
        escalate_to: Agent | str | None = None,
        escalate_if: Callable[[T], bool] | None = None,
    ) -> None: ...
    def __init__(
        self,
        description: str,
        *,
        agent: Agent | str,
        output: Any = str,
        expected_output: str | None = None,
        tools: Iterable[AnyTool] = (),
        escalate_to: Agent | str | None = None,
        escalate_if: Callable[[Any], bool] | None = None,
    ) -> None:
        """
        Args:
            description: The prompt. Each `{name}` in it is filled from the `inputs`.
            agent: An agent, or the text of a role.
            output: The type of the answer.
            expected_output: What the answer should be like, in words. It is filled as the description is.
            tools: More tools, for this task alone.
            escalate_to: Takes the task over if the first agent fails. It is told of any write that has been made.
            escalate_if: Also escalates when this holds for the first agent's answer.
        """
        if escalate_if is not None and (escalate_to is None or is_async_function(escalate_if)):
            raise DefinitionError("`escalate_if` must be a plain function, and needs `escalate_to`", calling_place())
        self.description, self.expected_output = description, expected_output
        self._agent = _agent_of(agent)
        self._second = None if escalate_to is None else _agent_of(escalate_to)
        self._codec, self._tools, self._escalate_if = codec_for(output), read_tools(tools), escalate_if

    def run(self, inputs: Mapping[str, Any] | None = None, *, attachments: Attachments = ()) -> Coroutine[Any, Any, T]:
        """Returns the answer. In a step its calls are recorded in that run, and outside one it is a run of its own."""
        request = self._request(inputs, attachments)
        return run_async(_Alone(request), None, request)

    def kickoff(self, inputs: Mapping[str, Any] | None = None, *, attachments: Attachments = ()) -> T:
        """The same as `run`, for blocking code."""
        request = self._request(inputs, attachments)
        return run_blocking(_Alone(request), None, request)

    def _request(self, inputs: Mapping[str, Any] | None, attachments: Attachments) -> _effects.Request[T]:
        prompt = _filled(self.description, inputs)
        expected = None if self.expected_output is None else _filled(self.expected_output, inputs)
        attached = json.dumps(listed(attachments))
        what = f"the answer of `{self._agent.name}`"

        def is_too_weak(answer: str) -> bool:
            return self._escalate_if is not None and bool(self._escalate_if(self._codec.load(answer, what)))

        def make(environment: Environment) -> _native.Effect:
            first = self._agent._to_native(environment, more_tools=self._tools)
            escalation = None
            if self._second is not None:
                escalation = self._second._to_native(environment, more_tools=self._tools), is_too_weak
            return _native.Effect.task(first, prompt, attached, expected, schema_text(self._codec), escalation)

        return _effects.Request(self._agent.name, make, lambda text: self._codec.load(text, what))


class _Alone(Runnable[T]):
    """A task outside any flow, as a flow of one step."""

    _is_one_of_many = True

    def __init__(self, request: _effects.Request[T]) -> None:
        self.name, self._request = f"{request.name} task", request

    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        # Its answer goes into the journal as it came, and is read as its type at the end.
        recorded = _effects.Request(self._request.name, self._request.make, json.loads)

        async def task() -> Any:
            return await _effects.awaited(recorded, "kickoff")

        return FunctionFlow(task, name=self.name)._build(environment)

    def _read_output(self, text: str) -> T:
        return self._request.read(text)


def _agent_of(agent: Agent | str) -> Agent:
    if isinstance(agent, str):
        return Agent("agent", agent)
    if not isinstance(agent, Agent):
        raise DefinitionError(f"a task needs an `Agent` or the text of a role, and has {agent!r}", calling_place())
    return agent


def _filled(template: str, inputs: Mapping[str, Any] | None) -> str:
    """In one pass, so that braces in a value stay text. With no inputs it is no template, and may be an f-string."""
    if inputs is None:
        return template
    # A model or a dataclass serves as its fields.
    values = inputs if isinstance(inputs, Mapping) else vars(inputs)

    def text_of(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in values:
            raise Error(f"the task needs the input `{placeholder[1]}`; it was given {', '.join(values) or 'none'}")
        value = values[placeholder[1]]
        text = value if isinstance(value, str) else dump_for_reader(value, f"the input `{placeholder[1]}`")
        # A date or a `Decimal` is text in JSON, and needs no quotes here.
        return str(json.loads(text)) if text is not value and text.startswith('"') else text

    return PLACEHOLDER.sub(text_of, template)
