"""What an HTTP status from an MCP server says about a write."""

import pytest

FLOW = """
tools: [{type: mcp, name: bank, endpoint: "${API}/mcp", retry: 2}]
steps: {pay: {start: true, tool: pay}}
"""
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "bank", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "paid"}]},
}
HEADERS = {"content-type": "application/json", "mcp-session-id": "s"}


def bank(outside, first_answer):
    """Gives the first call `first_answer`, and returns the list of the calls that it gets."""
    calls = []

    def answer(request):
        if not request.text:
            return 405, ""
        message = request.json
        if "id" not in message:
            return 202, ""
        if message["method"] == "tools/call":
            calls.append(message)
            if len(calls) == 1:
                return first_answer
        result = RESULTS.get(message["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        return 200, {"jsonrpc": "2.0", "id": message["id"], **body}, HEADERS

    outside.api = answer
    return calls


@pytest.mark.parametrize("headers", [{}, {"www-authenticate": "Bearer"}])
@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_write_has_failed(project, outside, status, headers):
    calls = bank(outside, (status, "no", headers))
    run = project.run("run", project.write("flow", "Flow", FLOW), status=1)
    assert (run["error"]["status"], len(calls)) == (status, 1)


@pytest.mark.parametrize("status", [404, 429])
def test_a_write_that_met_a_lost_session_or_a_rate_limit_is_sent_again(project, outside, status):
    calls = bank(outside, (status, "no", {"retry-after": "0"}))
    assert (project.run("run", project.write("flow", "Flow", FLOW))["output"], len(calls)) == ("paid", 2)


@pytest.mark.parametrize("status", [502, 503])
def test_a_write_that_met_a_gateway_error_is_in_doubt(project, outside, status):
    calls = bank(outside, (status, "no"))
    [gate] = project.run("run", project.write("flow", "Flow", FLOW), status=3)["gates"]
    assert (gate["kind"], len(calls)) == ("in_doubt", 1)
