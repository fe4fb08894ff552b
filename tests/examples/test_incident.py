import json

import pytest
from harness import ROOT, says

EXAMPLE = "incident/flow.yaml"
ALERT = json.loads((ROOT / "examples/incident/alert.json").read_text()) | {"window": "50ms"}
CAUSE = "2.14.1 holds a database connection while it reserves stock, and the pool runs dry. Traces were missing."
SECRET = "a-secret-for-hooks"


def proposes(version):
    return lambda messages: says(json.dumps({"cause": CAUSE, "roll_back_to": version}))


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = proposes("2.14.0")


def alert(example, status=3):
    return example.run("--input", json.dumps(ALERT), status=status)


def approval(run):
    [gate] = [gate for gate in run["gates"] if gate["kind"] == "approval"]
    return gate["id"]


def test_the_diagnosis_has_three_sources_and_the_failure_of_the_fourth(example, outside):
    alert(example)
    [request] = outside.requests
    for evidence in ['"error_percent":13.4', "in_use=20/20", "Reserve stock inside", "traces is cut short"]:
        assert evidence in request.json["messages"][-1]["content"]


def test_an_approval_wins_the_race_and_the_rollback_is_checked(example, project):
    gate = approval(alert(example))
    assert not example.work.exists()
    run = project.run("approve", "demo", gate, "--by", "on-call")
    assert run["output"] == {"outcome": "rolled back", "cause": CAUSE, "version": "2.14.0", "error_percent": 0.3}
    assert (example.work / "live-version").read_text() == "2.14.0"
    example.record()


def test_a_resolved_webhook_wins_the_race_and_withdraws_the_approval(example, project):
    project.env["HOOK_SECRET"] = SECRET
    server, signed = project.serve("incident"), {"authorization": f"Bearer {SECRET}"}
    outcomes = [server.send("/hooks/alert", ALERT, signed).json["outcome"] for _ in range(2)]
    assert outcomes == ["started", "repeated"]
    gate = approval(server.reaches("incident-4711", "waiting"))

    assert server.send("/hooks/resolved", {"id": "4711"}, signed).json["outcome"] == "signalled"
    assert server.reaches("incident-4711", "completed")["output"] == {"outcome": "resolved by itself"}
    assert server.send(f"/v1/runs/incident-4711/gates/{gate}", {"decision": "approve"}).status == 409
    assert not example.work.exists()


def test_a_rollback_that_does_not_help_fails_the_check(example, project, outside):
    outside.model = proposes("2.14.1")
    run = project.run("approve", "demo", approval(alert(example)), status=1)
    assert (run["error"]["step"], run["error"]["message"]) == ("check", "10.4% of requests still fail on 2.14.1")


def test_a_rejected_rollback_is_handed_over(example, project):
    assert project.run("reject", "demo", approval(alert(example)))["output"]["outcome"] == "handed over"
    assert not example.work.exists()


def test_with_no_rollback_to_propose_nobody_is_asked(example, outside):
    outside.model = proposes("")
    assert alert(example, status=0)["output"] == {"outcome": "handed over", "cause": CAUSE}
