"""Signing in to a hosted server, and what becomes of the tokens."""

import json
import stat
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from hosted import JSON, text
from person import sign_in


class Authority:
    """Stands before the server, and takes only the newest token. A refresh token works once."""

    def __init__(self, outside):
        self.url, self.behind, outside.api = outside.url, outside.api, self.answer
        self.access, self.refresh, self.lasts, self.grants = None, None, 3600, []

    def answer(self, request):
        address = urlsplit(request.path)
        match address.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return 200, {"resource": f"{self.url}/mcp", "authorization_servers": [self.url]}, JSON
            case "/.well-known/oauth-authorization-server":
                endpoints = {
                    f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "registration")
                }
                supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
                return 200, {"issuer": self.url, **endpoints, **supported}, JSON
            case "/registration":
                return 201, {**request.json, "client_id": "app"}, JSON
            case "/authorization":
                asked = dict(parse_qsl(address.query))
                back = urlencode({"code": "granted", "state": asked["state"]})
                return 302, "", {"location": f"{asked['redirect_uri']}?{back}"}
            case "/token":
                return self.grant(dict(parse_qsl(request.text)))
            case "/mcp" if request.headers["authorization"] == f"Bearer {self.access}":
                return self.behind(request)
            case "/mcp":
                return 401, "", {"www-authenticate": "Bearer"}
        return 404, ""

    def grant(self, form):
        if form["grant_type"] == "refresh_token" and form["refresh_token"] != self.refresh:
            return 400, {"error": "invalid_grant"}, JSON
        self.grants.append(form["grant_type"])
        self.access, self.refresh = (f"hush-{kind}-{len(self.grants)}" for kind in ("access", "refresh"))
        tokens = {"access_token": self.access, "refresh_token": self.refresh}
        return 200, {**tokens, "token_type": "Bearer", "expires_in": self.lasts}, JSON


@pytest.fixture
def authority(bank, outside):
    return Authority(outside)


@pytest.fixture
def url(outside):
    return f"{outside.url}/mcp"


def refused(project):
    return project.run("run", "pay.yaml", status=1)["error"]["message"]


def test_a_login_serves_runs_until_logout(project, authority, url):
    assert f"`stepkeep login {url}`" in refused(project)
    (project.folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"bank": {"url": url}}}))
    assert sign_in(project, "bank").returncode == 0
    assert project.run("run", "pay.yaml")["output"] == "paid"
    assert project.run("logout", url)["removed"]
    assert f"`stepkeep login {url}`" in refused(project)
    assert not list(project.folder.glob("config/stepkeep/logins/*.json"))


def test_a_token_is_only_in_a_file_that_its_owner_alone_can_read(project, bank, authority, url):
    sign_in(project, url)
    authority.access = "revoked"
    bank.answers["tools/call"] = lambda _: text(f"paid with {authority.access}")
    paid = project.attempt("run", "pay.yaml")
    bank.answers["tools/call"] = lambda _: (400, f"no good: {authority.access}")
    failed = project.attempt("run", "pay.yaml")
    assert "paid with" in paid.stdout and "no good" in failed.stdout
    assert "hush-" not in paid.stdout + paid.stderr + failed.stdout + failed.stderr
    # The folder holds the store, and what `login` wrote to standard error.
    [holder] = [path for path in project.folder.rglob("*") if path.is_file() and b"hush-" in path.read_bytes()]
    assert holder.parent == Path(project.env["XDG_CONFIG_HOME"], "stepkeep/logins")
    assert stat.S_IMODE(holder.stat().st_mode) == 0o600


def test_an_expired_token_is_renewed_once_for_all_processes(project, outside, authority, url):
    authority.lasts = 0
    sign_in(project, url)
    authority.lasts = 3600
    runs = [project.spawn("run", "pay.yaml", "--store", f"{number}.db") for number in range(3)]
    assert [run.wait(60) for run in runs] == [0, 0, 0]
    assert authority.grants == ["authorization_code", "refresh_token"]
    assert all(request.headers["authorization"] != "Bearer hush-access-1" for request in outside.hits("/mcp"))


def test_a_refused_token_is_renewed_for_as_long_as_the_server_allows(project, bank, authority, url):
    sign_in(project, url)
    for _ in range(2):
        authority.access = "revoked"
        assert project.run("run", "pay.yaml")["output"] == "paid"
    authority.access = authority.refresh = "revoked"
    assert f"`stepkeep login {url}`" in refused(project)
    assert len(bank.got("tools/call")) == 2


def test_a_worker_gets_a_token_from_where_the_server_says(project, authority):
    flow = """
    tools:
      - type: mcp
        name: bank
        endpoint: "${API}/mcp"
        auth: {type: oauth2, client_id: worker, client_secret: "${BANK_SECRET}"}
    steps: {pay: {start: true, tool: pay}}
    """
    project.env["BANK_SECRET"] = "hush-secret"
    assert project.run("run", project.write("pay", "Flow", flow))["output"] == "paid"
    assert authority.grants == ["client_credentials"]
    assert not [path for path in project.folder.rglob("*") if path.is_file() and b"hush-" in path.read_bytes()]
