"""What a user sees, what they may spend, and forgetting them."""

import pytest
from harness import calls, says, until
from people import KEY, PAY, configure, customer, stored
from served import ASK, ECHO, TALKER, decide, problem, runs, serve, start, streams

HELLO = {"message": "Hello"}
CLERK = f"""
role: HIDDEN instructions.
tools: [{PAY.replace("name: pay", "name: HIDDEN_tool, approval: never")}]
"""


def test_a_user_sees_their_answer_and_nothing_of_how_it_was_made(project, outside):
    outside.api = lambda request: "HIDDEN result"
    outside.model = lambda messages: (
        streams("It is ", "paid.") if messages[-1]["role"] == "tool" else calls(HIDDEN_tool={"HIDDEN": 1})
    )
    server = serve(project, clerk=CLERK, broken="steps: {HIDDEN: {start: true, route: [{fail: HIDDEN}]}}", other=ECHO)
    cy = customer(server, "cy", "clerk", "broken", context={"HIDDEN": 1})
    good, bad = start(cy, "clerk", input=HELLO, topic="t"), start(cy, "broken")
    assert cy.reaches(good, "completed")["output"] == "It is paid." and cy.reaches(bad, "failed")["error"]
    paths = ["/v1/runs", "/v1/summaries", "/v1/flows", "/v1/models", "/v1/gates", "/v1/conversations"]
    seen = {path: cy.send(path) for path in paths + [f"/v1/runs/{run}/events" for run in (good, bad)]}
    for answer in seen.values():
        assert answer.status == 200
        assert not any(word in answer.text for word in ("HIDDEN", ".yaml", str(project.folder), "other", "openai:m"))
    assert "It is paid." in seen[f"/v1/runs/{good}/events"].text and "It is paid." in seen["/v1/conversations"].text
    assert "HIDDEN" in server.send(f"/v1/runs/{good}/events").text


def test_nothing_of_one_user_reaches_another(project, outside, any_store):
    server = serve(project, talker=TALKER, ask=ASK)
    cy, dee = (customer(server, name, "talker", "ask") for name in ("cy", "dee"))
    same = {"flow": "talker", "topic": "t"}
    first, second = (
        caller.send("/v1/runs", {**same, "input": {"message": text}}, {"idempotency-key": "k"}).json["id"]
        for caller, text in [(cy, "cy's secret"), (dee, "Hello")]
    )
    cy.reaches(first, "completed")
    assert dee.reaches(second, "completed")["output"] == "re: Hello"
    assert sum("cy's secret" in request.text for request in outside.requests) == 1
    assert [run["id"] for run in runs(dee)] == [second]
    for path in "/v1/runs?user=cy", "/v1/conversations?user=cy", "/v1/conversations", "/v1/runs?user=cy&queued_on=t":
        assert "secret" not in dee.send(path).text

    waiting = start(cy, "ask")
    server.reaches(waiting, "waiting")
    for path, body in ("", None), ("/events", None), ("/cancel", {}), ("/gates/g1", {"decision": "approve"}):
        theirs, nobodys = dee.send(f"/v1/runs/{waiting}{path}", body), dee.send(f"/v1/runs/none{path}", body)
        assert problem(theirs) == 404 and theirs.text.replace(waiting, "none") == nobodys.text
    assert dee.send("/v1/runs", {"flow": "ask", "id": waiting}).status >= 400
    assert cy.send(f"/v1/runs/{waiting}/cancel", {}).status == 200


def test_a_cached_answer_is_not_shared_between_contexts(project, outside):
    outside.api = lambda request: request.path
    tool = "{type: http, name: read, endpoint: '${API}/{{ context.account }}', cache: 1h}"
    server = serve(project, read=f"tools: [{tool}]\nsteps: {{read: {{start: true, tool: read}}}}")
    for name in "cy", "dee", "cy":
        caller = customer(server, name, "read", context={"account": name})
        assert caller.reaches(start(caller, "read"), "completed")["output"] == f"/{name}"
    assert len(outside.requests) == 2


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"user": "dee"}, 403),
        ({"context": {}}, 403),
        ({"secrets": {"a": "b"}}, 403),
        ({"flow": "other"}, 404),
        ({"flow": "none"}, 404),
    ],
)
def test_a_user_starts_only_their_flows_as_themselves(project, fields, status):
    server = serve(project, echo=ECHO, other=ECHO)
    answer = customer(server, "cy", "echo").send("/v1/runs", {"flow": "echo", **fields})
    assert problem(answer) == status and not runs(server)
    assert "flow" in fields or "other" not in answer.text


def test_a_minted_token_gives_its_runs_context_and_secrets(project, outside):
    project.env["STEPKEEP_SECRET_KEY"] = KEY
    tool = "{type: http, name: read, endpoint: '${API}/{{ context.id }}', headers: {x-key: '{{ secrets.key }}'}}"
    server = serve(project, read=f"tools: [{tool}]\nsteps: {{read: {{start: true, tool: read}}}}")
    cy = customer(server, "cy", "read", context={"id": 7}, secrets={"key": "a-key-of-cys"})
    cy.reaches(start(cy, "read"), "completed")
    assert outside.hits("/7")[0].headers["x-key"] == "a-key-of-cys" and b"a-key-of-cys" not in stored(project)
    for bad in {"flows": []}, {"expires_in": "2d"}, {"context": 1}, {"user": ""}:
        assert problem(server.send("/v1/tokens", {"user": "cy", "flows": ["read"], **bad})) == 422


def test_a_user_decides_only_what_is_asked_of_them(project):
    steps = "steps: {theirs: {start: true, approve: Sure, approvers: user}, ours: {listen: theirs, approve: HIDDEN}}"
    server = serve(project, order=steps)
    cy = customer(server, "cy", "order")
    run = start(cy, "order")
    assert [gate["prompt"] for gate in cy.reaches(run, "waiting")["gates"]] == ["Sure"]
    assert problem(decide(server, run, by="cy")) == 403 and decide(cy, run).status == 200
    until(lambda: [gate["id"] for gate in server.send(f"/v1/runs/{run}").json["gates"]] == ["g2"])
    assert cy.send("/v1/gates").json["gates"] == [] and "HIDDEN" not in cy.send(f"/v1/runs/{run}").text
    assert problem(cy.send(f"/v1/runs/{run}/gates/g2", {"decision": "approve"})) == 403


def test_a_user_cannot_edit_the_call_that_they_confirm(project, outside):
    server = serve(
        project, buy=f"tools: [{PAY}]\nsteps: {{pay: {{start: true, tool: pay, args: {{n: 9}}, approvers: user}}}}"
    )
    cy = customer(server, "cy", "buy")
    cy.reaches(run := start(cy, "buy"), "waiting")
    assert problem(decide(cy, run, args={"n": 0})) == 403 and decide(cy, run).status == 200
    assert until(lambda: outside.hits("/pay"))[0].json == {"n": 9}


def test_only_an_allowed_origin_is_answered(project):
    configure(project, '[users]\nallowed_origins = ["https://shop.example"]')
    server = serve(project, echo=ECHO)
    for origin, allowed in ("https://shop.example", "https://shop.example"), ("https://other.example", None):
        asking = {"origin": origin, "access-control-request-method": "POST"}
        before = server.send(
            "/v1/runs", headers=asking | {"access-control-request-headers": "authorization"}, method="OPTIONS"
        )
        refused = server.send("/v1/runs", headers={"origin": origin})
        assert (
            before.headers["access-control-allow-origin"] == refused.headers["access-control-allow-origin"] == allowed
        )
        assert "authorization" in before.headers["access-control-allow-headers"] and refused.status == 401


def test_each_user_has_their_own_limit_on_requests(project):
    configure(project, '[users]\nrate_limit = "3/h"')
    server = serve(project, echo=ECHO)
    answers = [customer(server, "cy", "echo").send("/v1/runs") for _ in range(4)]
    assert [answer.status for answer in answers] == [200, 200, 200, 429] and int(answers[3].headers["retry-after"]) > 0
    assert customer(server, "dee", "echo").send("/v1/runs").status == 200


def test_each_user_has_their_own_daily_budget(project, outside, any_store):
    configure(project, "[users]\ndaily_tokens = 5000")
    outside.model = lambda messages: says("Hi") | {"usage": {"prompt_tokens": 5000, "completion_tokens": 1}}
    server = serve(project, talker=TALKER + "\nllm: {maxTokens: 10}")
    cy, dee = customer(server, "cy", "talker"), customer(server, "dee", "talker")
    cy.reaches(start(cy, "talker", input=HELLO), "completed")
    assert cy.reaches(start(cy, "talker", input=HELLO), "failed")["error"]["kind"] == "limit"
    dee.reaches(start(dee, "talker", input=HELLO), "completed")
    assert len(outside.requests) == 2


def test_a_user_is_forgotten_once_their_runs_have_ended(project, outside, any_store):
    outside.api = lambda request: f"about {request.path}"
    tool = "{type: http, name: read, endpoint: '${API}/{{ run.user }}', cache: 1h}"
    server = serve(
        project, talker=TALKER, ask=ASK, read=f"tools: [{tool}]\nsteps: {{read: {{start: true, tool: read}}}}"
    )
    zebra, horse = (customer(server, name, "talker", "ask", "read") for name in ("ZEBRA", "horse"))
    for caller, name in (zebra, "ZEBRA"), (horse, "horse"):
        for flow in "talker", "read":
            caller.reaches(start(caller, flow, input={"message": f"I am {name}"}, topic="t"), "completed")
    waiting = start(zebra, "ask")
    refused = server.send("/v1/users/ZEBRA", method="DELETE")
    assert problem(refused) == 409 and waiting in refused.text and len(runs(zebra)) == 3
    assert problem(server.send(f"/v1/runs/{waiting}", method="DELETE")) == 409

    zebra.send(f"/v1/runs/{waiting}/cancel", {})
    server.reaches(waiting, "cancelled")
    assert project.run("forget", "--user", "ZEBRA") == {"runs": 3, "conversations": 1, "tokens": 1, "memories": 0}
    assert zebra.send("/v1/runs").status == 401 and len(runs(server)) == 2
    assert "ZEBRA" not in server.send("/v1/conversations").text and "horse" in horse.send("/v1/conversations").text
    if "STEPKEEP_STORE" not in project.env:
        assert b"horse" in stored(project) and b"ZEBRA" not in stored(project)
