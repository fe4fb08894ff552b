"""Files in the chat and at a gate, and messages to a turn that is under way."""

import threading

from harness import says
from media import encoded, pdf, png
from pages import press, say, shop
from playwright.sync_api import expect
from served import runs, streams

SCAN, INVOICE = png(90), pdf("Invoice 17")


def choose(page, files):
    chosen = [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in files.items()]
    with page.expect_file_chooser() as chooser:
        press(page, "Attach")
    chooser.value.set_files(chosen)


def test_files_go_with_a_message_and_the_approver_sees_them(page, project, outside, visit):
    shop(project, outside, order=7)
    server = visit("chat")
    choose(page, {"<b>scan.png": SCAN, "invoice.pdf": INVOICE, "wrong.png": png(seed=1)})
    press(page.get_by_role("listitem").filter(has_text="wrong.png"), "Remove")
    say(page, "Refund this")
    expect(page.locator(".bubble .attachments img")).to_have_js_property("naturalWidth", 90)
    expect(page.get_by_role("article")).to_be_visible()
    sent = outside.requests[0].text
    assert [encoded(file) in sent for file in (SCAN, INVOICE, png(seed=1))] == [True, True, False]

    page.goto(f"{server.url}/#/")
    card = page.get_by_role("article")
    expect(card.locator(".attachments a")).to_have_text(["<b>scan.png · 24 KB", "invoice.pdf · 1 page · 1 KB"])
    expect(card.locator(".attachments img")).to_have_js_property("naturalWidth", 90)
    with page.expect_download() as download:
        card.get_by_role("link", name="invoice.pdf").click()
    assert download.value.path().read_bytes() == INVOICE


def test_a_bad_file_is_named_and_the_message_is_kept(page, project, outside, visit):
    shop(project, outside)
    server = visit("chat")
    choose(page, {"cut.png": SCAN[:99]})
    say(page, "Read this")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("cut.png")
    expect(page.get_by_label("Message")).to_have_value("Read this")
    assert runs(server) == []


def test_a_message_joins_the_turn_and_an_interruption_cuts_it_short(page, project, outside, visit):
    never = threading.Event()
    outside.model = lambda messages: streams("Once upon ", never) if len(messages) == 2 else says("Il était une fois")
    project.write("teller", "Agent", "role: You tell.")
    server = visit("chat")
    say(page, "Tell")
    expect(page.locator(".provisional")).to_contain_text("Once upon")
    say(page, "Briefly")
    expect(page.get_by_label("Message")).to_have_value("")
    page.get_by_label("Message").fill("In French")
    press(page, "Interrupt")
    for _ in range(2):
        told = ["Tell", "Once upon", "Briefly", "In French", "Il était une fois"]
        expect(page.locator(".bubble .prose")).to_have_text(told)
        expect(page.get_by_text("Cut short")).to_be_visible()
        page.reload()
    assert len(runs(server)) == 1
