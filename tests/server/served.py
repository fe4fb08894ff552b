"""Flows and requests that several of the server's tests share."""

import http.client
import json
import socket
import threading

from harness import TOKEN

AUTH = {"authorization": f"Bearer {TOKEN}"}
SECRET = "a-secret-for-hooks"
ECHO = "steps: {echo: {start: true, value: '{{ input }}'}}"
ASK = "steps: {ask: {start: true, ask: Go on?}}"
EVENT = "steps: {hear: {start: true, wait: {event: go}}}"
CALL = """
tools: [{type: http, name: call, method: POST, endpoint: '${API}/call'}]
steps: {call: {start: true, tool: call, args: {run: '{{ run.id }}'}}}
"""
READ = CALL.replace("method: POST", "method: POST, effect: read, retry: 1")
TALKER = "role: You talk."
DEPLOYER = """
role: You deploy.
tools: [{type: http, name: deploy, method: POST, endpoint: '${API}/deploy', parameters: {type: object}}]
"""


def serve(project, *args, **specs):
    for name, spec in specs.items():
        project.write(name, "Agent" if spec.lstrip().startswith("role:") else "Flow", spec)
    return project.serve(".", *args)


def hooked(project, *hooks, flow=ECHO, secret=SECRET):
    project.env["HOOK_SECRET"] = secret
    triggers = ", ".join(f"{{secret: '${{HOOK_SECRET}}', {hook}}}" for hook in hooks)
    return serve(project, hooked=f"triggers: [{triggers}]\n{flow}")


def start(server, flow, **fields):
    answer = server.send("/v1/runs", {"flow": flow, **fields})
    assert answer.status == 201, answer.text
    return answer.json["id"]


def decide(server, run, decision="approve", **fields):
    return server.send(f"/v1/runs/{run}/gates/g1", {"decision": decision, **fields})


def runs(server, query=""):
    return server.send(f"/v1/runs?limit=500&{query}").json["runs"]


def problem(answer):
    """Returns the status of an error, which must be in the documented form."""
    assert answer.headers["content-type"] == "application/problem+json", answer.text
    assert answer.json["status"] == answer.status and answer.json["title"] and answer.json["detail"]
    return answer.status


def logged(process, words):
    return [line for line in process.log() if words in line["message"]]


def connect(server):
    host, port = server.url.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def begin(server, line, *headers, token=TOKEN):
    """Sends only the head of a request."""
    peer = connect(server)
    peer.sendall(
        "\r\n".join([f"{line} HTTP/1.1", "host: x", f"authorization: Bearer {token}", *headers, "\r\n"]).encode()
    )
    return peer


def follow(server, run, query="", **headers):
    """Connects at once, and returns the events one by one, each as its fields."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("GET", f"/v1/runs/{run}/events?{query}", headers=AUTH | headers)
    answer = connection.getresponse()
    assert (answer.status, answer.headers["content-type"]) == (200, "text/event-stream")

    def events():
        fields = {}
        for line in answer:
            name, _, value = line.decode().rstrip("\n").partition(": ")
            if name in ("id", "event", "data"):
                fields[name] = json.loads(value) if name == "data" else value
            elif fields:
                yield fields
                fields = {}
        connection.close()

    return events()


def journal(server, run):
    return [event["data"] for event in follow(server, run, "follow=false")]


def hold(outside):
    """Calls to the API get no answer until the event is set."""
    release = threading.Event()
    outside.api = lambda request: release.wait(60) and "ok"
    return release


def streams(*parts):
    """A model's streamed answer. It pauses at a part that is an event."""
    for part in parts:
        if isinstance(part, str):
            yield {"choices": [{"delta": {"content": part}}]}
        else:
            part.wait(60)
    yield {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
