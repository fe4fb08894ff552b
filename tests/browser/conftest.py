"""Chromium from PATH. Any script error, console error or breach of the content security policy fails a test."""

import shutil

import pytest
from harness import TOKEN
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_MS = 60_000

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "the browser tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, project):
    """It asks for `project` so that it closes before the server does."""
    context = browser.new_context()
    context.set_default_timeout(TIMEOUT_MS)
    page, faults = context.new_page(), []

    def note(message):
        # Chromium logs each refusal of the API, which the page shows to the person.
        is_api = message.text.startswith("Failed to load resource") and "/v1/" in message.location["url"]
        if message.type == "error" and not is_api:
            faults.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: faults.append(error.stack))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def visit(page, project):
    """Serves the project, starts a run of each flow under the flow's name, and opens a page as Ann."""

    def visit(address, *flows):
        server = project.serve()
        for flow in flows:
            started = server.send("/v1/runs", {"flow": flow, "id": flow, "input": {"message": "Hello"}})
            assert started.status == 201, started.text
        page.add_init_script(f"sessionStorage.token = '{TOKEN}'; localStorage.name = 'Ann'")
        page.goto(f"{server.url}/#/{address}")
        return server

    return visit
