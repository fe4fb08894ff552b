import json
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from harness import calls, says, until

EXAMPLE = "refund-desk/agent.yaml"
TENT = "The tent of order A-1042 leaks. Please refund it."


def clerk(messages):
    """Refunds the first item of the order that was named last, at the price that the lookup gave."""
    last = messages[-1]
    if last["role"] == "user":
        named = [word for said in messages if said["role"] == "user" for word in said["content"].split()]
        queries = [word for word in named if "@" in word or word.startswith("A-")]
        return calls(find_orders={"query": queries[-1]}) if queries else says("Which order is it?")
    if messages[-2]["tool_calls"][0]["function"]["name"] == "refund":
        return says(f"The result: {last['content']}")
    order = json.loads(last["content"])[0]
    item = max(order["items"], key=lambda item: item["price"])
    return calls(refund={"order": order["id"], "amount": item["price"], "reason": f"Faulty: {item['name']}"})


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = clerk


def paid(example, order):
    """Each refund of the order, in cents."""
    with suppress(sqlite3.OperationalError):
        with closing(sqlite3.connect(f"{(example.work / 'shop.db').as_uri()}?mode=ro", uri=True)) as db:
            return [cents for [cents] in db.execute("SELECT cents FROM refunds WHERE id = ?", [order])]


def test_a_conversation_ends_in_a_small_refund_with_no_approval(example, outside):
    assert example.run("A bag leaks.", "--topic", "bag", id="first")["output"] == "Which order is it?"
    run = example.run("It was for paddler@example.com", "--topic", "bag")
    assert [said["content"] for said in outside.requests[-1].json["messages"][1:3]] == [
        "A bag leaks.",
        "Which order is it?",
    ]
    assert run["usage"]["tool_calls"] == 2
    assert paid(example, "A-1043") == [1990]


def test_an_edited_approval_pays_the_edited_amount(example, project):
    [gate] = example.run(TENT, status=3)["gates"]
    assert (gate["tool"], gate["arguments"]["amount"], paid(example, "A-1042")) == ("refund", 189, [])
    edited = json.dumps(gate["arguments"] | {"amount": 120})
    run = project.run("approve", "demo", "--args", edited, "--by", "supervisor")
    assert paid(example, "A-1042") == [12000]
    assert '"refunded": 120' in run["output"]
    example.record()


def test_an_expired_approval_pays_nothing(example, project):
    project.env["APPROVAL_TIMEOUT"] = "1s"
    [gate] = example.run(TENT, status=3)["gates"]
    until(lambda: datetime.now(UTC) > datetime.fromisoformat(gate["deadline"]))
    project.run("approve", "demo", status=2)
    assert "timed out" in project.run("resume", "demo")["output"]
    assert paid(example, "A-1042") == []


def test_killed_in_the_middle_of_a_refund_it_pays_once(example, project):
    example.run(TENT, status=3)
    project.env["PAYMENT_DELAY"] = "600"
    process = project.spawn("approve", "demo")
    until(lambda: paid(example, "A-1042"))
    process.kill()
    process.wait()
    assert project.run("show", "demo")["status"] == "running"

    run = project.run("resume", "demo")
    assert '"refunded": 189' in run["output"]
    assert paid(example, "A-1042") == [18900]


def test_an_order_is_not_refunded_twice(example):
    example.run("Refund A-1043", id="first")
    assert "already been refunded" in example.run("Refund A-1043")["output"]
    assert paid(example, "A-1043") == [1990]


def test_not_even_an_approval_pays_more_than_the_order_cost(example, project):
    [gate] = example.run(TENT, status=3)["gates"]
    run = project.run("approve", "demo", "--args", json.dumps(gate["arguments"] | {"amount": 500}))
    assert "only 213.90 was paid" in run["output"]
    assert paid(example, "A-1042") == []
