"""The UI under a path of a reverse proxy."""

import http.client
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import TOKEN, Service
from pages import press, shop, shows_status
from playwright.sync_api import expect

PREFIX = "/team/agents"


class Forward(BaseHTTPRequestHandler):
    """Takes the prefix off, as the manual asks, and notes each request that lacks it."""

    def do_POST(self):
        if not self.path.startswith(f"{PREFIX}/"):
            self.server.strays.append(self.path)
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {**self.headers, "x-forwarded-prefix": PREFIX}
        with closing(http.client.HTTPConnection(self.server.behind, timeout=60)) as connection:
            connection.request(self.command, self.path.removeprefix(PREFIX), body, headers)
            answer = connection.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while chunk := answer.read1():
                self.wfile.write(chunk)

    do_GET = do_POST


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        proxy.url, proxy.strays = f"http://127.0.0.1:{proxy.server_port}{PREFIX}", []
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_a_person_follows_a_chats_link_signs_in_and_approves_under_a_path(proxy, page, project, outside):
    shop(project, outside, order=7)
    server = project.serve()
    proxy.behind = server.url.removeprefix("http://")
    chat = {"model": "shop", "messages": [{"role": "user", "content": "Refund me"}]}
    answer = Service(server.process, proxy.url).send("/v1/chat/completions", chat)
    link = answer.json["choices"][0]["message"]["content"].split()[-1]
    assert link.startswith(f"{proxy.url}/#/runs/")

    page.goto(link)
    page.get_by_label("Your name").fill("Ann")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    expect(page.locator("g.step.waiting")).to_have_count(1)
    press(page, "Approve")
    shows_status(page, "completed")
    expect(page.locator(".output")).to_contain_text("Refunded.")
    assert [hit.json for hit in outside.hits("/refund")] == [{"order": 7}]

    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert (page.url, proxy.strays) == (f"{proxy.url}/#/", [])
