"""A runtime in this process."""

from __future__ import annotations

import atexit
import json
import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast

from . import _native
from ._attempt import wait_for_cleanup
from ._class_flow import Startable, runnable
from ._environment import Environment
from ._errors import Error, did_you_mean, error_of, native_errors
from ._options import check_choice
from ._process import Done, block, operate, process
from ._run import Json, Run
from ._runnable import Runnable
from ._service import Inputs, Service

if TYPE_CHECKING:
    from ._callbacks import Callback
    from .hooks import Hook
    from .model import Model

Mode = Literal["read-only", "ask", "auto"]
Path = str | os.PathLike[str]

IN_MEMORY = ":memory:"


class Runtime(Service):
    """A store, and the driving of its runs. Use it in `async with`, or `close` it.

    It drives only the runs that it starts or decides, until it is asked to `recover`, `work` or `serve`.
    `stepkeep.sync.Runtime` is the same for blocking code.
    """

    def __init__(
        self,
        store: Path | None = None,
        *,
        flows: Iterable[Startable] = (),
        model: str | Model | None = None,
        mode: Mode = "ask",
        hooks: Iterable[Hook] = (),
        concurrency: int | None = None,
        settings: Path | None = ".",
    ) -> None:
        """
        Args:
            store: A SQLite file, a `postgres://` URL, or `:memory:`. By default, the one that the command would use.
            flows: See `add`.
            model: For agents that name none. By default `STEPKEEP_MODEL`, or else the built-in one.
            mode: What a model may do without asking: only read, ask before each destructive call, or anything.
            hooks: They see every step and call, in this order.
            concurrency: The most runs to drive at once. With 0, other processes drive them all.
            settings: The folder of `stepkeep.toml` and `.env`. With `None`, neither is read.
        """
        check_choice(mode, "mode", ("read-only", "ask", "auto"))
        if concurrency is not None and not (isinstance(concurrency, int) and 0 <= concurrency < 2**32):
            raise ValueError(f"`concurrency` must be a whole number from 0 up; it is {concurrency!r}")
        hooks = [*hooks]
        # The environment holds models only weakly.
        self._model = model
        self._environment = environment = Environment(is_private=bool(hooks) or not isinstance(model, str | None))
        self._finder = KnownCode(environment)
        options = {
            "settings": None if settings is None else os.path.abspath(settings),
            "in_memory": store == IN_MEMORY,
            "mode": mode,
            "default_model": None if model is None else environment.models.names_of(model)[1],
            "concurrency": concurrency,
            **self._test_options(),
        }
        callbacks = {
            "finder": self._finder,
            "models": environment.models,
            "hooks": [_callbacks_of(hook, environment) for hook in hooks],
            "stand_ins": self._stand_ins(),
        }
        self._arguments = None if store is None else os.fspath(store), json.dumps(options), callbacks
        self._has_bound = concurrency is not None
        self._added: dict[str, Runnable[Any]] = {}
        self._native: _native.Runtime | None = None
        self._reopen()
        self.add(*flows)

    def add(self, *flows: Startable) -> None:
        """Makes flows, agents and teams known: their stored runs can go on here, and they can be started by name.

        One name is one flow. The last that was added or started drives the runs of that name.
        """
        for flow in map(runnable, flows):
            self._open().add(flow._stored_program(self._environment))
            self._added[flow.name] = self._finder.by_name[flow.name] = flow

    async def recover(self) -> list[Run[Any]]:
        """Call this at start-up. Drives on the runs of known flows that crashed, are queued or have a timer."""
        return [await self._run(id) for id in await self._operate(self._open().recover)]

    async def work(self) -> None:
        """Recovers, and keeps driving whatever becomes due and firing triggers, until the runtime is closed."""
        await self._operate(self._open().work)

    async def serve(self, *, token: str, host: str = "127.0.0.1", port: int = 7420) -> None:
        """Works, and serves the added flows with the HTTP API and the web UI, until the runtime is closed."""
        if not token.strip():
            raise ValueError("the token is empty; give a long random one")
        await self._operate(partial(self._open().serve, host, port, token))

    async def delete_memory(self, user: str, id: str) -> bool:
        """Returns whether it was there."""
        return bool(await self._operate(partial(self._open().delete_memory, user, id)))

    async def forget(self, user: str) -> None:
        """Removes a user's runs, conversations, memories and tokens. It is refused while a run is unfinished."""
        await self._operate(partial(self._open().forget, user))

    async def close(self) -> None:
        """Stops every run that it drives, and leaves it to be recovered. A write under way gets ten seconds."""
        native, self._native = self._native, None
        if native is not None and self._process is process():
            await operate(native.close)
            _open_runtimes.discard(self)
            self._environment.close()

    async def __aenter__(self) -> Runtime:
        self._reopen()
        self._environment.note_caller()
        return self

    def _reopen(self) -> None:
        """An application's tests start and stop it many times."""
        if self._native is None:
            self._process = process()
            with native_errors():
                self._native = _native.Runtime(self._process.bridge, *self._arguments)
            self._environment.open(self._native.host, self)
            _open_runtimes.add(self)
            self.add(*self._added.values())

    def _test_options(self) -> Json:
        return {"manual_clock": False}

    def _stand_ins(self) -> Mapping[str, Callback]:
        return {}

    async def _wait(self, run: _native.Run, until: str) -> Json:
        return dict(await self._operate_json(partial(run.wait, until), only_waits=True))

    def _open(self) -> _native.Runtime:
        if self._native is None:
            raise Error("the runtime has been closed")
        if self._process is not process():
            raise Error("this runtime was opened before the process forked; open one in each process")
        return self._native

    async def _operate(self, begin: Callable[[Done], _native.Operation], *, only_waits: bool = False) -> Any:
        self._open()
        self._environment.note_caller()
        return await operate(begin, only_waits=only_waits)

    async def _operate_json(self, begin: Callable[[Done], _native.Operation], *, only_waits: bool = False) -> Any:
        return json.loads(await self._operate(begin, only_waits=only_waits))

    def _named(self, name: str) -> Runnable[Any]:
        known = self._finder.by_name
        if name not in known:
            hint = did_you_mean(name, known) if known else "give it to `add` first"
            raise error_of("refused", f"this runtime has no `{name}`; {hint}")
        return known[name]

    async def _start(self, flow: Runnable[Any], inputs: Inputs, options: Json) -> LocalRun:
        native = self._open()
        program, text = flow._stored_program(self._environment), flow._input(inputs)
        self._finder.by_name[flow.name] = flow._found_again_as()
        started, is_new = await self._operate(partial(native.start, program, text, json.dumps(options)))
        run = LocalRun(self, started, flow._found_again_as(), is_new)
        if flow._is_one_of_many:
            self._finder.by_run[run.id] = run
        return run

    async def _upgrade(self, flow: Runnable[Any], options: Json) -> Json:
        self.add(flow)
        return dict(await self._operate_json(partial(self._open().upgrade, flow.name, json.dumps(options))))

    async def _run(self, id: str) -> Run[Any]:
        run, name = await self._operate(partial(self._open().run, id))
        flow = self._finder.by_name.get(name)
        return Run(LocalRun(self, run), json.loads if flow is None else flow._read_output)

    async def _runs(self, query: Json, limit: int) -> list[Json]:
        options = json.dumps({**query, "limit": limit})
        return list(await self._operate_json(partial(self._open().runs, options)))

    async def _mint_token(self, fields: Json, lifetime: float) -> str:
        return cast(str, await self._operate(partial(self._open().mint_token, json.dumps(fields), lifetime)))

    async def _memories(self, user: str) -> list[Json]:
        return list(await self._operate_json(partial(self._open().memories, user)))

    async def _gates(self) -> list[Json]:
        return list(await self._operate_json(self._open().gates))

    async def _conversations(self, user: str | None, topic: str | None) -> list[Json]:
        return list(await self._operate_json(partial(self._open().conversations, user, topic)))


def _callbacks_of(hook: Hook, environment: Environment) -> object:
    from ._hooks import callbacks_of

    return callbacks_of(hook, environment)


class KnownCode:
    """Finds a stored run's code among what the runtime has been given. It imports nothing."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.by_name: dict[str, Runnable[Any]] = {}
        self.by_run: weakref.WeakValueDictionary[str, LocalRun] = weakref.WeakValueDictionary()

    def program_of(
        self, host: _native.Host, run: str, name: str, file: str | None, kept: str
    ) -> list[_native.Program] | str:
        handle = self.by_run.get(run)
        flow = self.by_name.get(name) if handle is None else handle.flow
        if flow is None:
            return json.dumps({"message": f"this runtime has no `{name}`, which run `{run}` needs; give it to `add`"})
        return [flow._stored_program(self._environment, json.loads(kept))]


class LocalRun:
    def __init__(
        self, runtime: Runtime, native: _native.Run, flow: Runnable[Any] | None = None, is_new: bool = False
    ) -> None:
        self.id, self.flow, self.is_new = native.id, flow, is_new
        self._runtime, self._native, self._operate = runtime, native, runtime._operate

    async def report(self) -> Json:
        return dict(await self._runtime._operate_json(self._native.report))

    async def wait(self, until: str) -> Json:
        return await self._runtime._wait(self._native, until)

    async def output_without_report(self) -> str | None:
        return cast(str | None, await self._operate(self._native.output_of_drive, only_waits=True))

    async def decide(self, gate: str | None, decision: Json, digest: str | None, by: str | None) -> None:
        await self._operate(partial(self._native.decide, gate, json.dumps(decision), digest, by))

    async def signal(self, event: str, value: str, by: str | None) -> None:
        await self._operate(partial(self._native.signal, event, value, by))

    async def steer(self, text: str, attachments: list[Any], interrupt: bool, by: str | None) -> None:
        await self._operate(partial(self._native.steer, text, json.dumps(attachments), interrupt, by))

    async def attachment(self, id: str) -> bytes:
        return bytes(await self._operate(partial(self._native.attachment, id)))

    async def cancel(self, by: str | None, keep: bool) -> Json:
        return dict(await self._runtime._operate_json(partial(self._native.cancel, by, keep)))

    async def interrupt(self) -> None:
        await self._operate(self._native.interrupt)

    async def resume(self) -> None:
        await self._operate(self._native.resume)

    async def fork(self, id: str | None, from_step: str | None, given: Json, by: str | None) -> LocalRun:
        secrets = json.dumps(given.get("secrets", {}))
        return LocalRun(self._runtime, await self._operate(partial(self._native.fork, id, from_step, secrets, by)))

    async def export(self) -> str:
        return cast(str, await self._operate(self._native.export))

    async def watch(self) -> AsyncIterator[Json]:
        watch = self._native.watch()
        while (events := await self._operate(watch.next, only_waits=True)) is not None:
            for event in json.loads(events):
                yield event


# Their runs go on though nobody holds them, and are handed back before the process ends.
_open_runtimes: set[Runtime] = set()


@atexit.register
def _close_all() -> None:
    # A second Ctrl+C leaves at once, as a crash would.
    with suppress(KeyboardInterrupt):
        for runtime in [runtime for runtime in _open_runtimes if runtime._process is process()]:
            block(runtime.close())
        wait_for_cleanup()
