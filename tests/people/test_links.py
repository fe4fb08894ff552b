"""A signed link for one gate."""

import pytest
from harness import until
from people import KEY, PAYMENT, Caller, finance, refusals, stored
from served import decide, problem, serve, start

MAIL = "{type: http, name: mail, method: POST, endpoint: '${API}/mail'}"
NOTICE = "{tool: mail, link_for: [ann, bob], args: {to: '{{ approver }}', text: 'Open {{ link }}'}}"
NOTIFYING = f"on_gate: {NOTICE}" + PAYMENT.replace("tools: [", f"tools: [{MAIL}, ")


@pytest.fixture(autouse=True)
def signing(project, outside):
    project.env |= {"STEPKEEP_SECRET_KEY": KEY, "STEPKEEP_PUBLIC_URL": "https://runs.example"}
    # A mail service may well answer with what it has sent.
    outside.api = lambda request: request.json


def links(server, outside, count=2):
    until(lambda: len(outside.hits("/mail")) >= count)
    sent = [request.json for request in outside.hits("/mail")]
    return {mail["to"]: Caller(server, mail["text"].removeprefix("Open https://runs.example/#link=")) for mail in sent}


def test_a_link_opens_one_gate_for_one_person_and_is_kept_nowhere(project, outside):
    server = serve(project, pay=NOTIFYING, other=PAYMENT)
    finance(project, server, "ann", "bob")
    run, other = start(server, "pay"), start(server, "other")
    ann, bob = links(server, outside).values()
    server.reaches(other, "waiting")
    assert ann.send("/v1/me").json["link"] == {"run": run, "gate": "g1"}
    assert ann.send(f"/v1/runs/{run}/gates/g1").json["arguments"] == {"amount": 90}
    assert server.send(f"/v1/runs/{run}").json["gates"][0]["votes"] == []
    for path in "/v1/runs", "/v1/gates", f"/v1/runs/{run}", f"/v1/runs/{run}/events", f"/v1/runs/{run}/gates/g2":
        assert problem(ann.send(path)) == 403
    assert problem(decide(ann, other)) == 404

    assert decide(ann, run).status == 200 and problem(decide(ann, run)) == 409
    assert decide(bob, run).json["output"] is None
    decided = server.reaches(run, "completed")["decisions"]
    assert {(each["by"], each["verified"]) for each in decided} == {("ann", True), ("bob", True)}
    for link in ann, bob:
        assert link.token.encode() not in stored(project) and link.token not in server.process.said()
    assert project.run("replay", run)["same"] and len(outside.hits("/mail")) == 2


def test_a_link_ends_when_it_is_changed_revoked_or_its_run_is_replaced(project, outside):
    server = serve(project, pay=NOTIFYING)
    finance(project, server, "ann", "bob")
    start(server, "pay", id="r")
    sent = links(server, outside)
    ann, bob = sent["ann"], sent["bob"]
    assert problem(decide(Caller(server, ann.token[:30] + ann.token[31:]), "r")) == 401
    project.run("tokens", "revoke", "ann")
    assert problem(decide(ann, "r")) == 401
    server.send("/v1/runs/r/cancel", {})
    server.reaches("r", "cancelled")
    assert server.send("/v1/runs/r", method="DELETE").status == 200
    server.reaches(start(server, "pay", id="r"), "waiting")
    assert problem(decide(bob, "r")) == 401
    forged, revoked, replaced = refusals(server)
    assert "not signed" in forged and "revoked" in revoked and "removed" in replaced


def test_a_reminder_sends_links_that_expire(project, outside):
    reminder = NOTICE.replace("[ann, bob]", "ann, after: 10ms, link_expires: 1s")
    server = serve(project, ask=f"tools: [{MAIL}]\nsteps: {{ok: {{start: true, approve: Go, remind: [{reminder}]}}}}")
    start(server, "ask")
    ann = links(server, outside, 1)["ann"]
    until(lambda: ann.send("/v1/me").status == 401)
    assert "expired" in refusals(server)[0]


def test_a_revoked_person_gets_no_working_link_until_they_have_a_token_again(project, outside):
    server = serve(project, pay=NOTIFYING)
    finance(project, server, "ann")
    project.run("tokens", "revoke", "ann")
    start(server, "pay")
    ann = links(server, outside)["ann"]
    assert problem(ann.send("/v1/me")) == 401
    finance(project, server, "ann")
    assert ann.send("/v1/me").status == 200


def test_a_link_gives_no_group(project, outside):
    server = serve(project, pay=NOTIFYING)
    run = start(server, "pay")
    assert problem(decide(links(server, outside)["ann"], run)) == 403


@pytest.mark.parametrize("unset", ["STEPKEEP_SECRET_KEY", "STEPKEEP_PUBLIC_URL"])
def test_a_flow_that_cannot_send_its_links_does_not_start(project, unset):
    del project.env[unset]
    assert unset in project.run("run", project.write("pay", "Flow", NOTIFYING), status=2)
