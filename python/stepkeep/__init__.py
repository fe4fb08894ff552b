"""A durable runtime for LLM agents and workflows.

Every run is a journal: it survives `kill -9`, waits for a person with no process running, never repeats a side effect
in silence, and replays as a test.
"""

import importlib
from typing import TYPE_CHECKING

from . import sync
from ._agent import Agent
from ._attachments import Attachment
from ._class_flow import Flow
from ._declared_tools import Tools
from ._effects import current_run
from ._errors import DefinitionError, Error, InDoubt, Rejected, ToolError, Waiting
from ._function_flow import FunctionFlow, flow
from ._manifest import Manifest, load
from ._native import VERSION as __version__
from ._options import Limits, Retry, Trigger
from ._people import Approval, Approvers
from ._reminders import Reminder
from ._run import Run
from ._runtime import Runtime
from ._steps import and_, listen, or_, router, start
from ._task import Task
from ._team import Team
from ._tool import Tool, tool
from ._waits import approve, ask, event, now, random, sleep
from ._writes import Concurrency

if TYPE_CHECKING:
    from . import hooks, model
    from ._client import Client
    from ._reports import (
        Conversation,
        Decided,
        Event,
        Failure,
        Gate,
        Memory,
        RunInfo,
        RunReport,
        RunSummary,
        UpgradeReport,
        Usage,
        Vote,
    )
else:

    def __getattr__(name: str) -> object:
        """These load on first use. A short script needs none of them, and they take as long as its run."""
        if name in ("hooks", "model"):
            return importlib.import_module(f"{__name__}.{name}")
        if name in __all__:
            return getattr(importlib.import_module("._client" if name == "Client" else "._reports", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Agent",
    "Approval",
    "Approvers",
    "Attachment",
    "Client",
    "Concurrency",
    "Conversation",
    "Decided",
    "DefinitionError",
    "Error",
    "Event",
    "Failure",
    "Flow",
    "FunctionFlow",
    "Gate",
    "InDoubt",
    "Limits",
    "Manifest",
    "Memory",
    "Rejected",
    "Reminder",
    "Retry",
    "Run",
    "RunInfo",
    "RunReport",
    "RunSummary",
    "Runtime",
    "Task",
    "Team",
    "Tool",
    "ToolError",
    "Tools",
    "Trigger",
    "UpgradeReport",
    "Usage",
    "Vote",
    "Waiting",
    "__version__",
    "and_",
    "approve",
    "ask",
    "current_run",
    "event",
    "flow",
    "hooks",
    "listen",
    "load",
    "model",
    "now",
    "or_",
    "random",
    "router",
    "sleep",
    "start",
    "sync",
    "tool",
]
