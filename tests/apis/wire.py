"""An API on loopback that, unlike the harness's, takes any method and speaks bytes; and flows that call it."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from harness import calls, says


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self):
        return parse_qsl(self.body.decode())


class Api(ThreadingHTTPServer):
    """`answer` gets a request. It returns a body, or a status and a body (and headers). A body is bytes or JSON."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        self.answer = lambda request: "ok"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def targets(self):
        return [request.target for request in self.requests]

    def handle_error(self, request, client_address):
        """Tests kill its clients."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, sent)
        self.server.requests.append(request)
        result = self.server.answer(request)
        status, body, *headers = result if isinstance(result, tuple) else (200, result)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"connection": "close", "content-length": len(body), **dict(*headers)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


def http(**fields):
    return {"type": "http", "name": "call", "endpoint": "${API}/call", **fields}


def flow(project, tool, name="call", **step):
    """A flow whose one step calls the tool."""
    spec = {"tools": [tool], "steps": {"call": {"start": True, "tool": name, **step}}}
    return project.write("flow", "Flow", json.dumps(spec))


def told(project, outside, tool, **arguments):
    """What a model reads after it has called the tool."""
    outside.model = lambda messages: calls(call=arguments) if messages[-1]["role"] == "user" else says("done")
    project.run("run", project.write("agent", "Agent", json.dumps({"role": "clerk", "tools": [tool]})), "go")
    return outside.requests[-1].json["messages"][-1]["content"]


def offered(outside):
    """The schema of each tool that the model was first offered, by name."""
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in outside.requests[0].json["tools"]}
