"""What the tests of agents at work share."""

import json

from harness import calls, says


def agent(project, spec="", name="agent"):
    return project.write(name, "Agent", f"role: You work.\n{spec}")


def put(project, files):
    for name, content in files.items():
        path = project.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def chats(outside):
    return [request.json for request in outside.hits("/v1/chat")]


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def script(outside, *steps):
    """The model makes these calls, each a tool's name and arguments, one by one. It answers with the last result."""

    def model(messages):
        done = results(messages)
        return calls(**dict([steps[len(done)]])) if len(done) < len(steps) else says(done[-1])

    outside.model = model


def call(project, declaration, name, arguments, *options, status=0):
    """Calls a tool from a flow, and returns the run."""
    steps = f"steps: {{call: {{start: true, tool: {name}, args: '{{{{ input }}}}'}}}}"
    flow = project.write("call", "Flow", f"tools: [{declaration}]\n{steps}")
    return project.run("run", flow, "--input", json.dumps(arguments), *options, status=status)


def replays(project, outside, run):
    """Whether it comes out the same, with no call to the outside."""
    before = len(outside.requests)
    return project.run("replay", run, status=None)["same"] and len(outside.requests) == before


def mcp_server(tool):
    """The end of a script: a server whose one tool, a read, gives the script's variable `answer`."""
    return f"""
import json, sys
about = {{"name": "s", "version": "1"}}
results = {{
    "initialize": {{"protocolVersion": "2025-11-25", "capabilities": {{"tools": {{}}}}, "serverInfo": about}},
    "tools/list": {{"tools": [{{"name": "{tool}", "inputSchema": {{}}, "annotations": {{"readOnlyHint": True}}}}]}},
    "tools/call": answer,
}}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"])
        body = {{"result": result}} if result else {{"error": {{"code": -32601, "message": "no such method"}}}}
        print(json.dumps({{"jsonrpc": "2.0", "id": message["id"], **body}}), flush=True)
"""
