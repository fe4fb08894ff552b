"""Talking to an agent and to a team."""

import threading

from harness import calls, says
from pages import lose_next_answer, press, say, shop
from playwright.sync_api import expect
from served import runs, streams


def test_a_turn_has_its_gate_in_place_and_outlasts_the_page(page, project, outside, visit):
    shop(project, outside, order=7)
    visit("chat")
    say(page, "Refund me")
    expect(page.get_by_role("article")).to_be_visible()
    page.reload()
    press(page, "Approve")
    expect(page.locator(".bubble .prose")).to_have_text(["Refund me", "Refunded."])

    say(page, "Again")
    expect(page.get_by_role("article")).to_have_count(2)
    press(page, "Stop")
    press(page, "Cancel it")
    expect(page.get_by_role("log").locator(".badge")).to_have_text(["cancelled"])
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


def test_a_turn_keeps_its_text_its_calls_and_its_decisions(page, project, outside, visit):
    shop(project, outside)
    asking = calls(refund={"order": 7})
    asking["choices"][0]["message"]["content"] = "Let me see."
    outside.model = lambda messages: says("It is **paid**.") if messages[-1]["role"] == "tool" else asking
    visit("chat")
    say(page, "Refund me")
    press(page, "Approve")
    expect(page.locator(".bubble strong")).to_have_text("paid")
    page.reload()
    told = page.get_by_role("log").locator(".bubble .prose, summary, p.event")
    expect(told).to_have_text(["Refund me", "Let me see.", "refund · completed", "Ann approved refund", "It is paid."])


def test_a_reload_keeps_half_an_answer_and_a_failed_turn(page, project, outside, visit):
    finish = threading.Event()
    outside.model = lambda messages: (
        (400, {}) if messages[-1]["content"] == "Break" else streams("Once upon ", finish, "a time")
    )
    project.write("teller", "Agent", "role: You tell.")
    visit("chat")
    say(page, "Tell")
    expect(page.locator(".provisional")).to_contain_text("Once upon")
    page.reload()
    expect(page.locator(".bubble .prose")).to_have_text(["Tell"])
    expect(page.locator(".provisional .prose")).to_have_text("Once upon")
    finish.set()
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    say(page, "Break")
    expect(page.get_by_role("log").locator(".badge")).to_have_text("failed")
    page.reload()
    expect(page.locator(".bubble .prose")).to_have_text(["Tell", "Once upon a time", "Break"])
    expect(page.get_by_role("log")).to_contain_text("400")


def test_a_stateless_agent_answers_once_and_its_conversations_are_listed(page, project, visit):
    project.write("oracle", "Agent", "role: You answer.\nstate: {mode: stateless}")
    server = visit("chat")
    lose_next_answer(page, r"/v1/runs\?")
    say(page, "First")
    expect(page.locator(".bubble .prose")).to_have_text(["First", "re: First"])
    expect(page.get_by_label("Message")).to_have_value("")
    press(page, "New conversation")
    expect(page.get_by_text("Nothing has been said yet.")).to_be_visible()
    page.get_by_text("Earlier conversations (1)").click()
    page.get_by_role("link", name="First").click()
    expect(page.locator(".bubble .prose")).to_have_text(["First", "re: First"])
    assert len(runs(server)) == 1


def test_a_conversation_outlasts_its_runs(page, project, visit):
    project.write("talker", "Agent", "role: You talk.")
    project.run("run", "talker.yaml", "Hello", "--user", "Ann", "--topic", "talker")
    project.run("prune", "--older-than", "0s")
    visit("chat")
    say(page, "Again")
    expect(page.locator(".bubble .prose")).to_have_text(["Hello", "re: Hello", "Again", "re: Again"])
