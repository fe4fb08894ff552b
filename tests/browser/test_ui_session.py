"""Signing in and out, and a server that goes away."""

import signal

from harness import TOKEN
from pages import press, shop, shows_status, sign_in
from playwright.sync_api import expect


def test_a_person_signs_in_edits_a_call_and_sees_the_run_finish(page, project, outside):
    shop(project, outside, order=7, amount=90)
    (project.folder / "stepkeep.toml").write_text('[prices."openai:m"]\ninput = 100\noutput = 200\n')
    server = project.serve()
    server.send("/v1/runs", {"flow": "shop", "id": "r1", "input": {"message": "Refund me"}})
    page.goto(f"{server.url}/#/runs/r1")
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Token").fill("wröng ☃")
    press(page, "Sign in")
    expect(page.get_by_text("That token is not valid here.")).to_be_visible()
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")

    expect(page.locator("g.step.waiting")).to_have_count(1)
    expect(page.locator(".deadline")).to_contain_text("min left")
    press(page, "Edit")
    page.get_by_label("amount").fill("forty")
    press(page, "Approve as edited")
    expect(page.get_by_text("Give a number")).to_be_visible()
    page.get_by_label("amount").fill("40.5")
    press(page, "Approve as edited")

    shows_status(page, "completed")
    expect(page.locator("g.step.completed")).to_have_count(1)
    expect(page.locator(".output")).to_contain_text("Refunded.")
    expect(page.locator(".row.model").first).to_contain_text("10 in, 5 out · $0.0020")
    press(page, "Decisions")
    expect(page.locator(".row .title")).to_have_text("Ann approved refund, with edits")
    assert [hit.json for hit in outside.hits("/refund")] == [{"order": 7, "amount": 40.5}]
    assert page.context.cookies() == []


def test_a_link_signs_in_and_signing_out_forgets_the_token(page, project, outside):
    shop(project, outside)
    server = project.serve()
    page.goto(f"{server.url}/#token={TOKEN}")
    page.get_by_label("Your name").fill("Ann")
    assert page.url == f"{server.url}/#/"
    page.get_by_label("Stay signed in").check()
    press(page, "Sign in")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()

    page.evaluate("sessionStorage.clear()")
    page.reload()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_have_value("")
    assert TOKEN not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_run_page_outlasts_a_restart_and_a_new_token_signs_out(page, project, outside, visit):
    shop(project, outside, order=7)
    server = visit("runs/shop", "shop")
    expect(page.locator(".row")).to_have_count(3)

    def restart(process):
        process.kill()
        process.wait()
        expect(page.locator("#trouble")).to_contain_text("cannot be reached")
        return project.spawn("serve", ".", "--listen", server.url.removeprefix("http://"))

    second = restart(server.process)
    expect(page.locator("#trouble")).to_be_empty()
    press(page, "Approve")
    expect(page.locator(".row .title")).to_have_text(
        ["shop", "model openai:m", "tool refund", "Ann approved refund", "model openai:m"]
    )

    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    project.env["STEPKEEP_TOKEN"] = "another-token-for-tests"
    restart(second)
    expect(page.get_by_text("Your sign-in has ended.")).to_be_visible()


def test_signing_out_ends_every_tab_and_leaves_no_name(page, project, outside):
    shop(project, outside)
    server, other = project.serve(), page.context.new_page()
    for tab in page, other:
        tab.goto(server.url)
        sign_in(tab, TOKEN, "Ann")
        expect(tab.locator("#name")).to_have_text("Ann")
    press(other, "Sign out")
    expect(page.get_by_text("You have signed out in another tab.")).to_be_visible()
    page.goto(f"{server.url}/#token={TOKEN}")
    expect(page.get_by_label("Token")).to_have_value(TOKEN)
    expect(page.get_by_label("Your name")).to_have_value("")
    press(page, "Sign in")
    expect(page.get_by_text("so give your name")).to_be_visible()


def test_a_silent_server_is_said(page, project, outside, visit):
    shop(project, outside)
    server = visit("")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#trouble")).to_contain_text("The server does not answer.", timeout=60_000)
    server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#trouble")).to_be_empty(timeout=60_000)
