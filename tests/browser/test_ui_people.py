"""Named people in the UI: a real OpenID provider, roles, votes and links."""

import socket
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, until
from pages import press, sign_in
from people import KEY, PAYMENT, configure, customer, finance, token
from playwright.sync_api import expect
from served import decide, serve, start

OIDC = """
[oidc]
issuer = "http://127.0.0.1:{}"
client_id = "stepkeep"
client_secret_env = "CLIENT_SECRET"
scopes = ["groups"]
roles = {{approver = ["finance"], viewer = ["audit"]}}
"""


@pytest.fixture
def server(project):
    """It has an issuer, and a payment that waits for two of finance."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.env["CLIENT_SECRET"] = "a secret: 100%"
    configure(project, OIDC.format(port))
    server = serve(project, pay=PAYMENT)
    start(server, "pay", id="r")
    script = Path(__file__).with_name("provider.mjs")
    command = [ROOT / "target/node/bin/node", script, ROOT / "target/oidc", str(port), f"{server.url}/"]
    provider = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    project.processes.append(provider)
    assert any(line.startswith("http") for line in provider.stdout)
    return server


def sign_in_at_provider(page, name):
    page.context.clear_cookies()
    press(page, "Sign in with your organisation")
    page.get_by_placeholder("Enter any login").fill(name)
    page.get_by_placeholder("and password").fill("any")
    press(page, "Sign-in")
    press(page, "Continue")


def test_two_people_sign_in_through_the_provider_and_approve_one_payment(page, server, outside):
    page.goto(f"{server.url}/#/runs/r")
    sign_in_at_provider(page, "ann")
    expect(page.locator(".gate")).to_contain_text("Needs 2 named people from finance")
    assert page.url == f"{server.url}/#/runs/r"
    press(page, "Approve")
    expect(page.locator(".gate")).to_contain_text("You approved this")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    session = {"authorization": f"Bearer {page.evaluate('sessionStorage.token')}"}
    press(page, "Sign out")
    until(lambda: server.send("/v1/me", headers=session).status == 401)
    assert not outside.hits("/pay")

    sign_in_at_provider(page, "bob")
    press(page, "Approve")
    decided = server.reaches("r", "completed")["decisions"]
    assert [(each["by"], each["verified"]) for each in decided] == [("ann", True), ("bob", True)]
    assert len(outside.hits("/pay")) == 1
    press(page, "Decisions")
    expect(page.locator(".row .title")).to_have_text(["ann approved pay", "bob approved pay"])


def test_a_stranger_is_told_so_and_a_viewer_has_no_buttons(page, server):
    page.goto(f"{server.url}/#/runs/r")
    sign_in_at_provider(page, "stranger")
    expect(page.get_by_text("have no role here")).to_be_visible()
    sign_in_at_provider(page, "vic")
    expect(page.locator(".gate")).to_be_visible()
    for name in "Approve", "Reject", "Fork", "Cancel run":
        expect(page.get_by_role("button", name=name)).to_have_count(0)
    expect(page.get_by_role("link", name="Start")).to_have_count(0)


def test_an_answer_to_another_sign_in_is_refused(page, server):
    page.goto(server.url)
    press(page, "Sign in with your organisation")
    expect(page.get_by_placeholder("Enter any login")).to_be_visible()
    page.goto(f"{server.url}/?code=planted&state=planted")
    expect(page.get_by_text("not begun in this tab")).to_be_visible()


def test_a_named_token_has_its_own_name_and_an_edit_is_shown_before_it_is_approved(page, project, outside):
    server = serve(project, pay=PAYMENT)
    start(server, "pay", id="r")
    page.goto(server.url)
    sign_in(page, customer(server, "cy", "pay").token)
    expect(page.get_by_text("These pages are for the staff")).to_be_visible()
    sign_in(page, token(project, "ann", "approver", "--group", "finance"), "Not Ann")
    expect(page.locator("#name")).to_have_text("ann")
    expect(page.locator(".gate")).to_contain_text("90")
    decide(*finance(project, server, "bob"), "r", args={"amount": 9000})
    press(page, "Show the new ones")
    expect(page.locator(".gate")).to_contain_text("9000")
    press(page, "Approve")
    assert [each["by"] for each in server.reaches("r", "completed")["decisions"]] == ["bob", "ann"]


def test_a_link_opens_its_card_and_signs_nobody_in(page, project, outside):
    project.env |= {"STEPKEEP_SECRET_KEY": KEY, "STEPKEEP_PUBLIC_URL": "https://runs.example"}
    flow = """
    tools: [{type: http, name: mail, method: POST, endpoint: '${API}/mail'}]
    on_gate: {tool: mail, link_for: ann, args: {link: '{{ link }}'}}
    steps: {ok: {start: true, approve: Ship it}}
    """
    server = serve(project, ship=flow)
    start(server, "ship", id="r")
    link = until(lambda: outside.hits("/mail"))[0].json["link"].replace("https://runs.example", server.url)
    page.goto(link[:-2])
    expect(page.get_by_text("This link has expired")).to_be_visible()
    page.goto(link)
    expect(page.get_by_text("This link is for ann")).to_be_visible()
    page.reload()
    expect(page.locator(".gate")).to_contain_text("Ship it")
    assert "stl_" not in page.url + page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert server.send("/v1/runs/r").json["status"] == "waiting"
    press(page, "Approve")
    assert server.reaches("r", "completed")["output"] == {"by": ["ann"]}
    expect(page.locator(".gate")).to_contain_text("The run has completed.")
    page.goto(f"{server.url}/#/runs")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
