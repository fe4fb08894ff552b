"""A provider on loopback. It calls the tool `add` once, serves that tool, and answers."""

import asyncio
import json
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


def last_message(request: bytes) -> Any:
    """Parses no history, which would take longer than a client needs for its turn. The text may hold no brace."""
    start = request.rindex(b"{", 0, request.rindex(b'"role"'))
    return json.JSONDecoder().raw_decode(request[start:].decode())[0]


def completion(**message: object) -> object:
    reason = "tool_calls" if "tool_calls" in message else "stop"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    return {"id": "answer", "object": "chat.completion", "created": 1, "model": "instant", "choices": [choice]}


class Provider:
    """Answers at once."""

    def __init__(self) -> None:
        self.request_bytes: list[int] = []

    async def answer(self, path: str, body: bytes) -> object:
        if path == "/add":
            return sum(json.loads(body).values())
        last = last_message(body)
        if last["role"] == "tool":
            return completion(content=f"The sum is {last['content']}.")
        function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
        call = {"id": f"call_{len(self.request_bytes):06}", "type": "function", "function": function}
        return completion(tool_calls=[call])

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = LENGTH.search(head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                self.request_bytes.append(len(body))
                payload = json.dumps(await self.answer(head.split(b" ", 2)[1].decode(), body)).encode()
                writer.write(HEAD % len(payload) + payload)


class Holding(Provider):
    """Holds its answers until `size` calls are in flight, or until no new one has come for `timeout` seconds."""

    def __init__(self, size: int, timeout: float = 20) -> None:
        super().__init__()
        self.size, self.timeout = size, timeout
        self.held: list[asyncio.Future[None]] = []
        self.timer: asyncio.TimerHandle | None = None
        # How many were in flight each time that it answered.
        self.peaks: list[int] = []

    def release(self) -> None:
        self.peaks.append(len(self.held))
        # A client that did not reach `size` this time never will, so later calls are not held.
        if len(self.held) != self.size:
            self.size = 1
        for released in self.held:
            released.set_result(None)
        self.held.clear()

    async def answer(self, path: str, body: bytes) -> object:
        loop = asyncio.get_running_loop()
        released = loop.create_future()
        self.held.append(released)
        if self.timer:
            self.timer.cancel()
        if len(self.held) == self.size:
            self.release()
        else:
            self.timer = loop.call_later(self.timeout, self.release)
        await released
        return await super().answer(path, body)


@contextmanager
def serve(provider: Provider | None = None) -> Iterator[str]:
    """Yields the server's address."""
    converse, stop = (provider or Provider()).converse, asyncio.Event()
    # asyncio sets TCP_NODELAY only on sockets that name their protocol.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener, asyncio.Runner() as runner:
        listener.bind(("127.0.0.1", 0))
        server = runner.run(asyncio.start_server(converse, sock=listener, backlog=65535, limit=1 << 24))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_until_complete, args=[stop.wait()])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            server.close()
