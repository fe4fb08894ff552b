"""Every page under axe-core, on a desktop and a phone, light and dark.

SCREENSHOTS names a folder to keep pictures in.
"""

import os
import re

import pytest
from harness import ROOT, TOKEN, calls, says, until
from media import encoded, pdf, png
from pages import press, shop, sign_in
from playwright.sync_api import expect
from served import decide, start

REVIEW = """
steps:
  review:
    start: true
    approve: |
      Apply this change to the **release notes**?

      --- a/NOTES.md
      +++ b/NOTES.md
      @@ -1,2 +1,2 @@
       # Notes
      -Run `make`.
      +Run `just`.
"""
ORDER = """
steps:
  order:
    start: true
    ask: What shall we order?
    schema:
      type: object
      required: [supplier, lines]
      properties:
        supplier: {type: string, description: As in the address book}
        lines:
          type: array
          items: {type: object, required: [sku], properties: {sku: {type: string}, count: {type: integer}}}
"""
PAY = """
tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay/{{ run.id }}", description: Pays an invoice.}]
steps:
  check: {start: true, value: "{{ input.invoice }}"}
  pay: {listen: check, tool: pay, args: {invoice: "{{ last }}", amount: 1250.5, payee: {name: A mill, account: "0042"}}}
"""
ANSWER = "I have refunded **90** for order 7:\n\n- the mug, which was broken\n- its postage"


@pytest.fixture
def server(project, outside):
    shop(project, outside)
    asking = calls(refund={"order": 7, "amount": 90, "note": "Broken in the post"})
    asking["choices"][0]["message"]["content"] = "The photo shows a crack, so a full refund is due."
    outside.model = lambda messages: says(ANSWER) if messages[-1]["role"] == "tool" else asking
    outside.api = lambda request: {"/pay/lost": (504, {}), "/pay/refused": (402, "No funds.")}.get(request.path, "ok")
    (project.folder / "stepkeep.toml").write_text('[prices."openai:m"]\ninput = 100\noutput = 200\n')
    for name, spec in ("review", REVIEW), ("order", ORDER), ("pay", PAY):
        project.write(name, "Flow", spec)
    server = project.serve()
    for run in "lost", "refused":
        start(server, "pay", id=run, input={"invoice": "INV-2031"}, labels={"team": "payables"})
    files = [{"name": "mug.png", "base64": encoded(png(400))}, {"name": "receipt.pdf", "base64": encoded(pdf("90"))}]
    start(
        server, "shop", id="paid", user="Ann", topic="shop", input={"message": "My mug came broken."}, attachments=files
    )
    server.reaches("paid", "waiting")
    decide(server, "paid", by="Bob")
    server.reaches("paid", "completed")
    start(
        server,
        "shop",
        id="open",
        user="cy",
        input={"message": "Order 7 came broken. Please refund it."},
        attachments=files,
    )
    for flow in "review", "order":
        start(server, flow, id=flow)
    server.reaches("refused", "failed")
    server.send("/v1/runs/refused/fork", {"id": "fork"})
    server.reaches("fork", "completed")
    until(lambda: server.send("/v1/inbox").json["count"] == 4)
    return server


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1200, 360])
def test_no_page_has_a_serious_fault_or_scrolls_sideways(page, server, width, scheme):
    axe, faults = (ROOT / "target/axe/node_modules/axe-core/axe.min.js").read_text(), []

    def check(name, shown):
        expect(page.locator("main")).to_contain_text(shown)
        expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
        page.evaluate(axe)
        found = page.evaluate("axe.run({preload: false}).then((result) => result.violations)")
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        faults.extend((name, each["id"], each["nodes"][0]["html"]) for each in serious)
        assert page.evaluate("document.documentElement.scrollWidth") == width, name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=name != "several")

    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    page.goto(server.url)
    check("sign-in", "Token")
    sign_in(page, TOKEN, "Ann")
    press(page, "Add to lines")
    press(page, "Answer")
    check("inbox", "This is needed.")
    page.get_by_label("Select all shown").check()
    press(page, "Approve 2 selected")
    check("several", "Approve 2 requests?")
    press(page, "Approve 2 requests")
    check("decided", re.compile("refund then succeeded.*The run has completed"))
    for _ in range(6):
        start(server, "shop", input={"message": "Please refund order 7."})
    until(lambda: server.send("/v1/inbox").json["count"] == 8)
    for name, address, shown in [
        ("many", "?search=refund", "6 requests"),
        ("runs", "runs", "payables"),
        ("run", "runs/paid", "Bob approved refund"),
        ("failed", "runs/refused", "Show where it failed"),
        ("compare", "compare/fork", "No funds."),
        ("usage", "usage", "Tokens"),
        ("flows", "start", "review"),
        ("start", "start/shop", "Message"),
        ("chat", "chat", "its postage"),
        ("workers", "workers", "idle"),
    ]:
        page.goto(f"{server.url}/#/{address}")
        check(name, shown)
    assert not faults
