"""Named tokens, and what each role may do."""

import re

import pytest
from harness import until
from people import Caller, configure, customer, named, refusals, stored
from served import ASK, ECHO, begin, decide, problem, serve, start

STAFF = {"admin", "operator", "approver", "viewer"}
ALL = STAFF | {"user"}
OPERATORS = {"admin", "operator"}
MAY = {
    "POST /ag-ui/{name}": ALL,
    "DELETE /mcp": ALL,
    "GET /mcp": ALL,
    "POST /mcp": ALL,
    "GET /metrics": STAFF,
    "GET /v1/conversations": ALL,
    "DELETE /v1/conversations": {"admin"},
    "GET /v1/flows": ALL,
    "GET /v1/gates": ALL,
    "GET /v1/inbox": STAFF,
    "GET /v1/usage": STAFF,
    "POST /v1/markdown": ALL,
    "POST /v1/diff": ALL,
    "GET /v1/runs/{id}/flow": STAFF,
    "GET /v1/runs/{id}/gates": STAFF,
    "GET /v1/runs/{id}/gates/{gate}/outcome": ALL,
    "GET /v1/me": ALL,
    "GET /v1/memories": ALL,
    "DELETE /v1/memories": OPERATORS | {"user"},
    "GET /v1/models": ALL,
    "GET /v1/models/{model}": ALL,
    "POST /v1/chat/completions": OPERATORS | {"user"},
    "GET /v1/runs": ALL,
    "POST /v1/runs": OPERATORS | {"user"},
    "GET /v1/runs/{id}": ALL,
    "DELETE /v1/runs/{id}": {"admin"},
    "GET /v1/runs/{id}/attachments/{attachment}": ALL,
    "POST /v1/runs/{id}/cancel": OPERATORS | {"user"},
    "GET /v1/runs/{id}/events": ALL,
    "POST /v1/runs/{id}/fork": OPERATORS,
    "GET /v1/runs/{id}/gates/{gate}": ALL,
    "POST /v1/runs/{id}/gates/{gate}": ALL - {"viewer"},
    "GET /v1/runs/{id}/graph": STAFF,
    "POST /v1/runs/{id}/messages": OPERATORS | {"user"},
    "POST /v1/runs/{id}/resume": OPERATORS,
    "POST /v1/runs/{id}/signals/{event}": OPERATORS,
    "GET /v1/runs/{id}/state": STAFF,
    "GET /v1/runs/{id}/watch": ALL,
    "DELETE /v1/session": ALL,
    "GET /v1/summaries": ALL,
    "GET /v1/tokens": {"admin"},
    "POST /v1/tokens": {"admin"},
    "DELETE /v1/tokens/{name}": {"admin"},
    "POST /v1/upgrades": OPERATORS,
    "DELETE /v1/users/{name}": {"admin"},
    "GET /v1/workers": STAFF,
}


def test_every_route_admits_its_roles_and_no_other(project):
    server, admitted, declared = serve(project, echo=ECHO), {}, {}
    callers = {role: named(project, server, f"the {role}", role) for role in ALL}
    for path, operations in server.send("/openapi.json").json["paths"].items():
        for method, operation in operations.items():
            if operation.get("security") == []:
                continue
            route, address = f"{method.upper()} {path}", re.sub(r"{\w+}", "x", path)
            answers = {role: caller.send(address, method=method.upper()) for role, caller in callers.items()}
            assert all(answer.status not in (401, 500) for answer in answers.values())
            admitted[route] = {role for role, answer in answers.items() if answer.status != 403}
            declared[route] = set(operation["x-roles"])
    assert admitted == declared == MAY


def test_a_token_is_shown_once_and_ends_when_it_is_revoked_or_expires(project, any_store):
    server = serve(project, ask=ASK)
    ann = named(project, server, "Ann Ø", "approver", "--group", "finance", "--group", "legal")
    brief = named(project, server, "brief", "viewer", "--expires", "1s")
    assert ann.send("/v1/me").json | {"name": "Ann Ø", "groups": ["finance", "legal"]} == ann.send("/v1/me").json
    assert ann.token not in project.attempt("tokens", "list").stdout + server.send("/v1/tokens").text
    assert "revoke" in project.run("tokens", "create", "Ann Ø", "--role", "admin", status=2)

    forged = Caller(server, ann.token[:4] + "0" * 48 + ann.token[52:])
    assert problem(forged.send("/v1/runs")) == 401
    until(lambda: brief.send("/v1/runs").status == 401)
    project.run("tokens", "revoke", "Ann Ø")
    assert problem(ann.send("/v1/runs")) == 401
    causes = refusals(server)
    assert "forged" in causes[0] and "brief expired at" in causes[1] and "revoked" in causes[2]
    assert ann.token not in server.process.said()


def test_the_store_has_no_token(project):
    server = serve(project, echo=ECHO)
    for caller in named(project, server, "ann", "admin"), customer(server, "cy", "echo"):
        assert caller.send("/v1/me").status == 200
        assert caller.token[4:52].encode() not in stored(project)


def test_a_signed_in_name_is_the_one_on_record(project):
    server = serve(project, ask=ASK)
    ann = named(project, server, "ann", "operator")
    for caller, by, verified in (ann, "ann", True), (server, "someone else", False):
        run = start(caller, "ask")
        server.reaches(run, "waiting")
        assert decide(caller, run, by="someone else").status == 200
        [decided] = server.reaches(run, "completed")["decisions"]
        [entry] = [entry for entry in project.events(run) if entry["type"] == "gate_decided"]
        assert (decided["by"], decided["verified"]) == (entry["by"], entry.get("verified", False)) == (by, verified)


def test_a_stream_ends_with_its_token(project):
    server = serve(project, ask=ASK)
    ann, run = named(project, server, "ann", "viewer"), start(server, "ask")
    with begin(server, f"GET /v1/runs/{run}/events", "connection: close", token=ann.token) as peer:
        assert b"200 OK" in peer.recv(100)
        project.run("tokens", "revoke", "ann")
        assert peer.makefile("rb").read().endswith(b"0\r\n\r\n")
    assert server.send(f"/v1/runs/{run}").json["status"] == "waiting"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["ann", "--role", "boss"], "operator"),
        (["", "--role", "admin"], "name"),
        (["user", "--role", "user"], "another name"),
        (["ann", "--role", "admin", "--expires", "soon"], "soon"),
        (["ann", "--role", "admin", "--flow", "echo"], "only the role `user`"),
    ],
)
def test_a_token_that_cannot_be_made_says_why(project, options, words):
    assert words in project.run("tokens", "create", *options, status=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[users]\nallowed_origins = ["*"]', "not an origin"),
        ('[users]\nrate_limit = "often"', "often"),
        ("[users]\ndaily_cost_usd = -1.0", "dollars"),
        ('[oidc]\nissuer = "http://id.example"\nclient_id = "a"\nroles = {}', "https://"),
        ('[oidc]\nissuer = "https://id.example"\nclient_id = "a"\nroles = {boss = ["a"]}', "boss"),
    ],
)
def test_a_bad_setting_is_refused_at_its_line(project, text, words):
    configure(project, text)
    said = project.run("run", project.write("echo", "Flow", ECHO), status=2)
    assert words in said and "stepkeep.toml" in said
