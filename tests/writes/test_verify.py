import pytest
from writes import flow, post

FIND = '{type: http, name: find, endpoint: "${API}/find", cache: 1h, retry: 1}'


def paying(project, otherwise="ask"):
    verify = f'verify: {{tool: find, args: {{key: "{{{{ idempotency_key }}}}"}}, if: output.paid, else: {otherwise}}}'
    return flow(project, [FIND, post("pay", verify)], ["a: {start: true, tool: pay}"])


def bank(outside, payments, findings):
    """A 504 leaves a write in doubt."""
    outside.api = lambda request: (payments if request.path == "/pay" else findings).pop(0)


def test_it_is_given_the_calls_key_and_its_finding_is_the_result(project, outside):
    bank(outside, [(504, {})], [{"paid": 25}])
    assert project.run("run", paying(project), "--id", "r")["output"] == {"paid": 25}
    pay, find = outside.requests
    assert find.path == f"/find?key={pay.headers['idempotency-key']}"
    assert project.run("replay", "r")["same"]


def test_a_call_is_sent_again_once_and_the_gate_shows_the_fresh_finding(project, outside):
    bank(outside, [(504, {})] * 2, [{"paid": False, "look": 1}, {"paid": False, "look": 2}])
    [gate] = project.run("run", paying(project, "resend"), "--id", "r", status=3)["gates"]
    assert (gate["kind"], gate["found"]) == ("in_doubt", {"paid": False, "look": 2})
    project.run("resume", "r", status=3)
    assert len(outside.requests) == 4


@pytest.mark.parametrize("finding", [(404, "no such route"), "no object"])
def test_a_verify_that_fails_resends_nothing(project, outside, finding):
    bank(outside, [(504, {})], [finding])
    file = paying(project, "resend")
    (project.folder / file).write_text((project.folder / file).read_text().replace("output.paid", "output.a.b"))
    [gate] = project.run("run", file, status=3)["gates"]
    assert "`verify` failed" in gate["prompt"] and len(outside.hits("/pay")) == 1
