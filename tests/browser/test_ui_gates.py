"""The inbox, with every kind of gate."""

import threading

from harness import until
from pages import press, shop
from playwright.sync_api import expect

ROLLOUT = """
    steps:
      plan:
        start: true
        ask: How far?
        schema:
          type: object
          required: [region, percent, notify]
          properties:
            region: {enum: [eu, us]}
            percent: {type: integer, maximum: 100}
            notify: {type: boolean}
            hosts: {type: array}
            note: {type: string}
"""


def card(page, run):
    return page.get_by_role("article", name=f" in {run}")


def test_arguments_stay_exact_when_shown_and_edited(page, project, outside, visit):
    arguments = {"order": 2**53 + 1, "amount": 1.0, "note": "a\u202eb\u200b\U000e0041", "more": {"id": 2**64 - 1}}
    shop(project, outside, **arguments)
    visit("", "shop")
    expect(page.locator("pre")).to_contain_text('"order": 9007199254740993')
    expect(page.locator("pre mark")).to_have_text([r"\u202e", r"\u200b\udb40\udc41"])

    press(page, "Edit")
    expect(page.get_by_label("note")).to_have_value(r'"a\u202eb\u200b\udb40\udc41"')
    page.get_by_label("order").fill(str(2**53 + 3))
    press(page, "Edit as JSON")
    press(page, "Edit as a form")
    press(page, "Approve as edited")
    sent = until(lambda: outside.hits("/refund"))[0].json
    assert sent == arguments | {"order": 2**53 + 3}
    assert isinstance(sent["amount"], float)


def test_a_schema_makes_a_form_that_a_refresh_leaves_alone(page, project, visit):
    project.write("rollout", "Flow", ROLLOUT)
    server = visit("", "rollout")
    form = card(page, "rollout")
    form.get_by_label("region").select_option("us")
    form.get_by_label("notify").select_option("No")
    form.get_by_label("hosts").fill('["a"]')
    form.get_by_label("percent").fill("200")
    server.send("/v1/runs", {"flow": "rollout", "id": "later"})
    expect(card(page, "later")).to_be_visible()
    expect(form.get_by_label("percent")).to_be_focused()

    press(form, "Answer")
    expect(form.get_by_role("alert")).to_contain_text("100")
    form.get_by_label("percent").fill("20")
    press(form, "Answer")
    output = server.reaches("rollout", "completed")["output"]
    assert output == {"region": "us", "percent": 20, "notify": False, "hosts": ["a"]}

    card(page, "later").get_by_label("note").fill("half a thought")
    server.send("/v1/runs/later/cancel", {})
    expect(card(page, "later")).to_contain_text("decided elsewhere")
    expect(card(page, "later").get_by_label("note")).to_have_value("half a thought")
    press(page, "Dismiss")
    expect(page.get_by_role("article")).to_have_count(0)


def test_a_call_in_doubt_is_settled_in_plain_words(page, project, outside, visit):
    release = threading.Event()
    outside.api = lambda request: release.wait(60)
    spec = """
        tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay", timeout: 1s}]
        steps: {pay: {start: true, tool: pay, args: {cents: 5}}}
    """
    for name in ["made", "lost", "again"]:
        project.write(name, "Flow", spec)
    server = visit("", "made", "lost", "again")
    expect(page.get_by_text("nobody knows whether it took effect")).to_have_count(3)
    release.set()

    press(card(page, "made"), "It happened")
    page.get_by_label("Its result").fill('{"receipt": 1}')
    press(page, "Record that it happened")
    assert server.reaches("made", "completed")["output"] == {"receipt": 1}
    press(card(page, "lost"), "It did not happen")
    press(page, "Record that it did not")
    server.reaches("lost", "failed")
    press(card(page, "again"), "Send it again")
    server.reaches("again", "completed")
    assert len(outside.hits("/pay")) == 4


def test_events_budgets_results_and_plain_questions(page, project, visit):
    flows = {
        "event": "steps: {a: {start: true, wait: {event: built}}}",
        "budget": "limits: {visits: 1}\nsteps: {a: {start: true, value: 1}, b: {listen: a, value: 2}}",
        "tool": "tools: [{type: function, name: weather}]\nsteps: {a: {start: true, tool: weather}}",
        "question": "steps: {a: {start: true, ask: 'Ship it?'}}",
    }
    for name, spec in flows.items():
        project.write(name, "Flow", spec)
    server = visit("", *flows)
    page.get_by_label("Value").fill("[1]")
    press(page, "Send the event")
    press(page, "Grant as much again")
    card(page, "tool").get_by_role("textbox").fill('"rain"')
    press(page, "Give the result")
    press(page, "Reject")
    page.get_by_label("Reason").fill("Friday")
    press(page, "Reject")
    outputs = [server.reaches(name, "completed")["output"] for name in flows]
    assert outputs == [[1], 2, "rain", {"approved": False, "reason": "Friday"}]
    assert '"by":"Ann"' in server.send("/v1/runs/event/events").text


def test_the_keyboard_is_enough(page, project, outside, visit):
    def tab_to(target):
        for _ in range(30):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    shop(project, outside, amount=90)
    server = visit("runs", "shop")
    server.reaches("shop", "waiting")
    for target in [page.locator(".runs a"), page.get_by_role("button", name="Edit")]:
        tab_to(target)
        page.keyboard.press("Enter")
    expect(page.get_by_label("amount")).to_be_focused()
    page.keyboard.press("Control+A")
    page.keyboard.type("4\n")
    assert until(lambda: outside.hits("/refund"))[0].json == {"amount": 4}

    tab_to(page.locator(".row.tool summary"))
    page.keyboard.press("Enter")
    expect(page.locator(".row.tool")).to_contain_text("Changed to")


def test_what_a_verify_found_and_an_undo_that_fails(page, project, outside, visit):
    flow = """
    tools:
      - {type: http, name: find, endpoint: "${API}/find"}
      - {type: http, name: release, method: POST, endpoint: "${API}/release"}
      - {type: http, name: reserve, method: POST, endpoint: "${API}/reserve",
         verify: {tool: find, if: output.held}, undo: {tool: release}}
    steps: {hold: {start: true, tool: reserve, args: {amount: 25}, route: {fail: Out of stock.}}}
    """
    answers = {"/reserve": (504, {}), "/find": {"held": False, "pending": 1}, "/release": (409, "It is locked.")}
    outside.api = lambda request: answers[request.path]
    project.write("order", "Flow", flow)
    visit("runs/order", "order")
    expect(card(page, "order")).to_contain_text('"pending": 1')
    press(page, "It happened")
    press(page, "Record that it happened")
    expect(page.get_by_role("article", name="Undo in order")).to_contain_text("It is locked.")
    answers["/release"] = "ok"
    press(page, "Undo it")
    expect(page.get_by_text("Undone: reserve in hold")).to_be_visible()
    assert len(outside.hits("/release")) == 2
