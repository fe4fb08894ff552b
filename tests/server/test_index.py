"""Searching runs and gates, and totals, on both stores."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from harness import says, until
from people import PAYMENT, configure, customer, finance
from served import ASK, CALL, ECHO, TALKER, decide, problem, runs, serve, start

PRICES = '[prices."openai:m"]\ninput = 100\noutput = 200\n'


def found(server, **query):
    answer = server.send(f"/v1/summaries?{urlencode(query)}")
    assert answer.status == 200, answer.text
    return [run["id"] for run in answer.json["runs"]]


def test_runs_are_found_by_words_labels_and_time(project, any_store):
    server = serve(project, echo=ECHO)
    start(
        server,
        "echo",
        id="inv-1",
        user="ann@example.com",
        input={"to": "Émile", "lines": [{"n": 1042}]},
        labels={"team": "EU"},
    )
    middle = datetime.now(UTC) + timedelta(milliseconds=1)
    until(lambda: datetime.now(UTC) > middle)
    start(
        server,
        "echo",
        id="inv-2",
        input={"letter": " ".join(f"w{number}" for number in range(300)), "note": '退款 100% "done"\0'},
        labels={"team": "EU west"},
    )
    for query, ids in [
        ({"search": "inv"}, ["inv-2", "inv-1"]),
        ({"search": "INV-2"}, ["inv-2"]),
        ({"search": "émi 104"}, ["inv-1"]),
        ({"search": "ann@example.com"}, ["inv-1"]),
        ({"search": "退款"}, ["inv-2"]),
        ({"search": "west"}, ["inv-2"]),
        ({"search": "team=EU to: E\u0301mile"}, ["inv-1"]),
        ({"search": "mile"}, []),
        ({"search": "émile done"}, []),
        ({"search": '%"\0'}, []),
        ({"label": "team=EU"}, ["inv-1"]),
        ({"since": middle.isoformat()}, ["inv-2"]),
        ({"until": middle.isoformat(), "since": "2020-01-01"}, ["inv-1"]),
    ]:
        assert found(server, **query) == ids, query
    assert [run["id"] for run in project.run("runs", "émile", "--label", "team=EU", "--since", "1h")] == ["inv-1"]
    assert [run["id"] for run in project.run("runs", "--limit", "1")] == ["inv-2"]
    server.reaches("inv-1", "completed")
    server.send("/v1/runs/inv-1/fork", {"id": "fork"})
    assert problem(server.send("/v1/runs/inv-1/fork", {"id": "fork", "from": "echo"})) == 409
    project.run("rm", "inv-1")
    assert found(server, label="team=EU") == ["fork"]


def test_bad_filters_and_labels_are_refused_and_users_cannot_search(project):
    server = serve(project, echo=ECHO)
    for path in "summaries?label=team", "summaries?since=soon", "usage?until=2030-02-30":
        assert problem(server.send(f"/v1/{path}")) == 422
    for labels in {"a=b": "c"}, {"a": ""}, {str(number): "x" for number in range(33)}:
        assert problem(server.send("/v1/runs", {"flow": "echo", "labels": labels})) == 422
    start(server, "echo", user="cy", input={"note": "HIDDEN"}, labels={"risk": "HIDDEN"})
    cy = customer(server, "cy", "echo")
    assert problem(cy.send("/v1/summaries?search=hidden")) == 403 and "HIDDEN" not in cy.send("/v1/summaries").text


def test_usage_counts_each_thing_once_and_outlasts_its_runs(project, outside, any_store):
    configure(project, PRICES)
    outside.api = lambda request: (400, "no")
    server, other = serve(project, talker=TALKER, call=CALL, ask=ASK), project.serve()

    def usage(query=""):
        """Both servers refresh the index at once."""
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda each: each.send(f"/v1/usage?{query}").json, (server, other)))[1]

    for user in "cy", "cy", "dee":
        server.reaches(start(server, "talker", user=user, input={"message": "Hi"}), "completed")
    server.reaches(start(server, "call", id="call"), "failed")
    server.reaches(start(server, "ask", id="ask"), "waiting")
    until(lambda: usage()["total"]["failures"] == 1)
    outside.api = lambda request: "ok"
    server.send("/v1/runs/call/resume", {})
    decide(server, "ask")
    [first] = runs(server, "user=dee")
    server.send(f"/v1/runs/{first['id']}/fork", {})
    until(lambda: len(runs(server, "status=completed")) == 6)
    before = project.run("usage")
    total = before["total"]
    assert [total[name] for name in ("runs", "failures", "model_calls", "input_tokens", "gates")] == [6, 0, 3, 30, 1]
    assert total["cost_usd"] == pytest.approx(0.006) and total["gate_seconds"] > 0 and usage() == before
    assert [(row["name"], row["runs"]) for row in before["users"]] == [("cy", 2), ("dee", 2), ("user", 2)]
    assert [row["name"] for row in before["models"]] == ["openai:m"]
    assert usage("flow=talker&user=cy")["total"]["output_tokens"] == 10 and usage("until=2020-01-01")["days"] == []

    project.run("forget", "--user", "cy")
    project.run("prune", "--older-than", "0s")
    assert usage()["total"] == total and [row["name"] for row in usage()["users"]] == ["", "dee", "user"]


def test_a_model_with_no_price_or_absurd_counts_breaks_no_total(project, outside):
    outside.model = lambda messages: says("Hi") | {"usage": {"prompt_tokens": 2**64 - 1, "completion_tokens": 1}}
    for _ in range(2):
        project.run("run", project.write("talker", "Agent", TALKER), "Hi", status=None)
    total = project.run("usage")["total"]
    assert (total["unpriced_calls"], total["cost_usd"], total["output_tokens"]) == (2, 0, 2)


def test_the_inbox_knows_whose_each_gate_is(project, any_store):
    server = serve(project, pay=PAYMENT, ask=ASK)
    ann, bob = finance(project, server, "ann", "bob")
    for flow, user in ("pay", "cy"), ("pay", "bob"), ("ask", "cy"):
        server.reaches(start(server, flow, id=f"{flow}-{user}", user=user), "waiting")

    def inbox(caller, query="mine=true"):
        return [gate["run"] for gate in caller.send(f"/v1/inbox?{query}").json["gates"]]

    assert inbox(server) == ["ask-cy"] and inbox(bob) == ["pay-cy", "ask-cy"]
    assert "whom the run is for" in bob.send("/v1/runs/pay-bob/gates/g1").json["not_yours"]
    decide(ann, "pay-cy")
    until(lambda: inbox(ann) == ["pay-bob", "ask-cy"])
    assert inbox(ann, "search=90&flow=pay&kind=approval") == ["pay-cy", "pay-bob"] and not inbox(ann, "flow=pa")
    decide(bob, "pay-cy")
    assert server.send("/v1/inbox").json["count"] == 2
    server.reaches("pay-cy", "completed")
    outcome = ann.send("/v1/runs/pay-cy/gates/g1/outcome").json
    assert [vote["by"] for vote in outcome["decisions"]] == ["ann", "bob"]
    assert outcome["calls"] == [{"tool": "pay", "status": "succeeded", "output": "ok", "error": None}]
    assert problem(customer(server, "cy", "pay").send("/v1/runs/pay-cy/gates/g1/outcome")) == 403
