"""Deciding under a colleague's hands, a bad network and a long list."""

import re

import pytest
from harness import until
from pages import card, freeze, lose_next_answer, press, shop, sign_in
from people import PAYMENT, finance, token
from playwright.sync_api import expect
from served import ASK, decide, serve, start

INBOX = r"/v1/inbox"
REFUND = """
tools: [{type: http, name: refund, method: POST, endpoint: "${API}/refund", approval: always}]
steps: {refund: {start: true, tool: refund, args: {order: "{{ run.id }}"}}}
"""


@pytest.fixture
def server(project, visit):
    """One refund waits, and its card is on the page."""
    project.write("first", "Flow", REFUND)
    return visit("", "first")


def refunded(outside):
    return [hit.json["order"] for hit in outside.hits("/refund")]


def test_a_card_that_a_colleague_decides_stays_under_the_pointer(page, server, outside):
    approve = card(page, "first").get_by_role("button", name="Approve", exact=True)
    expect(approve).to_be_visible()
    start(server, "first", id="second")
    expect(page.get_by_label("Select all shown")).to_be_visible()
    approve.hover()
    place = card(page, "second").bounding_box()
    decide(server, "first", "reject", by="Bob", reason="It was paid.")
    expect(card(page, "first")).to_contain_text(re.compile("Bob rejected this on .*Reason: It was paid."))
    assert card(page, "second").bounding_box()["y"] >= place["y"]
    page.mouse.down()
    page.mouse.up()
    expect(card(page, "second").get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    assert server.send("/v1/runs/second").json["status"] == "waiting" and not refunded(outside)


def test_a_lost_race_is_told_until_it_is_dismissed(page, server, outside):
    expect(card(page, "first")).to_be_visible()
    thaw = freeze(page, INBOX)
    decide(server, "first", by="Bob")
    press(page, "Reject")
    press(page, "Reject")
    expect(card(page, "first")).to_contain_text(re.compile("Your decision was not taken.Bob approved this"))
    thaw()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    expect(card(page, "first")).to_contain_text(re.compile("Bob approved this.*refund then succeeded"))
    press(page, "Dismiss")
    expect(page.get_by_role("article")).to_have_count(0)


def test_a_lost_answer_is_found_out_with_the_refusal_of_the_payment(page, server, outside):
    outside.api = lambda request: (402, "No funds.")
    lose_next_answer(page, "/gates/g1")
    press(page, "Approve")
    expect(card(page, "first")).to_contain_text(re.compile("Your decision did arrive.You approved this"))
    expect(card(page, "first")).to_contain_text(
        re.compile("refund then failed: .*No funds.*The run has failed", re.DOTALL)
    )
    assert refunded(outside) == ["first"]


def test_a_decision_that_never_left_can_be_made_again(page, server, outside):
    page.route(re.compile(r"/gates/g1\?"), lambda route: route.abort(), times=1)
    press(page, "Approve")
    expect(card(page, "first")).to_contain_text("Your decision has not arrived.")
    press(page, "Approve")
    assert until(lambda: refunded(outside)) == ["first"]


def test_a_decision_that_arrives_late_is_owned(page, server):
    page.route(re.compile(r"/gates/g1\?"), lambda route: route.fulfill(status=504), times=1)
    press(page, "Approve")
    expect(card(page, "first")).to_contain_text("Your decision has not arrived.")
    decide(server, "first", by="Ann")
    expect(card(page, "first")).to_contain_text("Your decision did arrive.You approved this")


def test_an_outdated_vote_is_not_taken_for_a_lost_one(page, project):
    server = serve(project, pay=PAYMENT)
    server.reaches(start(server, "pay", id="r"), "waiting")
    ann, bob = finance(project, server, "ann", "bob")
    decide(ann, "r")
    decide(bob, "r", args={"amount": 9000})
    page.goto(server.url)
    sign_in(page, ann.token)
    page.route(re.compile(r"/gates/g1\?"), lambda route: route.abort(), times=1)
    press(page, "Approve")
    expect(card(page, "r")).to_contain_text("Your decision has not arrived.")


def test_an_event_is_not_sent_to_a_later_wait(page, project, visit):
    project.write("twice", "Flow", "steps: {a: {start: true, wait: {event: go}}, b: {listen: a, wait: {event: go}}}")
    server = visit("", "twice")
    expect(card(page, "twice")).to_be_visible()
    thaw = freeze(page, INBOX)
    server.send("/v1/runs/twice/signals/go?by=Bob", 1)
    press(page, "Send the event")
    expect(card(page, "twice")).to_contain_text("Your decision was not taken.Bob sent the event")
    thaw()
    assert server.reaches("twice", "waiting")["gates"][0]["step"] == "b"


def test_no_typing_is_dropped_unsaid(page, project, outside, visit):
    shop(project, outside, amount=90)
    project.write("ask", "Flow", ASK)
    server = visit("", "shop", "ask")
    press(page, "Edit")
    page.get_by_label("Amount").fill("12,50")
    press(page, "Edit as JSON")
    expect(page.get_by_text("Give a number")).to_be_visible()
    press(page, "Answer")
    card(page, "ask").get_by_role("textbox").fill("Half a thought")
    press(card(page, "ask"), "Back")
    press(card(page, "ask"), "Approve")
    press(card(page, "ask"), "Back to my edit")
    page.get_by_label("Select all shown").check()
    press(page, "Approve 2 selected")
    expect(page.get_by_text("it will not be used")).to_have_count(2)
    press(page.get_by_role("dialog"), "Back")

    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("heading", name="Workers")).to_be_visible()
    decide(server, "ask", by="Bob")
    page.go_back()
    expect(card(page, "ask")).to_contain_text("Bob approved this")
    expect(card(page, "ask").get_by_role("textbox")).to_have_value("Half a thought")


def test_a_passed_deadline_is_told(page, project, outside, visit):
    project.write("first", "Flow", REFUND.replace("approval: always", "approval: always, approval_timeout: 6s"))
    server = visit("", "first")
    expect(card(page, "first")).to_be_visible()
    thaw = freeze(page, INBOX)
    server.reaches("first", "failed")
    press(page, "Approve")
    expect(card(page, "first")).to_contain_text(
        "Your decision was not taken.The deadline passed before this was decided."
    )
    thaw()
    assert not refunded(outside)


def test_arguments_that_were_not_shown_are_not_approved(page, project, outside):
    server = serve(project, pay=PAYMENT)
    start(server, "pay", id="r")
    ann, bob = (token(project, name, "approver", "--group", "finance") for name in ("ann", "bob"))
    page.goto(server.url)
    sign_in(page, ann)
    expect(card(page, "r")).to_contain_text("Amount90")
    thaw = freeze(page, INBOX)
    server.send(
        "/v1/runs/r/gates/g1", {"decision": "approve", "args": {"amount": 9000}}, {"authorization": f"Bearer {bob}"}
    )
    press(page, "Approve")
    expect(card(page, "r")).to_contain_text("bob has edited the arguments")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_disabled()
    assert not outside.hits("/pay")
    thaw()
    press(page, "Show the new ones")
    expect(card(page, "r")).to_contain_text("Amount9000")
    press(page, "Approve")
    assert until(lambda: outside.hits("/pay"))[0].json == {"amount": 9000}


def test_three_hundred_gates_are_counted_ordered_searched_and_decided_together(page, project, outside):
    outside.api = lambda request: (504, "late") if request.json["order"] == "doubt" else "ok"
    urgent = REFUND.replace("approval: always", "approval: always, approval_timeout: 1h")
    server = serve(project, refund=REFUND, urgent=urgent, lost=REFUND.replace("always", "never"), pay=PAYMENT)
    for number in range(297):
        start(server, "refund", id=f"r{number}", input={"shop": "Zürich" if number in (7, 250, 296) else "Oslo"})
    for flow, run in ("pay", "finance"), ("urgent", "soon"), ("lost", "doubt"):
        start(server, flow, id=run)
    until(lambda: server.send("/v1/inbox?limit=1").json["count"] == 300)
    page.goto(server.url)
    sign_in(page, token(project, "ann", "approver"))
    cards = page.get_by_role("article")
    expect(page.get_by_text("300 requests")).to_be_visible()
    expect(cards).to_have_count(25)
    assert [cards.nth(at).get_attribute("aria-label") for at in range(2)] == ["In doubt in doubt", "Approval in soon"]
    assert cards.first.bounding_box()["height"] < 100
    press(page, "Show more")
    expect(cards).to_have_count(50)
    page.get_by_label("Only mine").check()
    expect(page.get_by_text("299 requests")).to_be_visible()
    page.get_by_label("Kind").select_option("In doubt")
    expect(cards).to_have_count(1)

    page.goto(f"{server.url}/#/")
    expect(cards).to_have_count(25)
    page.get_by_label("Search").fill("zür")
    page.keyboard.press("Enter")
    expect(cards).to_have_count(3)
    page.get_by_label("Select all shown").check()
    card(page, "r7").get_by_role("checkbox").uncheck()
    press(page, "Approve 2 selected")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Orderr250.*Orderr296"))
    press(page, "Approve 2 requests")
    expect(page.get_by_text("You approved this")).to_have_count(2)
    until(lambda: sorted(refunded(outside)) == ["doubt", "r250", "r296"])
    press(card(page, "r7"), "Approve")
    expect(page.get_by_text("Nothing fits these filters")).to_be_visible()
    expect(page.get_by_text("Nothing waits for you")).to_have_count(0)


def test_typing_outlasts_a_link_and_an_edit_is_not_dropped_unsaid(page, project, outside, visit):
    shop(project, outside, amount=90)
    visit("", "shop")
    press(page, "Edit")
    page.get_by_label("Amount").fill("40")
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("heading", name="Workers")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Amount")).to_have_value("40")
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    press(page, "Back")
    press(page, "Approve")
    expect(page.get_by_text("this would not use your edit")).to_be_visible()
    press(page, "Back to my edit")
    press(page, "Approve as edited")
    expect(card(page, "shop")).to_contain_text("You approved this as edited")
    assert until(lambda: outside.hits("/refund"))[0].json == {"amount": 40}
    assert page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
