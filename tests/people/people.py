"""People with tokens, and flows that need them."""

from harness import Service

KEY = "5a" * 32
PAY = "{type: http, name: pay, method: POST, endpoint: '${API}/pay', parameters: {type: object}}"
PAYMENT = f"""
tools: [{PAY}]
steps: {{pay: {{start: true, tool: pay, args: {{amount: 90}}, approvers: {{group: finance, count: 2}}}}}}
"""


class Caller(Service):
    """The server, as the holder of a token reaches it."""

    def __init__(self, server, token):
        super().__init__(server.process, server.url)
        self.token, self.headers = token, {"authorization": f"Bearer {token}"}

    def send(self, path, body=None, headers=None, method=None):
        return super().send(path, body, self.headers | (headers or {}), method)


def token(project, name, role, *options):
    return project.run("tokens", "create", name, "--role", role, *options)["token"]


def named(project, server, name, role, *options):
    return Caller(server, token(project, name, role, *options))


def finance(project, server, *names):
    return [named(project, server, name, "approver", "--group", "finance") for name in names]


def customer(server, name, *flows, **fields):
    minted = server.send("/v1/tokens", {"user": name, "flows": flows, **fields})
    assert minted.status == 201, minted.text
    return Caller(server, minted.json["token"])


def configure(project, text):
    (project.folder / "stepkeep.toml").write_text(text)


def stored(project):
    """Every byte of a SQLite store's files."""
    return b"".join(path.read_bytes() for path in (project.folder / ".stepkeep").rglob("*") if path.is_file())


def refusals(server):
    return [line["cause"] for line in server.process.log() if line["message"] == "refused a token"]
