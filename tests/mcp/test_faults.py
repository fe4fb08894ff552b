"""Servers over HTTP that refuse, misbehave or describe their tools badly."""

import json
import re

import pytest
from harness import calls, says
from hosted import FLOW, JSON, text

# Such as `StreamableHttpError`, `rmcp::transport`, `Some(` or `Os { code`.
RUST = re.compile(r"\b(?:[A-Z][a-z]+){2,}\b|\w::\w|\b(?:Some|Ok|Err)\(|\w \{ \w+:|\b(?:struct|enum|serde|rmcp)\b")


def refusal(status):
    """As the TypeScript SDK refuses a request: with an error of the protocol that has no id."""
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "not now"}}
    return status, body, JSON


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_refused_write_has_failed_and_is_not_in_doubt(project, bank, status):
    bank.answers["tools/call"] = lambda _: refusal(status)
    run = project.run("run", "pay.yaml", status=1)
    assert (run["gates"], len(bank.got("tools/call"))) == ([], 1)


def test_a_write_whose_server_broke_down_is_in_doubt(project, bank):
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": "Internal server error"}}
    bank.answers["tools/call"] = lambda _: (500, body, JSON)
    [gate] = project.run("run", "pay.yaml", status=3)["gates"]
    assert gate["kind"] == "in_doubt" and "Internal server error" in gate["prompt"]


@pytest.mark.parametrize("status", [429, 503])
def test_a_write_that_met_a_busy_server_is_tried_again(project, bank, status):
    busy = [status]
    bank.answers["tools/call"] = lambda _: (busy.pop(), "busy", {"retry-after": "0"}) if busy else text("paid")
    flow = project.write("pay", "Flow", FLOW.replace("timeout:", "retry: 2, timeout:"))
    assert (project.run("run", flow)["output"], len(bank.got("tools/call"))) == ("paid", 2)


def test_a_call_that_is_refused_for_its_headers_is_sent_only_once_more(project, bank):
    bank.answers["tools/call"] = lambda _: {"error": {"code": -32020, "message": "wrong header"}}
    assert "wrong header" in project.run("run", "pay.yaml", status=1)["error"]["message"]
    assert len(bank.got("tools/call")) == 2


def test_the_advice_to_sign_in_does_not_quote_a_secret_path(project, outside):
    outside.api = lambda request: (401, "", {"www-authenticate": "Bearer"})
    project.env["BANK_URL"] = f"{outside.url}/s/0f3a9c1e5b7d42a8b6c4e2d0/mcp"
    flow = project.write("pay", "Flow", FLOW.replace("${API}/mcp", "${BANK_URL}"))
    message = project.run("run", flow, status=1)["error"]["message"]
    assert "stepkeep login" in message and "0f3a9c1e" not in message


def test_a_redirect_to_another_origin_is_not_followed(project, outside, bank):
    elsewhere = outside.url.replace("127.0.0.1", "localhost") + "/elsewhere"
    outside.api = lambda request: (307, "", {"location": elsewhere})
    error = project.run("run", "pay.yaml", status=1)["error"]
    assert "307" in error["message"] and not outside.hits("/elsewhere")


@pytest.mark.parametrize(
    ("amount", "is_warned"),
    [({"type": "number", "minimum": 0, "exclusiveMinimum": True}, False), ({"$ref": "#/$defs/gone"}, True)],
    ids=["draft 4", "dangling reference"],
)
def test_a_model_is_shown_a_schema_that_cannot_be_compiled(project, outside, bank, amount, is_warned):
    bank.tool["inputSchema"] = {"type": "object", "properties": {"amount": amount, "to": {"type": "string"}}}
    outside.model = lambda messages: says("done") if messages[-1]["role"] == "tool" else calls(pay={"amount": 5})
    agent = project.write("agent", "Agent", '{role: Help., tools: [{type: mcp, name: bank, endpoint: "${API}/mcp"}]}')
    run = project.run("run", agent, "go")
    [shown] = outside.hits("/v1")[0].json["tools"]
    assert list(shown["function"]["parameters"]["properties"]) == ["amount", "to"]
    assert [call["arguments"] for call in bank.got("tools/call")] == [{"amount": 5}]
    assert any("`pay` cannot be compiled" in warning for warning in run["warnings"]) == is_warned


@pytest.mark.parametrize("method", ["server/discover", "tools/list", "tools/call"])
def test_no_error_names_a_rust_type(project, bank, method):
    answers = [
        (500, "broken"),
        (404, "no such page"),
        (307, ""),
        (200, "a page", {"content-type": "text/html"}),
        (200, {"not": "JSON-RPC"}, JSON),
        (200, "cut", JSON | {"content-length": 999}),
        (401, "", {"www-authenticate": "Bearer"}),
        {"tools": 1, "content": 1, "supportedVersions": 1},
    ]
    for answer in answers:
        bank.answers[method] = bank.answers["initialize"] = lambda _, answer=answer: answer
        run = json.loads(project.attempt("run", "pay.yaml").stdout)
        said = run["gates"][0]["prompt"] if run["gates"] else run["error"]["message"]
        assert "`bank`" in said and not RUST.search(said), answer
