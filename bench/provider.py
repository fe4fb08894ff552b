"""An instant provider on loopback. It calls the tool `add` once, serves that tool, and answers."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        payload = json.dumps(body["a"] + body["b"] if self.path == "/add" else self.complete(body)).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(payload), payload))

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        last = request["messages"][-1]
        call = {"id": "call_1", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}
        message = {"content": f"The sum is {last['content']}."} if last["role"] == "tool" else {"tool_calls": [call]}
        return {"choices": [{"message": message, "finish_reason": "stop"}]}


@contextmanager
def serve(handler: type[BaseHTTPRequestHandler] = Handler) -> Iterator[str]:
    """Yields the server's address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False) as server:
        server.request_queue_size = 256
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
