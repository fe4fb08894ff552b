"""Schemathesis, against the document that the server gives. FUZZ_EXAMPLES and FUZZ_SEED widen the search."""

import os
import subprocess
import sys

import pytest
from harness import TOKEN
from people import token
from served import ASK, CALL, ECHO, EVENT, TALKER, logged, serve, start

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

# Most cases get names that exist, so that they reach a handler.
HOOKS = """
import zlib
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    number, path, body = zlib.crc32(repr([case.path_parameters, case.query, case.body]).encode()), case.path, case.body
    if path.endswith("/events"):
        case.query = {**(case.query if isinstance(case.query, dict) else {}), "follow": "false"}
    if isinstance(case.query, dict) and str(case.query.get("wait")).isdigit() and int(case.query["wait"]) <= 300:
        case.query["wait"] = 0
    # The watch of a run that waits would never end.
    if path.endswith("/watch"):
        case.path_parameters = {"id": ["echo0", "talker0", "broken0", "none"][number % 4]}
        return
    # Names are also taken from earlier answers, and it must not revoke its own token.
    if (case.path_parameters or {}).get("name") == "fuzzer":
        case.path_parameters["name"] = "another"
    if number % 5 == 0:
        return
    flow = ["ask", "event", "echo", "broken", "talker"][number // 5 % 5]
    is_ended = path.endswith("/cancel") or case.method == "DELETE"
    run = f"{'ask' if '/gates/' in path else flow}{number // 25 % 4}" + ("-spare" if is_ended else "")
    for name, value in {"id": run, "gate": "g1", "name": "push"}.items():
        if name in (case.path_parameters or {}):
            case.path_parameters[name] = value
    if isinstance(body, dict) and "flow" in body:
        body["flow"] = flow
    if isinstance(body, dict) and "model" in body and isinstance(body.get("messages"), list):
        body["model"] = "talker"
        body["messages"].append({"role": "user", "content": "hi"})
"""


@pytest.mark.parametrize("role", [None, "admin", "operator", "approver", "viewer", "user"])
def test_no_request_gets_a_5xx_or_an_answer_outside_the_document(project, outside, role):
    outside.api = lambda request: (400, "no")
    project.env["HOOK_SECRET"] = TOKEN
    hooked = "triggers: [{webhook: push, secret: '${HOOK_SECRET}'}]\n" + ECHO
    flows = {"ask": ASK, "event": EVENT, "echo": hooked, "broken": CALL, "talker": TALKER}
    server = serve(project, **flows)
    for flow in flows:
        for run in [f"{flow}{number}{kind}" for number in range(4) for kind in ("", "-spare")]:
            start(server, flow, id=run, user="fuzzer", input={"message": "hi"})
    (project.folder / "hooks.py").write_text(HOOKS)
    options = {
        "header": f"Authorization: Bearer {token(project, 'fuzzer', role) if role else TOKEN}",
        "checks": CHECKS,
        # The systematic cases take most of the time, and are the same for every role.
        "phases": "coverage,fuzzing" if role is None else "fuzzing",
        "max-examples": os.environ.get("FUZZ_EXAMPLES", "10"),
        "seed": os.environ.get("FUZZ_SEED", "1"),
        "request-timeout": "60",
        # Its bodies are another protocol's, which has a conformance tool of its own.
        "exclude-path": "/mcp",
        "max-redirects": "0",
        "suppress-health-check": "all",
    }
    command = [sys.executable, "-B", "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += [f"--{name}={value}" for name, value in options.items()]
    env = {"SCHEMATHESIS_HOOKS": "hooks.py"}
    done = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and not logged(server.process, "a request failed")
    reached = server.send("/metrics").text
    writes = ["/v1/runs/{id}/gates/{gate}", "/v1/runs/{id}/cancel", "/v1/chat/completions"] if role is None else []
    for route in "/v1/runs/{id}/events", *writes:
        assert f'route="{route}",status="200"' in reached
