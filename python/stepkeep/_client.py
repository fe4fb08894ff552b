"""A client for a server's HTTP API."""

from __future__ import annotations

import asyncio
import json
import os
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from ._class_flow import ClassFlow
from ._errors import Error, error_of
from ._process import process
from ._run import Json, Run
from ._runnable import Runnable, fields_of
from ._service import Inputs, Service
from ._values import dump_for_reader

if TYPE_CHECKING:
    from http.client import HTTPConnection, HTTPResponse

T = TypeVar("T")

# How long the server holds one answer back. Proxies often give up after a minute.
WAIT_SECONDS = 30
# The server writes to an open stream more often than this.
SOCKET_TIMEOUT_SECONDS = 60
# How often to look whether someone else has decided a gate.
GATE_POLL_SECONDS = 0.5
PAGE = 500


class Client(Service):
    """Starts, watches and decides runs on a server, with the same handles as a `Runtime`.

    `stepkeep.sync.Client` is the same for blocking code.
    """

    def __init__(self, url: str = "http://127.0.0.1:7420", *, token: str | None = None) -> None:
        """The token may be a named one or a user's, and is by default `STEPKEEP_TOKEN`."""
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError(f"{url!r} is no server's address; write it as in http://127.0.0.1:7420")
        self._token = (token or os.environ.get("STEPKEEP_TOKEN", "")).strip()
        if not self._token or not self._token.isprintable():
            raise ValueError("the client needs the server's token; give `token=`, or set STEPKEEP_TOKEN")

    async def delete_memory(self, user: str, id: str) -> bool:
        """Returns whether it was there."""
        return bool((await self._request("DELETE", "/v1/memories", {"user": user, "id": id}))["deleted"])

    async def forget(self, user: str) -> None:
        """Removes a user's runs, conversations, memories and tokens. It is refused while a run is unfinished."""
        await self._request("DELETE", f"/v1/users/{quote(user, safe='')}")

    async def close(self) -> None:
        """It holds no connection between requests."""

    def _named(self, name: str) -> str:
        return name

    async def _start(self, flow: Runnable[Any] | str, inputs: Inputs, options: Json) -> RemoteRun:
        if isinstance(flow, ClassFlow) and flow._is_one_of_many:
            raise Error(
                f"the server would run its own `{flow.name}`, without this instance's attributes; give the class"
            )
        if isinstance(flow, str):
            name, text = flow, dump_for_reader(fields_of(inputs), f"the input of `{flow}`")
        else:
            name, text = flow.name, flow._input(inputs)
        # A server knows who starts a run by the token.
        options = {option: value for option, value in options.items() if option != "by"}
        run = await self._request("POST", "/v1/runs", body={"flow": name, "input": json.loads(text), **options})
        return RemoteRun(self, run["id"])

    async def _upgrade(self, flow: Runnable[Any] | str, options: Json) -> Json:
        name = flow if isinstance(flow, str) else flow.name
        return await self._request("POST", "/v1/upgrades", body={"flow": name, **options})

    async def _run(self, id: str) -> Run[Any]:
        run = RemoteRun(self, id)
        await run.report()
        return Run(run)

    async def _runs(self, query: Json, limit: int) -> list[Json]:
        return await self._list("/v1/summaries", "runs", query, limit)

    async def _mint_token(self, fields: Json, lifetime: float) -> str:
        minted = await self._request("POST", "/v1/tokens", body={**fields, "expires_in": f"{round(lifetime * 1000)}ms"})
        return str(minted["token"])

    async def _memories(self, user: str) -> list[Json]:
        return list((await self._request("GET", "/v1/memories", {"user": user}))["memories"])

    async def _gates(self) -> list[Json]:
        return await self._list("/v1/gates", "gates", {})

    async def _conversations(self, user: str | None, topic: str | None) -> list[Json]:
        return await self._list("/v1/conversations", "conversations", {"user": user, "topic": topic})

    async def _list(self, path: str, field: str, query: Json, limit: int | None = None) -> list[Json]:
        found: list[Json] = []
        cursor = None
        while True:
            page = await self._request("GET", path, {**query, "cursor": cursor, "limit": min(limit or PAGE, PAGE)})
            found += page[field]
            if (cursor := page["next"]) is None or (limit is not None and len(found) >= limit):
                return found[:limit]

    async def _request(self, method: str, path: str, query: Json | None = None, body: Any = None) -> Json:
        async with Exchange(self._url, self._token) as exchange:
            await exchange.send(method, path, query or {}, body)
            return await exchange.read_json()

    async def _events(self, path: str, query: Json) -> AsyncGenerator[str, None]:
        """The data of each server-sent event."""
        async with Exchange(self._url, self._token) as exchange:
            await exchange.send("GET", path, query, None)
            while line := await exchange.read_line():
                if line.startswith("data:"):
                    yield line.removeprefix("data:").strip()


class Exchange:
    """One request, on a connection of its own. It follows no redirect, so the token goes nowhere else."""

    def __init__(self, url: SplitResult, token: str) -> None:
        import http.client

        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        self._connection: HTTPConnection = kind(url.hostname or "", url.port, timeout=SOCKET_TIMEOUT_SECONDS)
        self._url, self._token, self._faults = url, token, (OSError, http.client.HTTPException)
        self._socket: socket.socket | None = None
        self._response: HTTPResponse

    async def __aenter__(self) -> Exchange:
        return self

    async def __aexit__(self, *error: object) -> None:
        # This also ends a read that a cancelled caller has left to its thread.
        if self._socket is not None:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        process().pool.start(self._connection.close)

    async def send(self, method: str, path: str, query: Mapping[str, Any], body: Any) -> None:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        target = self._url.path.rstrip("/") + path + (f"?{given}" if given else "")
        headers = {"authorization": f"Bearer {self._token}", "content-type": "application/json"}

        def exchange() -> HTTPResponse:
            self._connection.request(method, target, json.dumps(body).encode() if method == "POST" else None, headers)
            self._socket = self._connection.sock
            return self._connection.getresponse()

        self._response = await self._on_thread(exchange)
        if self._response.status >= 300:
            status, problem = self._response.status, await self.read_json()
            error = problem.get("error")
            is_input = isinstance(error, dict) and error.get("code") == "invalid_input"
            if is_input:
                kind = "schema"
            else:
                kind = "refused" if status < 500 else "store"
            raise error_of(kind, f"the server answered {status}: {problem.get('detail')}")

    async def read_json(self) -> Json:
        text = await self._on_thread(self._response.read)
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError):
            message = f"{self._url.netloc} answered {self._response.status} with no JSON; is it a Stepkeep server?"
            raise error_of("refused", message) from None

    async def read_bytes(self) -> bytes:
        return await self._on_thread(self._response.read)

    async def read_line(self) -> str:
        return (await self._on_thread(self._response.readline)).decode()

    async def _on_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wrap_future(process().pool.submit(work))
        except self._faults as fault:
            raise error_of("connection", f"no answer from {self._url.netloc}: {fault}") from fault


class RemoteRun:
    def __init__(self, client: Client, id: str) -> None:
        self.id, self._client, self._path = id, client, f"/v1/runs/{quote(id, safe='')}"

    async def report(self) -> Json:
        return await self._client._request("GET", self._path)

    async def wait(self, until: str) -> Json:
        while True:
            run = await self._client._request("GET", self._path, {"wait": 1 if until == "idle" else WAIT_SECONDS})
            is_at_gate = run["status"] == "waiting" and (bool(run["gates"]) or until == "idle")
            if run["status"] in ("completed", "failed", "cancelled") or (is_at_gate and until != "ended"):
                return run
            await asyncio.sleep(GATE_POLL_SECONDS)

    async def output_without_report(self) -> None:
        return None

    async def decide(self, gate: str | None, decision: Json, digest: str | None, by: str | None) -> None:
        if gate is None:
            report = await self.report()
            gates = [gate["id"] for gate in report["gates"]]
            if len(gates) != 1:
                why = (
                    f"has the gates {', '.join(gates)}; name one"
                    if gates
                    else f"has no open gate: it is {report['status']}"
                )
                raise error_of("refused", f"run `{self.id}` {why}")
            gate = str(gates[0])
        body = {**decision, "by": by} | ({"digest": digest} if digest else {})
        await self._client._request("POST", f"{self._path}/gates/{quote(gate, safe='')}", body=body)

    async def signal(self, event: str, value: str, by: str | None) -> None:
        path = f"{self._path}/signals/{quote(event, safe='')}"
        await self._client._request("POST", path, {"by": by}, json.loads(value))

    async def steer(self, text: str, attachments: list[Any], interrupt: bool, by: str | None) -> None:
        body = {"message": text, "attachments": attachments, "interrupt": interrupt, "by": by}
        await self._client._request("POST", f"{self._path}/messages", body=body)

    async def attachment(self, id: str) -> bytes:
        async with Exchange(self._client._url, self._client._token) as exchange:
            await exchange.send("GET", f"{self._path}/attachments/{quote(id, safe='')}", {}, None)
            return await exchange.read_bytes()

    async def cancel(self, by: str | None, keep: bool) -> Json:
        # An older server refuses the field.
        await self._client._request("POST", f"{self._path}/cancel", body={"by": by} | ({"keep": True} if keep else {}))
        return await self.wait("gate")

    async def resume(self) -> None:
        await self._client._request("POST", f"{self._path}/resume", body={})

    async def fork(self, id: str | None, from_step: str | None, given: Json, by: str | None) -> RemoteRun:
        fork = await self._client._request("POST", f"{self._path}/fork", body={"id": id, "from": from_step, **given})
        return RemoteRun(self._client, fork["id"])

    async def export(self) -> str:
        records = [f"{record}\n" async for record in self._client._events(f"{self._path}/events", {"follow": "false"})]
        return "".join(records)

    async def watch(self) -> AsyncIterator[Json]:
        event: Json = {}
        async with aclosing(self._client._events(f"{self._path}/watch", {})) as events:
            async for data in events:
                yield (event := json.loads(data))
        if event.get("type") != "ended":
            raise Error(f"the server closed the stream before run `{self.id}` had ended; watch it again")
