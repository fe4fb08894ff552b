"""The built binary in a scratch folder, and a stand-in for providers and APIs on loopback."""

import json
import os
import subprocess
import textwrap
import threading
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.path.abspath(os.environ.get("STEPKEEP_BIN", ROOT / "target/debug/stepkeep"))
TOKEN = "token-for-tests-only"


def until(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


def says(text):
    return turn({"content": text})


def calls(**arguments):
    made = [{"id": name, "function": {"name": name, "arguments": json.dumps(args)}} for name, args in arguments.items()]
    return turn({"tool_calls": made})


def turn(message):
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


@dataclass
class Exchange:
    """A request that the outside got, or an answer that the server gave."""

    status: int | None
    path: str
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Outside(ThreadingHTTPServer):
    """`model` gets a chat's messages and `api` any other request. Each returns JSON or bytes, a status and one of
    those (and headers), or a generator of the chunks of a stream."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        self.model = lambda messages: says(f"re: {messages[-1]['content']}")
        self.api = lambda request: "ok"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def hits(self, path):
        return [request for request in self.requests if request.path.startswith(path)]

    def handle_error(self, request, client_address):
        """Tests kill its clients."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            return
        request = Exchange(None, self.path, self.headers, body)
        self.server.requests.append(request)
        is_chat = self.path.endswith("/chat/completions")
        result = self.server.model(request.json["messages"]) if is_chat else self.server.api(request)
        status, result, *headers = result if isinstance(result, tuple) else (200, result)
        if hasattr(result, "__next__"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")
            for chunk in result:
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
        else:
            body = result if isinstance(result, bytes) else json.dumps(result).encode()
            fields = {"connection": "close", "content-length": len(body), **dict(*headers)}
            head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            self.wfile.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body)

    do_GET = do_POST


class Project:
    def __init__(self, folder, outside):
        self.folder, self.processes, self.binary = folder, [], BINARY
        self.env = {
            "PATH": os.environ["PATH"],
            "API": outside.url,
            "OPENAI_BASE_URL": f"{outside.url}/v1",
            "STEPKEEP_MODEL": "openai:m",
            "STEPKEEP_TOKEN": TOKEN,
        }

    def write(self, name, kind, spec):
        """Writes NAME.yaml, whole at once, and returns that."""
        version = "ossa/v0.4" if kind == "Agent" else "stepkeep/v1"
        spec = textwrap.indent(textwrap.dedent(spec).strip("\n"), "  ")
        (self.folder / ".new").write_text(f"apiVersion: {version}\nkind: {kind}\nspec:\n{spec}\n")
        return (self.folder / ".new").rename(self.folder / f"{name}.yaml").name

    def run(self, *args, status=0):
        """Returns what the command prints with --json. With no `status`, any will do."""
        done = self.attempt(*args)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return json.loads(done.stdout) if done.stdout else done.stderr

    def events(self, run):
        done = self.attempt("events", run)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def attempt(self, *args):
        return subprocess.run(
            [self.binary, *args, "--json"],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def spawn(self, *args, **options):
        """The process's `said` reads what it has written to standard error, and `log` the JSON lines of that."""
        path = self.folder / f".log{len(self.processes)}"
        with path.open("w") as log:
            process = subprocess.Popen(
                [self.binary, *args],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                **options,
            )
        process.said = path.read_text
        process.log = lambda: [json.loads(line) for line in path.read_text().split("\n")[:-1] if line.startswith("{")]
        self.processes.append(process)
        return process

    def serve(self, *args):
        return Service(self.spawn("serve", *(args or ["."]), "--listen", "127.0.0.1:0"))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Service:
    def __init__(self, process, url=None):
        self.process = process
        self.url = url or until(lambda: [line["url"] for line in process.log() if line["message"] == "listening"])[0]

    def send(self, path, body=None, headers=None, method=None):
        """A POST if there is a body. `headers` replaces the token."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"authorization": f"Bearer {TOKEN}"} if headers is None else headers
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            answer = opener.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return Exchange(answer.status, path, answer.headers, answer.read())

    def reaches(self, run, status):
        return until(lambda: (found := self.send(f"/v1/runs/{run}").json).get("status") == status and found)
