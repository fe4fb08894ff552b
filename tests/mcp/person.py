"""`stepkeep login`, with a stand-in for the person at the browser."""

import re
import urllib.request
from urllib.parse import urlsplit

from harness import until


class OnlyLoopback(urllib.request.BaseHandler):
    def default_open(self, request):
        assert urlsplit(request.full_url).hostname in ("localhost", "127.0.0.1"), request.full_url


def sign_in(project, *args):
    """Returns the command's process, which has ended. With no terminal and no BROWSER, it opens nothing itself."""
    login = project.spawn("login", *args)

    def page():
        return re.search(r"^  (http\S+)\n", login.said(), re.MULTILINE)

    until(lambda: page() or login.poll() is not None)
    if found := page():
        urllib.request.build_opener(urllib.request.ProxyHandler({}), OnlyLoopback).open(found[1], timeout=60).close()
    login.wait(60)
    return login
