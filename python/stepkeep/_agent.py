"""An agent: a role, a model and tools."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _effects, _native
from ._attachments import listed
from ._declared_tools import Tools
from ._environment import Environment
from ._errors import DefinitionError
from ._models import is_model
from ._options import NO_LIMITS, Limits, check_count, check_name, check_natively
from ._runnable import Runnable, run_async, run_blocking
from ._source import calling_frame, calling_place, is_async_function
from ._tool import Tool
from ._values import Codec, codec_for

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._class_flow import Flow
    from ._people import RunOptions
    from .model import Model

    AnyTool = Tool[..., Any] | Tools | Runnable[Any] | type[Flow[Any]] | Flow[Any] | Callable[..., Any]

T = TypeVar("T")


class Agent(Runnable[str]):
    """Asks its model, makes the calls that this chooses, and goes on until it has an answer."""

    _is_one_of_many = True

    def __init__(
        self,
        name: str,
        role: str,
        *,
        model: str | Model | None = None,
        tools: Iterable[AnyTool] = (),
        description: str = "",
        context_prompt: str | Callable[[dict[str, Any]], str] | None = None,
        fallback_models: Sequence[str] = (),
        temperature: float | None = None,
        max_tokens: int | None = None,
        reasoning_effort: str | None = None,
        limits: Limits = NO_LIMITS,
        max_messages: int | None = None,
        context_window: int | None = None,
        summarize: bool = False,
        skills: str | os.PathLike[str] | None = None,
    ) -> None:
        """
        Args:
            name: A stored run finds its agent again by this.
            role: Its system prompt.
            model: As in `anthropic:claude-haiku-4-5`, or your own `Model`. By default, the runtime's.
            tools: Functions, `Tools`, and agents, teams or flows to run as children.
            description: What other agents, and the HTTP API, are told of it.
            context_prompt: Added to its prompt: a template over `context` and `run`, or a function of the context.
            fallback_models: For when those before cannot be reached.
            limits: Budgets for one task.
            max_messages: The most messages in one request. Older turns, and a long task's older work, are left out.
            context_window: The same, in tokens by an estimate.
            summarize: The model summarises what is left out.
            skills: A folder of skills, each a folder with a `SKILL.md`.
        """
        check_name(name, "an agent")
        if not isinstance(role, str):
            raise DefinitionError(f"the `role` of `{name}` must be text", calling_place())
        if not (model is None or isinstance(model, str) or is_model(model)) or isinstance(fallback_models, str):
            message = "`model` must be a name or an instance of `Model`, and `fallback_models` a list of names"
            raise DefinitionError(message, calling_place())
        check_count(max_tokens, "max_tokens")
        check_count(max_messages, "max_messages")
        check_count(context_window, "context_window")
        if skills is not None and not os.path.isdir(skills):
            raise DefinitionError(f"the `skills` of `{name}` must be a folder, and {skills} is none", calling_place())
        self.name, self.role, self.description, self.model = name, role, description, model
        self._tools, self._context_prompt = read_tools(tools), _prompt_rule(context_prompt)
        self._module = calling_frame().f_globals
        self._options = {
            "fallback_models": [*fallback_models],
            "sampling": {"temperature": temperature, "max_tokens": max_tokens, "reasoning_effort": reasoning_effort},
            "limits": vars(limits),
            "max_messages": max_messages,
            "context_window": context_window,
            "summarize": summarize,
            "skills": None if skills is None else os.path.abspath(skills),
        }

    @overload
    def run(self, prompt: str, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, str]: ...
    @overload
    def run(self, prompt: str, *, output: type[T], **options: Unpack[RunOptions]) -> Coroutine[Any, Any, T]: ...
    @overload
    def run(self, prompt: str, *, output: Any, **options: Unpack[RunOptions]) -> Coroutine[Any, Any, Any]: ...
    def run(self, prompt: str, *, output: Any = str, **options: Any) -> Coroutine[Any, Any, Any]:
        """Returns its answer, as a value of the type `output`.

        In a step its calls are recorded in that run. Outside one it is a run of its own, which can have an `id`, and
        can go on with the conversation that `user` has on `topic`. `attachments` are images and PDFs, or their paths.
        """
        typed, attached = TypedAgent(self, codec_for(output)), listed(options.pop("attachments", None))
        return run_async(typed, prompt, typed.request(prompt, attached), attachments=attached, **options)

    @overload
    def kickoff(self, prompt: str, **options: Unpack[RunOptions]) -> str: ...
    @overload
    def kickoff(self, prompt: str, *, output: type[T], **options: Unpack[RunOptions]) -> T: ...
    @overload
    def kickoff(self, prompt: str, *, output: Any, **options: Unpack[RunOptions]) -> Any: ...
    def kickoff(self, prompt: str, *, output: Any = str, **options: Any) -> Any:
        """The same as `run`, for blocking code."""
        typed, attached = TypedAgent(self, codec_for(output)), listed(options.pop("attachments", None))
        return run_blocking(typed, prompt, typed.request(prompt, attached), attachments=attached, **options)

    def _to_native(self, environment: Environment, schema: Any = None, more_tools: Sequence[Any] = ()) -> _native.Agent:
        options = {
            **self._options,
            "name": self.name,
            "role": self.role,
            "description": self.description,
            "model": None if self.model is None else environment.models.names_of(self.model),
            "output_schema": schema,
        }
        tools = [made for tool in (*self._tools, *more_tools) for made in _native_tools(tool, environment)]
        return _native.Agent(json.dumps(options), tools, self._context_prompt)

    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        return _native.Program.agent(self._to_native(environment, schema=kept))


class TypedAgent(Runnable[T]):
    """An agent with the type of one answer. A run keeps its schema."""

    _is_one_of_many = True

    def __init__(self, agent: Agent, output: Codec[T]) -> None:
        self.name, self._module, self._agent, self._codec = agent.name, agent._module, agent, output

    def request(self, prompt: str, attachments: list[Any]) -> _effects.Request[T]:
        if not isinstance(prompt, str):
            raise TypeError(f"the prompt of `{self.name}` must be a `str`, and is a `{type(prompt).__name__}`")
        return _effects.Request(
            self.name,
            lambda env: _native.Effect.task(
                self._agent._to_native(env), prompt, json.dumps(attachments), None, schema_text(self._codec), None
            ),
            self._read_output,
        )

    def _stored_program(self, environment: Environment, kept: Any = None, file: str | None = None) -> _native.Program:
        return self._agent._stored_program(environment, answer_schema(self._codec), file)

    def _program(self, environment: Environment, kept: Any = None) -> _native.Program:
        return self._agent._program(environment, answer_schema(self._codec))

    def _read_output(self, text: str) -> T:
        return self._codec.load(text, f"the answer of `{self.name}`")

    def _found_again_as(self) -> Runnable[Any]:
        return self._agent


def _prompt_rule(prompt: str | Callable[[dict[str, Any]], str] | None) -> str | Callable[[str], str] | None:
    if isinstance(prompt, str):
        check_natively(lambda: _native.check_template(prompt, "context"), "context_prompt")
    if prompt is None or isinstance(prompt, str):
        return prompt
    if not callable(prompt) or is_async_function(prompt):
        raise DefinitionError("`context_prompt` must be a template, or a plain function", calling_place())
    return lambda context: prompt(json.loads(context))


def answer_schema(codec: Codec[Any]) -> dict[str, Any] | None:
    """Text needs none."""
    return None if codec.annotation is str else codec.schema()


def schema_text(codec: Codec[Any]) -> str | None:
    schema = answer_schema(codec)
    return None if schema is None else json.dumps(schema)


def read_tools(given: Iterable[AnyTool]) -> list[Tool[..., Any] | Tools | Runnable[Any]]:
    from ._class_flow import runnable_of

    if isinstance(given, Tool | Tools | str) or not isinstance(given, Iterable):
        raise DefinitionError("`tools` must be a list", calling_place())
    tools: list[Tool[..., Any] | Tools | Runnable[Any]] = []
    for item in given:
        if isinstance(item, Tool | Tools):
            tools.append(item)
        elif (runnable := runnable_of(item)) is not None:
            tools.append(runnable)
        elif callable(item):
            tools.append(Tool(item))
        else:
            raise DefinitionError(f"{item!r} is no tool, function, agent or flow", calling_place())
    names = [tool.name for tool in tools if not isinstance(tool, Tools)]
    for name in names:
        if names.count(name) > 1:
            raise DefinitionError(f"two tools are called `{name}`; give one another `name`", calling_place())
    return tools


def _native_tools(tool: Tool[..., Any] | Tools | Runnable[Any], environment: Environment) -> list[_native.Tool]:
    if isinstance(tool, Tool):
        return [tool._to_native(environment, for_model=True)]
    if isinstance(tool, Tools):
        return tool._to_native(environment)
    return [_native.Tool.child(tool._program(environment))]
