"""The inbox, with every kind of gate."""

import json
import re
import threading

import pytest
from harness import calls, until
from pages import card, press, shop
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


def test_arguments_stay_exact_when_shown_and_edited(page, project, outside, visit):
    arguments = {"order": 2**53 + 1, "amount": 1.0, "note": "a\u202eb\u200b\U000e0041", "more": {"id": 2**64 - 1}}
    shop(project, outside, **arguments)
    visit("", "shop")
    expect(page.locator(".fields").first).to_contain_text("Order9007199254740993")
    expect(page.locator(".fields mark")).to_have_text([r"\u202e", r"\u200b\udb40\udc41"])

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
    press(form, "Add to hosts")
    page.keyboard.type("a")
    form.get_by_label("percent").fill("200")
    server.send("/v1/runs", {"flow": "rollout", "id": "later"})
    expect(card(page, "later")).to_be_visible()
    expect(form.get_by_label("percent")).to_be_focused()

    press(form, "Answer")
    expect(form.locator("label", has_text="Percent").locator(".fault")).to_contain_text("100")
    form.get_by_label("percent").fill("20")
    press(form, "Answer")
    output = server.reaches("rollout", "completed")["output"]
    assert output == {"region": "us", "percent": 20, "notify": False, "hosts": ["a"]}

    card(page, "later").get_by_label("note").fill("half a thought")
    server.send("/v1/runs/later/cancel", {})
    expect(card(page, "later")).to_contain_text("The run no longer waits for this.The run was cancelled.")
    expect(card(page, "later").get_by_label("note")).to_have_value("half a thought")
    press(card(page, "later"), "Dismiss")
    expect(page.get_by_role("article")).to_have_count(1)


def test_a_call_in_doubt_is_settled_in_plain_words(page, project, outside, visit):
    release = threading.Event()
    outside.api = lambda request: release.wait(60)
    spec = """
        tools:
          - {type: http, name: pay, method: POST, endpoint: "${API}/pay", timeout: 1s,
             idempotency_key: "{{ run.id }}-{{ args.cents }}"}
        steps: {pay: {start: true, tool: pay, args: {cents: 5}}}
    """
    for name in ["made", "lost", "again"]:
        project.write(name, "Flow", spec)
    server = visit("", "made", "lost", "again")
    expect(page.get_by_text("nobody knows whether it took effect")).to_have_count(3)
    release.set()

    press(card(page, "made"), "It happened")
    page.get_by_label("What you found").fill('{"receipt": 1}')
    press(page, "Record that it happened")
    assert server.reaches("made", "completed")["output"] == {"receipt": 1}
    press(card(page, "lost"), "It did not happen")
    press(page, "Record that it did not")
    server.reaches("lost", "failed")
    assert "again-5" in [hit.headers["idempotency-key"] for hit in outside.hits("/pay")]
    expect(card(page, "again").locator(".figures")).to_have_text(re.compile(r"Sent.*\d:\d\d.*keyagain-5"))
    press(card(page, "again"), "Send it again")
    expect(page.get_by_text("may do it a second time")).to_be_visible()
    assert len(outside.hits("/pay")) == 3
    press(page, "Yes, send it again")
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
    card(page, "tool").get_by_role("textbox").fill("rain")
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
    expect(card(page, "order")).to_contain_text("Pending1")
    press(page, "It happened")
    press(page, "Record that it happened")
    expect(page.get_by_role("article", name="Undo in order")).to_contain_text("It is locked.")
    answers["/release"] = "ok"
    press(page, "Undo it")
    expect(page.get_by_text("Undone: reserve in hold")).to_be_visible()
    assert len(outside.hits("/release")) == 2


def test_an_approval_says_who_asked_why_and_what_the_tool_does(page, project, outside, visit):
    shop(project, outside)
    turn = calls(
        refund={
            "order": 7,
            "note": "Cafe\u0301\r\nThanks 👩\u200d👩\u200d👧 1\ufe0f\u20e3",
            "lineItems": [{"sku": "A"}],
        }
    )
    turn["choices"][0]["message"]["content"] = "The parcel was **lost**."
    outside.model = lambda messages: turn
    visit("", "shop")
    gate = card(page, "shop")
    for words in (
        "Opened ",
        "Pays money back to a customer.",
        "The requestHello",
        "The agent's reasonThe parcel was lost.",
    ):
        expect(gate).to_contain_text(words)
    expect(gate.locator("dt")).to_have_text(["Order", "Note", "Line items", "Sku"])
    expect(gate.locator("mark")).to_have_count(0)
    press(gate, "Show as JSON")
    expect(gate.locator("pre")).to_contain_text('"order": 7')


def test_a_prompt_keeps_every_character_of_its_diff(page, project, visit):
    diff = "--- a/x.md\n+++ b/x.md\n@@ -1,3 +1,3 @@\n ```\n-run `make` *now*\n+run `just` __init__\n ```\n"
    prompts = {"diff": f"Apply **this**?\n{diff}", "long": "\n".join(f"line {number}" for number in range(100))}
    project.write("review", "Flow", "steps: {a: {start: true, approve: '{{ input.text }}'}}")
    server = visit("")
    for run, text in prompts.items():
        server.send("/v1/runs", {"flow": "review", "id": run, "input": {"text": text}})
    prompt = card(page, "diff").locator(".prompt")
    assert prompt.locator(".diff").text_content() == diff
    for selector, text in ("strong", "this"), ("del", "-run `make` *now*"), ("ins", "+run `just` __init__"):
        expect(prompt.locator(selector)).to_have_text(text)
    press(prompt, "Show the source")
    assert prompt.locator("pre").text_content() == prompts["diff"]

    long = card(page, "long").locator(".prompt")
    folded = long.bounding_box()["height"]
    press(long, "Show all 100 lines")
    assert long.bounding_box()["height"] > 4 * folded


def test_an_edit_of_a_file_is_shown_as_a_diff(page, project, outside, visit):
    (project.folder / "a.txt").write_text("one\ntwo\n")
    outside.model = lambda messages: calls(edit_file={"path": "a.txt", "old": "one\ntwo\n", "new": "one\n2\n"})
    project.write("coder", "Agent", "role: You edit.\ntools: [{type: files, root: .}]")
    visit("", "coder")
    expect(page.locator(".diff :is(del, ins)")).to_have_text(["-two", "+2"])


def test_only_what_the_flow_can_take_is_offered(page, project, visit):
    flows = {
        "routed": "{start: true, ask: Go, route: [{if: output.approved, halt: went}]}",
        "later": "{start: true, ask: Go}, b: {listen: a, value: '{{ last.approved }}'}",
        "named": "{start: true, ask: Go}, b: {listen: a, value: '{{ steps.a.approved }}'}",
        "boolean": "{start: true, ask: Go, schema: {type: boolean}}",
        "open": "{start: true, ask: Go}",
    }
    for name, step in flows.items():
        project.write(name, "Flow", f"steps: {{a: {step}}}")
    server = visit("", *flows)
    offered = {"boolean": ["Yes", "No"], "open": ["Approve", "Answer", "Reject"]}
    for name in flows:
        expect(card(page, name).locator(".controls button")).to_have_text(offered.get(name, ["Approve", "Reject"]))
    press(page, "No")
    assert server.reaches("boolean", "completed")["output"] is False


def test_fields_of_which_one_is_needed_are_all_shown(page, project, visit):
    fields = "properties: {email: {type: string}, phone: {type: string}}"
    schema = f"{{{fields}, anyOf: [{{required: [email]}}, {{required: [phone]}}]}}"
    project.write("reach", "Flow", f"steps: {{a: {{start: true, ask: How, schema: {schema}}}}}")
    server = visit("", "reach")
    page.get_by_label("Phone").fill("123")
    press(page, "Answer")
    assert server.reaches("reach", "completed")["output"] == {"phone": "123"}


def test_a_deep_schema_has_real_fields_with_each_error_at_its_own(page, project, visit):
    schema = {
        "$defs": {
            "Line": {
                "type": "object",
                "required": ["sku", "count"],
                "properties": {"sku": {"type": "string", "pattern": "^A"}, "count": {"type": "integer"}},
            },
            "Contact": {
                "type": "object",
                "properties": {"city": {"type": "string", "minLength": 3}, "deputy": {"$ref": "#/$defs/Contact"}},
            },
        },
        "type": "object",
        "required": ["lines", "contact", "remark", "limit"],
        "properties": {
            "lines": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/Line"}},
            "contact": {"anyOf": [{"$ref": "#/$defs/Contact"}, {"type": "null"}]},
            "remark": {"type": ["string", "null"]},
            "limit": {"oneOf": [{"type": "number"}, {"type": "boolean"}]},
        },
    }
    project.write("order", "Flow", f"steps: {{a: {{start: true, ask: What, schema: {json.dumps(schema)}}}}}")
    server = visit("", "order")
    for _ in range(3):
        press(page, "Add to lines")
    press(page, "Remove Lines 1")
    first, second = (page.get_by_role("group", name=f"Lines {number}") for number in (2, 3))
    for line, sku, count in (first, "A1", "1"), (second, "B2", ""):
        line.get_by_label("Sku").fill(sku)
        line.get_by_label("Count").fill(count)
    page.get_by_label("Fill in contact").check()
    page.get_by_label("City").fill("X")
    page.get_by_label("Kind of limit").select_option("Boolean")
    page.get_by_role("combobox", name="Limit", exact=True).select_option("No")
    expect(page.locator("textarea.json")).to_have_count(0)

    press(page, "Answer")
    expect(second.locator(".fault:visible")).to_have_text(["This is needed."])
    expect(second.get_by_label("Count")).to_be_focused()
    second.get_by_label("Count").fill("2")
    press(page, "Answer")
    expect(second.locator("label", has_text="Sku")).to_contain_text("does not match")
    expect(page.locator("label", has_text="City")).to_contain_text("shorter than 3")
    expect(page.locator(".fault:visible")).to_have_count(2)
    second.get_by_label("Sku").fill("A2")
    page.get_by_label("Fill in contact").uncheck()
    press(page, "Answer")
    lines = [{"sku": "A1", "count": 1}, {"sku": "A2", "count": 2}]
    assert server.reaches("order", "completed")["output"] == {
        "lines": lines,
        "contact": None,
        "remark": None,
        "limit": False,
    }


@pytest.mark.parametrize("words", ["[Bank] It is in the list.", ""])
def test_an_agent_is_told_that_its_call_happened(page, project, outside, visit, words):
    shop(project, outside, order=7)
    outside.api = lambda request: (504, "late")
    server = visit("", "shop")
    press(page, "Approve")
    expect(page.get_by_text("gave no answer, so someone must look into it")).to_be_visible()
    press(page, "It happened")
    page.get_by_label("What you found").fill(words)
    press(page, "Record that it happened")
    server.reaches("shop", "completed")
    told = outside.hits("/v1/chat")[-1].json["messages"][-1]["content"]
    assert "it did happen" in told and words in told and "null" not in told
