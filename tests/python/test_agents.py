"""Agents, tasks, teams, manifests, hooks and a user's own model."""

import asyncio
from decimal import Decimal

import pytest
from apps import Echo, approved, mailbox
from pydantic import BaseModel

from stepkeep import Agent, DefinitionError, Error, Task, Team, flow, load, sync, testing
from stepkeep.hooks import Ask, Deny, Hook, Rewrite
from stepkeep.model import Model, Reply
from stepkeep.testing import Script, call


class Owed(BaseModel):
    amount: Decimal


def test_a_typed_answer_is_mended_and_its_type_outlasts_a_wait():
    send, _ = mailbox()
    script = Script(call(send, what="x"), "a lot", {"amount": "2.50"})
    clerk = Agent("clerk", "r", tools=[send])
    with testing.Runtime(model=script) as runtime:
        with pytest.raises(Error, match=r"g1 \(approval\): Run `send`\?") as waiting:
            clerk.kickoff("How much?", output=Owed, id="r")
        run = runtime.get_run(waiting.value.report.id)
        assert approved(run) == {"amount": "2.50"}
        assert clerk.kickoff("How much?", output=Owed, id="r") == Owed(amount=Decimal("2.50"))
        testing.replay(run.export(), clerk)
    assert len(script.requests) == 3 and script.requests[2].schema["required"] == ["amount"]


def test_a_task_is_filled_once_and_escalates():
    script = Script({"amount": 1}, {"amount": 9})
    task = Task(
        'Price {item} as {"amount": N}',
        expected_output="Euros for {count}",
        agent="Junior",
        output=Owed,
        escalate_to=Agent("senior", "Senior"),
        escalate_if=lambda owed: owed.amount < 5,
    )
    with testing.Runtime(model=script):
        assert task.kickoff({"item": "{count}", "count": 2}).amount == 9
        with pytest.raises(Error, match="needs the input `item`"):
            task.kickoff({"count": 2})
    assert [request.system.split()[0] for request in script.requests] == ["Junior", "Senior"]
    assert script.requests[1].messages[0].text == 'Price {count} as {"amount": N}\n\nExpected output: Euros for 2'


def test_a_conversation_goes_on_for_its_user_alone():
    script, agent = Script("a", "b", "c"), Agent("guide", "r")
    with testing.Runtime(model=script) as runtime:
        for user, message in ("ann", "1"), ("bo", "2"), ("ann", "3"):
            agent.kickoff(message, user=user, topic="trip")
        [conversation] = runtime.conversations(user="ann")
    assert [message.text for message in script.requests[2].messages] == ["1", "a", "3"]
    assert conversation.messages == [("ann", "1"), ("guide", "a"), ("ann", "3"), ("guide", "c")]


def test_agents_and_flows_are_tools():
    @flow
    def total(prices: list[int]) -> int:
        """Adds prices."""
        return sum(prices)

    script = Script(call("total", prices=[1, 2]), call("helper", message="Hi"), "Hello", "Done")
    with testing.Runtime(model=script):
        assert Agent("boss", "r", tools=[total, Agent("helper", "r", description="Helps.")]).kickoff("Go") == "Done"
    assert [spec.description for spec in script.requests[0].tools] == ["Adds prices.", "Helps."]
    assert [message.text for message in script.requests[3].messages if message.role == "tool"] == ["3", "Hello"]


def test_a_team_routes_and_passes_messages():
    @flow
    def ledger(message: str) -> str:
        return f"booked {message}"

    roles = [Agent("front", "Front"), Agent("billing", "Billing")]
    team = Team("support", roles, peers=[ledger], inbox={"billing": lambda message: "invoice" in message})
    script = Script("By billing", call("send_message", to="ledger", message="A-1"), "By front")
    with testing.Runtime(model=script):
        assert [team.kickoff("My invoice"), team.kickoff("My order")] == ["By billing", "By front"]
        with pytest.raises(DefinitionError, match=r"test_agents.py:\d+: team `t`: `nobody` is named"):
            Team("t", roles, talks_to={"front": ["nobody"]}).kickoff("Hi")
    assert script.requests[0].system.startswith("Billing") and script.requests[2].messages[-1].text == "booked A-1"


def test_a_manifest_gets_functions_and_a_run_keeps_its_text(runtime, tmp_path):
    send, sent = mailbox()
    text = """
apiVersion: stepkeep/v1
kind: Flow
spec:
  tools: [{name: send}]
  steps:
    ask: {start: true, approve: "Send?"}
    go: {listen: ask, tool: send, args: {what: "old {{ input.message }}"}}
"""
    (path := tmp_path / "notify.yaml").write_text(text)
    run = runtime.start(load(path, tools=[send]), "a")
    run.wait()
    path.write_text(text.replace("old", "new"))
    edited = load(path, tools=[send])
    runtime.add(edited)
    assert approved(run) == "old a" and approved(runtime.start(edited, "b")) == "new b" and len(sent) == 2

    path.write_text(text.replace("listen: ask", "listen: aks"))
    with pytest.raises(DefinitionError, match="notify.yaml:8"):
        load(path)


def test_hooks_rewrite_ask_and_deny_and_one_that_fails_lets_nothing_through():
    send, sent = mailbox()

    class Guard(Hook):
        def before_call(self, call):
            what = call.request["what"]
            return {"lower": Rewrite({"what": "UPPER"}), "ask": Ask("Sure?"), "deny": Deny("never"), "odd": 5}[what]

        async def after_call(self, call, output):
            return Rewrite(f"{output} in {call.step}")

    sending = flow(lambda what: send(what), name="sending")
    with testing.Runtime(hooks=[Guard()]) as runtime:
        assert sending("lower") == "UPPER in sending"
        run = runtime.start(sending, {"what": "ask"})
        assert run.wait().gates[0].prompt == "Sure?" and approved(run) == "ask in sending"
        for what, why in [("deny", "never"), ("odd", "must return"), ("other", "a hook failed: KeyError")]:
            with pytest.raises(Error, match=why) as raised:
                sending(what)
            assert raised.value.kind == "denied"
    assert sent == ["UPPER", "ask"]


def test_an_own_model_streams_counts_tokens_and_is_tried_again():
    class Shaky(Model):
        faults = [ConnectionResetError()]

        def complete(self, request):
            if self.faults:
                raise self.faults.pop()
            for piece in "Hel", "lo":
                request.stream(piece)
            return Reply("Hello", input_tokens=7, output_tokens=2)

    with sync.Runtime(":memory:") as runtime:
        run = runtime.start(Agent("a", "r", model=Shaky()), "Hi")
        events = [*run.watch()]
        assert [event.text for event in events if event.type == "text"] == ["Hel", "lo"]
        assert {event.name for event in events if event.type == "call_started"} == {"python:Shaky"}
        assert (run.report().usage.input_tokens, events[-1].status) == (7, "completed")


def test_two_instances_of_one_model_are_kept_apart():
    models = Echo(), Echo()

    async def both():
        agents = [Agent("a", "r", model=model) for model in models]
        return await asyncio.gather(agents[0].run("x"), agents[1].run("y"))

    assert asyncio.run(both()) == ["x!", "y!"] and [model.prompts for model in models] == [["x"], ["y"]]


def test_a_model_that_cannot_be_used_is_refused_before_a_run_is_stored():
    with sync.Runtime(":memory:") as runtime:
        with pytest.raises(Error, match="opneai"):
            runtime.start(Agent("a", "r", model="opneai:m"), "Hi")
        assert runtime.runs() == []
