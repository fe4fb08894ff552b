"""The server scenarios of the protocol's official conformance tool, against flows that do what it asks of its tools."""

import json
import os
import subprocess
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness import TOKEN
from media import pdf, png

TEXT = {"type": "string"}
NAME = {"type": "object", "required": ["name"], "properties": {"name": TEXT}}
CHOICES = {"type": "string", "enum": ["option1", "option2", "option3"]}
TITLED = [{"const": f"value{number}", "title": f"Option {number}"} for number in (1, 2, 3)]


def form(**fields):
    return {"type": "object", "properties": fields}


def in_turn(**steps):
    names = list(steps)
    triggers = [{"start": True}, *({"listen": name} for name in names)]
    return {"steps": {name: trigger | steps[name] for name, trigger in zip(names, triggers, strict=False)}}


def asks(schema, step="user_name", output="{{ last }}"):
    return in_turn(**{step: {"ask": "Well?", "schema": schema}}, answer={"value": output})


def reads(*paths):
    step = {"for_each": list(paths), "tool": "read_file", "args": {"path": "{{ item }}"}}
    return in_turn(read=step) | {"tools": [{"type": "files", "root": "files"}]}


FLOWS = {
    "test_simple_text": in_turn(say={"value": "This is a simple text response for testing."}),
    "test_image_content": reads("dot.png"),
    "test_embedded_resource": reads("page.pdf"),
    "test_multiple_content_types": reads("dot.png", "page.pdf"),
    "test_error_handling": in_turn(give_up={"command": ["false"]}),
    "test_tool_with_progress": in_turn(**{name: {"command": ["sleep", "0.05"]} for name in "abc"}),
    "test_logging_tool": in_turn(say={"value": "Done."}),
    "test_reconnection": in_turn(say={"value": "Done."}),
    "test_elicitation": asks(form(username=TEXT, email=TEXT)),
    "test_streaming_elicitation": asks(NAME),
    "test_elicitation_sep1034_defaults": asks(
        form(
            name=TEXT | {"default": "John Doe"},
            age={"type": "integer", "default": 30},
            score={"type": "number", "default": 95.5},
            status=TEXT | {"enum": ["active", "inactive", "pending"], "default": "active"},
            verified={"type": "boolean", "default": True},
        )
    ),
    "test_elicitation_sep1330_enums": asks(
        form(
            untitledSingle=CHOICES,
            titledSingle=TEXT | {"oneOf": TITLED},
            legacyEnum=TEXT | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
            untitledMulti={"type": "array", "items": CHOICES},
            titledMulti={"type": "array", "items": {"anyOf": TITLED}},
        )
    ),
    "json_schema_2020_12_tool": in_turn(echo={"value": "{{ input }}"})
    | {
        "input": form(name=TEXT, address={"$ref": "#/$defs/address"}, contactMethod=TEXT, phone=TEXT, email=TEXT)
        | {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$defs": {"address": form(street=TEXT, city=TEXT) | {"$anchor": "addressDef"}},
            "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
            "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
            "then": {"required": ["phone"]},
            "else": {"required": ["email"]},
            "additionalProperties": False,
        }
    },
    "test_custom_headers": in_turn(echo={"value": "{{ input }}"})
    | {"input": form(region=TEXT | {"x-mcp-header": "Region"})},
    "greet": in_turn(say={"value": "Hello, {{ input.name }}!"}),
    "slow_compute": in_turn(
        work={"command": ["sleep", "{{ input.seconds + 0.5 if input.seconds else 0 }}"], "effect": "read"},
        say={"value": "Done."},
    ),
    "failing_job": in_turn(work={"wait": {"for": "1500ms"}}, give_up={"command": ["false"]}),
    "confirm_delete": asks(form(confirm={"type": "boolean"})),
    "multi_input": {"steps": {name: {"start": True, "ask": "Well?", "schema": form(name=TEXT)} for name in "ab"}},
    "test_input_required_result_elicitation": asks(NAME, output="Hello, {{ last.name }}!"),
    "test_input_required_result_request_state": asks(form(ok={"type": "boolean"}), "confirm", "state-ok"),
    "test_input_required_result_tampered_state": asks(form(ok={"type": "boolean"}), "confirm"),
    "test_input_required_result_multi_round": in_turn(
        step1={"ask": "Your name?", "schema": NAME}, step2={"ask": "Your color?", "schema": form(color=TEXT)}
    ),
}


class AddsToken(BaseHTTPRequestHandler):
    """The tool cannot be given a token."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        connection = HTTPConnection(self.server.behind)
        connection.request(self.command, self.path, body, {**self.headers, "authorization": f"Bearer {TOKEN}"})
        answer = connection.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        while chunk := answer.read1():
            self.wfile.write(chunk)

    do_GET = do_DELETE = do_POST


@pytest.mark.parametrize("options", [[], ["--spec-version", "2026-07-28"]], ids=["all", "2026-07-28"])
def test_the_server_conforms(project, options):
    (project.folder / "files").mkdir()
    (project.folder / "files/dot.png").write_bytes(png())
    (project.folder / "files/page.pdf").write_bytes(pdf("A page."))
    for name, spec in FLOWS.items():
        project.write(name, "Flow", json.dumps(spec))
    project.run("check", ".")

    with ThreadingHTTPServer(("127.0.0.1", 0), AddsToken) as proxy:
        proxy.behind, proxy.block_on_close = project.serve().url.removeprefix("http://"), False
        proxy.handle_error = lambda *_: None
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        tool = [os.environ["MCP_NODE"], os.environ["MCP_CONFORMANCE"], "server", "--suite", "all", *options]
        tool += ["--url", f"http://127.0.0.1:{proxy.server_port}/mcp", "-o", ".results"]
        tool += ["--expected-failures", Path(__file__).with_name("expected_failures.yaml")]
        done = subprocess.run(tool, cwd=project.folder, capture_output=True, text=True)
        proxy.shutdown()
    assert done.returncode == 0, done.stdout + done.stderr
    # Some scenarios also pass on an error.
    ended = {run["flow"] for run in project.run("runs", "--limit", "500") if run["status"] == "completed"}
    assert ended >= {"test_simple_text", "test_image_content", "test_tool_with_progress", "test_embedded_resource"}
