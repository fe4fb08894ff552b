"""Approvers, context, secrets and users, as Python has them."""

import dataclasses

import pytest
from harness import TOKEN, until
from people import KEY, Caller

from stepkeep import Agent, Approvers, Error, Gate, approve, ask, current_run, flow, sync, testing, tool
from stepkeep._reminders import GATE_FIELDS


def test_two_people_approve_and_the_step_learns_who(runtime):
    @flow
    async def ship() -> list[object]:
        approval = await approve("Ship?", approvers=Approvers("finance", count=2))
        return [*approval, approval.verified, await ask("How many?", int, approvers="user")]

    run = runtime.start(ship, user="cy", by="dee", labels={"team": "eu"})
    assert [found.id for found in runtime.runs(search="cy", label=("team", "eu"))] == [run.id]
    assert runtime.runs(label=("team", "us")) == [] and run.report().labels == {"team": "eu"}
    assert run.wait().gates[0].approvers == Approvers("finance", count=2)
    for name in "cy", "dee":
        with pytest.raises(Error, match="someone other"):
            run.approve(by=name)
    run.approve(by="ann")
    assert [vote.by for vote in run.wait().gates[0].votes] == ["ann"]
    run.approve(by="bob")
    run.wait()
    run.answer(3, by="cy")
    assert run.output() == ["ann", "bob", False, 3]
    assert [decided.by for decided in run.report().decisions] == ["ann", "bob", "cy"]
    testing.replay(run.export(), ship)


def test_an_approval_of_a_gate_that_has_been_edited_is_refused(runtime):
    @tool(approvers=Approvers(count=2))
    def pay(amount: int) -> int:
        return amount

    @flow
    def bill() -> int:
        return pay(90)

    run = runtime.start(bill)
    [seen] = run.wait().gates
    run.approve(args={"amount": 40}, by="ann")
    with pytest.raises(Error, match="edited"):
        run.approve(seen, by="bob")
    run.approve(run.wait().gates[0], by="bob")
    assert run.output() == 40


def test_tools_get_context_and_secrets_and_a_model_only_its_prompt(monkeypatch):
    monkeypatch.setenv("STEPKEEP_SECRET_KEY", KEY)
    seen, model = [], testing.Script(testing.call("orders"), "None.")

    @tool(effect="read")
    async def orders() -> str:
        seen.append((current_run().context, dict(current_run().secrets)))
        return current_run().secrets["shop"]

    agent = Agent("clerk", role="Help.", tools=[orders], context_prompt=lambda context: f"Plan: {context['plan']}")
    context, secrets = {"plan": "gold", "customer": "c-1042"}, {"shop": "a-key-for-the-shop"}
    with testing.Runtime(model=model) as runtime:
        run = runtime.start(agent, "My orders?", context=context, secrets=secrets)
        assert run.output() == "None." and secrets["shop"] not in str(run.export())
    asked = repr(model.requests)
    assert seen == [(context, secrets)] and "Plan: gold" in asked
    assert "c-1042" not in asked and secrets["shop"] not in asked


def test_a_client_mints_a_token_and_forgets_its_user(app):
    app.write("""
        @flow
        async def plan() -> str:
            return current_run().context["plan"]
    """)
    server = app.serve("app.py")
    with sync.Client(server.url, token=TOKEN) as admin:
        token = admin.mint_token("cy", flows=["plan"], context={"plan": "gold"})
        with sync.Client(server.url, token=token) as cy:
            assert (
                cy.start("plan", labels={"team": "eu"}).output() == "gold"
                and len(cy.runs()) == len(admin.runs(user="cy")) == 1
            )
        assert admin.runs(label=("team", "eu")) and not admin.runs(search="dee")
        admin.forget("cy")
        assert admin.runs() == [] and Caller(server, token).send("/v1/me").status == 401


def test_a_reminder_sends_a_link(app, outside):
    app.project.env |= {"STEPKEEP_SECRET_KEY": KEY, "STEPKEEP_PUBLIC_URL": "https://runs.example"}
    app.write("""
        @tool
        def mail(approver: str, link: str) -> None:
            post("/mail", to=approver, link=link)

        @flow(remind={0.01: Reminder(mail, link_for=["ann"])})
        async def ship() -> list[object]:
            approval = await approve("Ship?", approvers=Approvers())
            return [*approval, approval.verified]
    """)
    server = app.serve("app.py")
    server.send("/v1/runs", {"flow": "ship", "id": "r"})
    link = until(lambda: outside.hits("/mail"))[0].json["link"]
    Caller(server, link.partition("#link=")[2]).send("/v1/runs/r/gates/g1", {"decision": "approve"})
    assert server.reaches("r", "completed")["output"] == ["ann", True]


def test_a_reminder_can_take_each_field_of_a_gate():
    assert {field.name for field in dataclasses.fields(Gate)} | {"path"} == set(GATE_FIELDS)
