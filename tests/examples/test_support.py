"""The support page in a real browser, with the shop and the server as processes."""

import json
import re
import threading

import pytest
from browser.conftest import browser, page  # noqa: F401
from harness import Service, calls, says, until
from playwright.sync_api import expect

EXAMPLE = "support"
README = f"examples/{EXAMPLE}/README.md"
CALLS = {
    "wash": {"search_help": {"query": "washing my tent"}},
    "winter": {"remember": {"text": "Camps in winter"}},
    "about me": {"recall": {"query": "camps"}},
    "ordered": {"my_orders": {}},
    "leaks": {"refund": {"order": "A-1042", "amount": "189.00", "reason": "It leaks."}},
    "rope": {"refund": {"order": "A-1044", "amount": "169.00", "reason": "They ask for it."}},
}


def assistant(messages):
    last = messages[-1]
    if last["role"] == "tool":
        return says(f"I found: {last['content']}")
    wanted = [call for words, call in CALLS.items() if words in last["content"]]
    return calls(**wanted[0]) if wanted else says(f"re: {last['content']}")


class Chat:
    def __init__(self, example, page):  # noqa: F811
        self.example, self.page, self.server = example, page, Service(None, example.url("7420"))
        token = example.type("stepkeep tokens create bob --role approver --group staff --json")
        self.staff = {"authorization": "Bearer " + re.search(r'"token": ?"(.*?)"', token)[1]}

    def open(self, customer):
        with self.page.expect_response("**/v1/runs?queued_on=*"):
            self.page.goto(f"{self.example.url('8000')}/?customer={customer}")

    def say(self, message, answer):
        self.page.get_by_label("Message").fill(message)
        self.page.get_by_role("button", name="Send").click()
        expect(self.page.locator("#log p, #status").filter(has_text=answer)).to_be_visible()

    def approve(self, **changes):
        [gate] = self.server.send("/v1/gates", headers=self.staff).json["gates"]
        decision = {"decision": "approve", "args": gate["arguments"] | changes}
        assert self.server.send(f"/v1/runs/{gate['run']}/gates/{gate['id']}", decision, self.staff).status == 200


@pytest.fixture
def chat(example, outside, page, request):  # noqa: F811
    outside.model = assistant
    example.type(f"export REFUND_DELAY={getattr(request, 'param', 0)}")
    example.follow(README, "Start it")
    chat = Chat(example, page)
    chat.open("hiker")
    return chat


def test_the_tests_survive_an_edit_of_the_prompt(example):
    example.follow(README, "Test it")


def test_articles_memory_and_erasure(chat, project, outside):
    chat.say("How do I wash it?", "Sponge it with cold water")
    assert "The customer's name is hiker." in outside.requests[0].json["messages"][0]["content"]
    chat.say("I camp in winter.", '{"id"')
    chat.open("climber")
    chat.say("What do you know about me?", "I found: []")
    chat.open("hiker")
    expect(chat.page.get_by_text("How do I wash it?")).to_be_visible()
    chat.say("What do you know about me?", "Camps in winter")

    with chat.page.expect_event("load"):
        chat.page.get_by_role("button", name="Delete my data").click()
    assert project.run("memories") == [] and [run["user"] for run in project.run("runs")] == ["climber"]
    expect(chat.page.locator("#log p")).to_have_count(0)


def test_a_customer_reaches_only_their_own_orders(chat, project):
    chat.say("What have I ordered?", "Two-person tent")
    chat.say("Refund the rope.", "A member of our staff")
    chat.approve()
    expect(chat.page.get_by_text("this customer has no order A-1044")).to_be_visible()
    assert "shop: refunded" not in chat.example.printed()


def test_an_answer_streams_and_is_interrupted(chat, outside):
    ended = threading.Event()

    def slow_story():
        # A last letter that could begin a credential would be held back.
        yield {"choices": [{"delta": {"content": "Once upon a time,"}}]}
        ended.wait(60)

    outside.model = lambda messages: slow_story() if "story" in messages[-1]["content"] else assistant(messages)
    chat.say("Tell me a story.", "Once upon a time,")
    chat.say("Never mind.", "re: Never mind.")
    ended.set()
    expect(chat.page.locator("#log p")).to_have_text(
        ["Tell me a story.", "Once upon a time,…", "Never mind.", "re: Never mind."]
    )
    assert "Once upon a time," in json.dumps(outside.requests[-1].json)


@pytest.mark.parametrize("chat", [600], indirect=True)
def test_a_refund_that_staff_lower_is_paid_once_through_a_kill(chat, example):
    chat.say("My tent leaks.", "A member of our staff")
    chat.open("hiker")
    expect(chat.page.get_by_role("status")).to_contain_text("A member of our staff")
    chat.approve(amount="120.00")
    until(lambda: "shop: refunded 120.00 for A-1042" in example.printed())

    example.type("kill -9 %1")
    expect(chat.page.get_by_role("status")).to_have_text("Reconnecting…")
    example.type("stepkeep serve agent.py &", "…listening…")
    expect(chat.page.get_by_text(re.compile('"refunded": ?"120.00"'))).to_be_visible()
    assert example.printed().count("shop: refunded") == 1
