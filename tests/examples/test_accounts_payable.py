import base64
import json
import re

import pytest
from harness import ROOT, Service, says, until

EXAMPLE = "accounts-payable"
README = f"examples/{EXAMPLE}/README.md"
INVOICES = {
    "paper": {"tax_id": "DE111111111", "number": "P-17", "total": "84.50"},
    "toner": {"tax_id": "DE111111111", "number": "P-18", "total": "131.00"},
    "freight": {"tax_id": "DE222222222", "number": "F-204", "total": "4200.00"},
}


def clerk(messages):
    """It knows each scan by its bytes."""
    for name, invoice in INVOICES.items():
        scan = (ROOT / "examples" / EXAMPLE / f"scans/{name}.png").read_bytes()
        if base64.b64encode(scan).decode() in json.dumps(messages):
            return says(json.dumps(invoice))


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = clerk


@pytest.fixture
def server(example):
    example.type("export REMIND_AFTER=2s")
    example.follow(README, "Start it")
    return Service(None, example.url("7420"))


def books(example):
    return Service(None, example.url("8000")).send("/books").json


def test_the_readme_with_its_upgrade_and_its_kill(example):
    example.follow(README)


def test_two_approvers_are_reminded_and_decide_by_their_links(example, server):
    mails = example.type("scan s1 freight", "mail to ann: Still waiting…", "mail to bob: Still waiting…")
    for name in "ann", "bob":
        assert books(example) == {"held": ["4200.00"], "paid": []}
        token = re.search(rf"mail to {name}: Still waiting.*#link=(\S+)", mails)[1]
        decided = server.send("/v1/runs/s1/gates/g1", {"decision": "approve"}, {"authorization": f"Bearer {token}"})
        assert decided.status == 200, decided.text
    run = server.reaches("s1", "completed")
    assert [(decided["by"], decided["verified"]) for decided in run["decisions"]] == [("ann", True), ("bob", True)]
    assert books(example) == {"held": [], "paid": ["DE222222222/F-204"]}


def test_of_two_copies_that_pass_the_check_together_one_is_paid(example, server, project):
    for run in "s1", "s2":
        example.type(f"scan {run} freight")
        server.reaches(run, "waiting")
    for run in "s1", "s2":
        for name in "ann", "bob":
            example.type(f"stepkeep approve {run} --by {name} --detach")
    until(lambda: sorted(run["status"] for run in project.run("runs")) == ["completed", "failed"])
    assert books(example) == {"held": [], "paid": ["DE222222222/F-204"]}


def test_a_refused_payment_releases_its_funds_and_can_be_made_later(example, server):
    example.type("curl -sS -X POST localhost:8000/trouble/refuse")
    example.type("scan s1 paper", "bank: released 84.50")
    assert "the account is closed" in server.reaches("s1", "failed")["error"]["message"]
    example.type("scan s2 paper", "bank: paid 84.50")


def test_a_payment_past_the_rate_limit_waits_with_its_funds_held(example, project):
    flow = project.folder / "flow.yaml"
    flow.write_text(flow.read_text().replace("rate_limit: 5/s", "rate_limit: 1/h"))
    example.follow(README, "Start it")
    example.type("scan s1 paper", "bank: paid 84.50")
    example.type("scan s2 toner", "bank: reserved 131.00")
    run = Service(None, example.url("7420")).reaches("s2", "waiting")
    assert "`rate_limit` of `pay`" in run["waiting_for"][0]
    assert books(example) == {"held": ["131.00"], "paid": ["DE111111111/P-17"]}
