"""An issuer's JWTs at the API. The browser tests sign in through a real provider."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from harness import until
from people import PAYMENT, Caller, configure, refusals
from served import ECHO, decide, problem, serve, start

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
}
SETTINGS = """
[oidc]
issuer = "{}"
client_id = "ui"
audience = "api"
context_claims = ["/org/tenant"]
user_flows = ["echo"]
roles = {{admin = ["ops"], approver = ["finance"], user = ["customers"]}}
"""


class Issuer:
    def __init__(self, project, outside):
        self.url, self.published, self.is_up = outside.url, ["RS256"], True
        outside.api = self.answer
        configure(project, SETTINGS.format(self.url))
        self.server = serve(project, echo=ECHO, pay=PAYMENT)

    def answer(self, request):
        if not self.is_up:
            return 503, "down"
        if request.path != "/keys":
            return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        keys = {name: jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key()) for name in self.published}
        return {"keys": [{"kty": "unheard of"}] + [json.loads(key) | {"kid": name} for name, key in keys.items()]}

    def caller(self, algorithm="RS256", key=None, **claims):
        usual = {"iss": self.url, "aud": "api", "sub": "ann", "exp": time.time() // 1 + 600, "groups": ["finance"]}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        return Caller(self.server, jwt.encode(claims, key or KEYS.get(algorithm), algorithm, {"kid": algorithm}))


@pytest.fixture
def issuer(project, outside):
    return Issuer(project, outside)


def test_claims_give_the_name_the_role_and_the_groups(issuer):
    server, run = issuer.server, start(issuer.server, "pay")
    server.reaches(run, "waiting")
    boss = issuer.caller(sub="boss", groups=["finance", "ops"])
    assert boss.send("/v1/me").json["role"] == "admin" and problem(issuer.caller().send("/v1/tokens")) == 403
    assert decide(issuer.caller(), run).status == decide(boss, run).status == 200
    assert [each["by"] for each in server.reaches(run, "completed")["decisions"]] == ["ann", "boss"]
    assert problem(issuer.caller(groups=["guests"]).send("/v1/me")) == 403

    cy = issuer.caller(sub="cy", groups="customers", org={"tenant": "acme"})
    assert server.reaches(start(cy, "echo"), "completed")["context"] == {"tenant": "acme"}
    assert problem(cy.send("/v1/runs", {"flow": "pay"})) == 404


def test_a_bad_token_gets_401_and_the_log_says_why(issuer):
    cases = [
        (issuer.caller(key=rsa.generate_private_key(65537, 2048)), "signature"),
        (issuer.caller(exp=time.time() // 1 - 5), "expired"),
        (issuer.caller(exp=1), "expired"),
        (issuer.caller(exp=None), "`exp`"),
        (issuer.caller(nbf=time.time() // 1 + 300), "not valid yet"),
        (issuer.caller(aud="ui"), "audience"),
        (issuer.caller(aud=None), "`aud`"),
        (issuer.caller(iss="https://other.example"), "issuer"),
        (issuer.caller(sub="user"), "another name"),
        (issuer.caller("HS256", key="k" * 32), "public key"),
        (issuer.caller("none"), "not a JWT"),
        (issuer.caller("ES256"), "published"),
    ]
    answers = [caller.send("/v1/runs") for caller, _ in cases]
    assert {problem(answer) for answer in answers} == {401} and len({answer.text for answer in answers}) == 1
    for cause, (_, words) in zip(refusals(issuer.server), cases, strict=True):
        assert words in cause


def test_an_issuer_that_is_down_locks_out_nobody_whose_key_is_known(issuer):
    issuer.is_up = False
    assert problem(issuer.caller().send("/v1/me")) == 503 and issuer.server.send("/v1/me").status == 200
    issuer.is_up = True
    until(lambda: issuer.caller().send("/v1/me").status == 200)
    issuer.is_up = False
    until(lambda: issuer.caller("ES256").send("/v1/me") and issuer.server.process.said().count("cannot fetch") == 2)
    assert issuer.caller(sub="new").send("/v1/me").json["name"] == "new"


def test_a_new_key_is_fetched_and_strangers_cause_few_fetches(issuer, outside):
    old = issuer.caller()
    assert old.send("/v1/me").status == 200
    issuer.published = ["ES256"]
    until(lambda: issuer.caller("ES256").send("/v1/me").status == 200)
    assert old.send("/v1/me").status == 401 and len(outside.hits("/keys")) <= 3


def test_an_mcp_client_finds_the_issuer_and_its_token_opens_only_that_route(project, outside):
    project.env["STEPKEEP_PUBLIC_URL"] = "https://runs.example"
    issuer, path = Issuer(project, outside), "/.well-known/oauth-protected-resource/mcp"
    challenge = issuer.server.send("/mcp", {}, {}).headers["www-authenticate"]
    assert challenge == f'Bearer resource_metadata="https://runs.example{path}"'
    metadata = issuer.server.send(path, headers={}).json
    assert metadata["authorization_servers"] == [issuer.url]

    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    client = issuer.caller(aud=metadata["resource"])
    assert client.send("/mcp", message, headers).status == 200
    assert problem(client.send("/v1/runs")) == 401
    assert issuer.caller(aud="https://other.example/mcp").send("/mcp", message, headers).status == 401
