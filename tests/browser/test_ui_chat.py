"""Talking to an agent and to a team."""

import threading

from harness import calls, says
from pages import press, shop
from playwright.sync_api import expect


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def test_a_turn_has_its_gate_in_place_and_outlasts_the_page(page, project, outside, visit):
    shop(project, outside, order=7)
    visit("chat")
    say(page, "Refund me")
    expect(page.get_by_role("article")).to_be_visible()
    page.reload()
    press(page, "Approve")
    expect(page.locator(".bubble .prose")).to_have_text(["Refund me", "Refunded."])

    say(page, "Again")
    expect(page.get_by_role("article")).to_be_visible()
    press(page, "Stop")
    press(page, "Cancel it")
    expect(page.locator(".badge")).to_have_text(["cancelled"])
    assert "Refund me" in outside.hits("/v1/chat")[-1].text


def test_streamed_text_is_marked_until_it_counts(page, project, outside, visit):
    finish = threading.Event()

    def stream(messages):
        # Provisional text reaches only those who are listening, so it goes on until the page has shown some.
        while not finish.wait(0.1):
            yield {"choices": [{"delta": {"content": "la "}}]}
        yield {"choices": [{"delta": {"content": "end"}, "finish_reason": "stop"}]}

    outside.model = stream
    project.write("singer", "Agent", "role: You sing.")
    visit("chat")
    say(page, "Sing")
    expect(page.locator(".provisional")).to_contain_text("Provisional: still being writtenla la")
    page.get_by_role("link", name="See the run").click()
    expect(page.locator(".row.model .provisional")).to_contain_text("la la")
    expect(page.locator("g.step.running")).to_have_count(1)
    finish.set()
    expect(page.locator(".output")).to_contain_text("la end")
    expect(page.locator(".provisional")).to_have_count(0)


def test_a_team_keeps_its_own_talk_out_of_the_chat(page, project, outside, visit):
    def model(messages):
        if "billing." in messages[0]["content"]:
            return says("Paid.")
        is_answered = messages[-1]["role"] == "tool"
        return says("It is paid.") if is_answered else calls(send_message={"to": "billing", "message": "Paid?"})

    outside.model = model
    roles = "roles: {desk: {role: You greet., talks_to: [billing]}, billing: {role: You do billing.}}"
    project.write("support", "Team", roles)
    visit("chat?with=support&topic=invoice")
    say(page, "Is it paid?")
    expect(page.locator(".bubble .prose")).to_have_text(["Is it paid?", "It is paid."])
    page.locator(".bubble a").last.click()
    expect(page.locator(".row.visit .title")).to_have_text(["inbox", "desk", "support.billing"])
    expect(page.locator("g.step.completed")).to_have_count(3)
