"""The main path in Debian's Firefox. Playwright drives only its own build, so this uses Mozilla's Marionette."""

import json
import shutil
import subprocess
from contextlib import suppress

import pytest
from harness import TOKEN, until
from marionette_driver.errors import ElementClickInterceptedException
from marionette_driver.marionette import Marionette
from pages import shop

# With port 0 it picks one, and writes that into its profile.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


@pytest.fixture
def firefox(project):
    program, profile = shutil.which("firefox-esr"), project.folder / ".firefox"
    assert program, "this test needs `firefox-esr` on PATH"
    profile.mkdir()
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    project.processes.append(subprocess.Popen(command, env={"HOME": str(profile)}, **quiet))
    port = profile / "MarionetteActivePort"
    browser = Marionette("127.0.0.1", int(until(lambda: port.exists() and port.read_text())))
    browser.start_session()
    browser.timeout.implicit = 60
    yield browser
    browser.delete_session()


def test_a_person_chats_edits_a_call_and_reads_the_run(firefox, project, outside):
    def find(path):
        return firefox.find_element("xpath", path)

    def press(name):
        def click():
            # A card that has just moved takes no clicks for a moment.
            with suppress(ElementClickInterceptedException):
                find(f"//*[self::button or self::a][. = '{name}']").click()
                return True

        until(click)

    def fill(label, text):
        control = find(f"//label[span = '{label}']/input | //textarea[@aria-label = '{label}']")
        control.clear()
        control.send_keys(text)

    shop(project, outside, answer="It is **paid**.", order=2**53 + 1, amount=90, note="👩\u200d👧 a\u200bb")
    firefox.navigate(f"{project.serve().url}/#/chat")
    fill("Token", TOKEN)
    fill("Your name", "Ann")
    press("Sign in")
    fill("Message", "Refund me")
    press("Send")
    assert find("//article//mark").text == r"\u200b"
    until(lambda: not firefox.execute_script("return document.querySelector('.settling') !== null"))
    press("Edit")
    fill("Amount", "40")
    press("Approve as edited")
    assert find("//div[@role = 'log']//strong").text == "paid"
    press("Runs")
    find("//a[span = 'completed']").click()
    assert "shop" in find("//*[@class = 'step completed']").text
    press("Usage")
    assert find("//*[@class = 'card totals']//div[dt = 'Tokens']/dd").text == "30"
    sent = outside.hits("/refund")[0].json
    assert (sent["order"], sent["amount"]) == (2**53 + 1, 40)
