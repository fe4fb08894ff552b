"""Serving the runtime's calls to models that are written in Python."""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING, Any

from . import _native
from ._callbacks import Callback, lost_connection
from ._errors import Error, raised_together, summary
from ._source import is_async_function

if TYPE_CHECKING:
    from ._environment import Environment
    from .model import Model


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
        from ._model_json import read_request

        if (model := self._models.get(request["model"])) is None:
            raise Error(f"this process has no `python:{request['model']}`; give the runtime or the agent an instance")
        return model.complete(read_request(request["request"], reply.stream))

    def dump(self, result: Any) -> str:
        from ._model_json import dump_reply

        return dump_reply(result)

    def describe_failure(self, error: BaseException) -> tuple[str, str]:
        causes = raised_together(error, with_context=True)
        is_passing = lost_connection(error) or any(isinstance(cause, ConnectionError) for cause in causes)
        return "transient" if is_passing else "final", summary(error)


def is_model(given: object) -> bool:
    from .model import Model

    return isinstance(given, Model)
