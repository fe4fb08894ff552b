"""The client that the conformance tool runs: a user of the `stepkeep` command, who does what its errors say.

The tool gives the server's URL as the argument, and the scenario in the environment.
"""

import fcntl
import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from harness import Outside, Project, until
from person import sign_in

URL, SCENARIO = sys.argv[1], os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
MAX_LOGINS = 3
# The tool looks for this one, and nobody fetches it.
CLIENT_METADATA = "https://conformance-test.local/client-metadata.json"


class User:
    def __init__(self, project):
        self.project, self.logins = project, 0
        self.server = {"type": "mcp", "name": "test", "endpoint": URL}
        if SCENARIO == "auth/client-credentials-basic":
            self.server["auth"] = {"type": "oauth2", "client_id": CONTEXT["client_id"], "client_secret": "${SECRET}"}

    def listed(self):
        """The schemas of the server's tools by name, from the journal of an agent that has been offered them."""
        agent = self.project.write("agent", "Agent", json.dumps({"role": "Help.", "tools": [self.server]}))
        self.project.run("run", agent, "hi", "--id", "list")
        outputs = [event.get("output") for event in self.project.events("list")]
        return {tool["name"]: tool["inputSchema"] for tool in next(it for it in outputs if isinstance(it, list))}

    def calls(self):
        if SCENARIO.startswith("auth/"):
            return [("test-tool", {})]
        if "toolCalls" in CONTEXT:
            # One has null for a boolean, which Stepkeep would not send. The check is also for an argument left out.
            return [(call["name"], without_nulls(call["arguments"])) for call in CONTEXT["toolCalls"]]
        tools = self.listed()
        if SCENARIO == "json-schema-2020-12-preservation":
            return [("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"]})]
        if SCENARIO == "json-schema-ref-no-deref":
            return []
        return [(name, example(schema)) for name, schema in tools.items()]

    def call(self, calls):
        steps = {f"call{at}": {"start": True, "tool": tool, "args": args} for at, (tool, args) in enumerate(calls)}
        flow = self.project.write("flow", "Flow", json.dumps({"tools": [self.server], "steps": steps}))
        while (run := self.drive(flow))["status"] != "completed":
            advice = re.search("`stepkeep login (.*)`", run["error"]["message"])
            if not advice or self.logins == MAX_LOGINS:
                sys.exit(run["error"]["message"])
            self.sign_in(shlex.split(advice[1]))

    def drive(self, flow):
        """Runs it to its end, and leaves each question's fields to their defaults."""
        name = f"run{self.logins}"
        process = self.project.spawn("run", flow, "--id", name)

        def ended():
            has_left = process.poll() is not None
            assert process.returncode != 2, process.said()
            run = json.loads(self.project.attempt("show", name).stdout or "{}")
            for gate in run.get("gates", []):
                assert gate["kind"] == "question", gate["prompt"]
                self.project.attempt("answer", name, gate["id"], "--value", "{}")
            if run.get("status") in ("completed", "failed"):
                return run
            if has_left:
                self.project.attempt("resume", name)

        return until(ended)

    def sign_in(self, args):
        if SCENARIO == "auth/basic-cimd":
            args += ["--client-id", CLIENT_METADATA]
        if SCENARIO == "auth/pre-registration":
            args += ["--client-id", CONTEXT["client_id"], "--client-secret-env", "SECRET"]
        self.logins += 1
        if (login := sign_in(self.project, *args)).returncode:
            sys.exit(login.said())


def without_nulls(arguments):
    return {name: value for name, value in arguments.items() if value is not None}


def example(schema):
    values = {"string": "a", "number": 1.5, "integer": 1, "boolean": True, "object": {}, "array": [], "null": None}
    return {name: values[schema["properties"][name]["type"]] for name in schema.get("required", [])}


with open("turn.lock", "w") as turn, tempfile.TemporaryDirectory() as folder:
    # The tool starts all of its scenarios at once, which would starve its own servers.
    fcntl.flock(turn, fcntl.LOCK_EX)
    outside = Outside()
    project = Project(Path(folder), outside)
    project.env |= {"XDG_CONFIG_HOME": folder, "SECRET": CONTEXT.get("client_secret", "")}
    # Some scenarios name hosts that a client must not trust. A request to one would get no further than this.
    project.env["HTTPS_PROXY"] = outside.url
    try:
        user = User(project)
        if calls := user.calls():
            user.call(calls)
    finally:
        project.close()
