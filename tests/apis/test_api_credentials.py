"""Credentials reach their own server, and nothing that is stored or shown."""

import base64
import json

import pytest
from harness import calls, says
from wire import flow, http

SECRET = "sesame+opens/the=door"
OAUTH = {"type": "oauth2", "token_url": "${API}/token", "client_id": "desk", "client_secret": "${DOOR}"}
BASIC = {"type": "basic", "username": "desk", "password": "${DOOR}"}


@pytest.fixture(autouse=True)
def secret(project):
    """Nothing in its variable's name says that it is one."""
    project.env["DOOR"] = SECRET


def granting(api, answer, expires_in=3600):
    """Returns the requests for a token so far. The nth is granted `granted-token-n`."""
    asked = []

    def route(request):
        if request.path != "/token":
            return answer(request)
        asked.append(request)
        return {"access_token": f"granted-token-{len(asked)}", "expires_in": expires_in}

    api.answer = route
    return asked


def bearers(api):
    return [request.headers["authorization"] for request in api.requests if request.path == "/call"]


def traces(project, done):
    """All that a run named r1 has printed or left behind."""
    printed = [done, *(project.attempt(command, "r1") for command in ["events", "export"])]
    stored = [file.read_bytes().decode("latin-1") for file in project.folder.glob(".stepkeep/**/*") if file.is_file()]
    assert stored and all(one.stdout for one in printed)
    return "".join(stored + [one.stdout + one.stderr for one in printed])


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ({"type": "bearer", "credentials": "DOOR"}, "authorization", f"Bearer {SECRET}"),
        ({"type": "apikey", "credentials": "DOOR"}, "x-api-key", SECRET),
        (BASIC, "authorization", "Basic " + base64.b64encode(f"desk:{SECRET}".encode()).decode()),
    ],
    ids=["bearer", "apikey", "basic"],
)
def test_a_credential_is_sent_and_does_not_follow_a_redirect_to_another_origin(
    project, api, stranger, auth, header, value
):
    api.answer = lambda request: (302, "", {"location": stranger.url})
    assert project.run("run", flow(project, http(auth=auth, headers={"X-Shop": "s"})))["output"] == "ok"
    assert api.requests[0].headers[header] == value
    assert [stranger.requests[0].headers[name] for name in [header, "x-shop"]] == [None, None]


def test_a_token_file_is_read_for_each_call(project, api):
    file = project.folder / "token"
    file.write_text("first-token\n")
    api.answer = lambda request: file.write_text("second-token\n")
    project.run(
        "run", flow(project, http(auth={"type": "bearer", "tokenPath": "token"}), for_each=[1, 2], concurrency=1)
    )
    assert bearers(api) == ["Bearer first-token", "Bearer second-token"]


def test_all_calls_and_runs_of_a_process_share_one_token(project, api):
    asked = granting(api, lambda request: "ok")
    tool = http(auth=OAUTH | {"scopes": ["read", "write"], "params": {"audience": "shop"}})
    service = project.serve(flow(project, tool, for_each=[1, 2, 3, 4]))
    for _ in range(2):
        service.reaches(service.send("/v1/runs", {"flow": "flow"}).json["id"], "completed")
    assert bearers(api) == ["Bearer granted-token-1"] * 8
    [request] = asked
    assert dict(request.form) == {"grant_type": "client_credentials", "scope": "read write", "audience": "shop"}
    assert base64.b64decode(request.headers["authorization"].split()[1]) == b"desk:sesame%2Bopens%2Fthe%3Ddoor"


def test_an_expired_token_is_not_sent(project, api):
    granting(api, lambda request: "ok", expires_in=0)
    project.run("run", flow(project, http(auth=OAUTH), for_each=[1, 2], concurrency=1))
    assert bearers(api) == ["Bearer granted-token-1", "Bearer granted-token-2"]


@pytest.mark.parametrize(("second", "status"), [(200, 0), (401, 1)])
def test_a_write_that_is_refused_with_401_is_sent_once_more_with_a_new_token(project, api, second, status):
    granting(api, lambda request: (401 if request.headers["authorization"].endswith("-1") else second, ""))
    project.run("run", flow(project, http(method="POST", auth=OAUTH, retry=1)), status=status)
    assert bearers(api) == ["Bearer granted-token-1", "Bearer granted-token-2"]
    assert len({request.headers["idempotency-key"] for request in api.requests if request.path == "/call"}) == 1


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("auth", [OAUTH, BASIC], ids=["oauth2", "basic"])
def test_a_credential_that_the_server_echoes_is_neither_stored_nor_shown(project, api, auth, status):
    def echo(request):
        said = f"you sent {request.headers['authorization']} for {SECRET}"
        return status, said, {"x-echo": said}

    granting(api, echo)
    left = traces(project, project.attempt("run", flow(project, http(auth=auth, full_response=True)), "--id", "r1"))
    assert "you sent" in left
    assert [one for one in [SECRET, *(sent.split()[1] for sent in bearers(api))] if one in left] == []


def test_a_token_that_a_later_call_reveals_is_neither_stored_nor_shown(project, api, outside):
    granting(api, lambda request: f"last seen: {bearers(api)[0]}")
    turns = [calls(call={}), calls(log={}), says("done")]
    outside.model = lambda messages: turns[len(outside.requests) - 1]
    tools = [http(auth=OAUTH), http(name="log", endpoint="${API}/log")]
    agent = project.write("agent", "Agent", json.dumps({"role": "clerk", "tools": tools}))
    left = traces(project, project.attempt("run", agent, "go", "--id", "r1")) + outside.requests[-1].text
    assert api.targets() == ["/token", "/call", "/log"]
    assert [one for one in ["last seen", "granted-token"] if one in left] == ["last seen"]


def test_a_refused_secret_fails_the_call_unsent_and_is_not_quoted(project, api):
    api.answer = lambda request: (401, f"invalid_client {api.requests[0].headers['authorization']} {request.body}")
    done = project.attempt("run", flow(project, http(method="POST", auth=OAUTH)), "--id", "r1")
    run = json.loads(done.stdout)
    assert (run["status"], run["in_doubt"], api.targets()) == ("failed", [], ["/token", "/token"])
    assert "invalid_client" in run["error"]["message"]
    in_header, in_body = api.requests
    assert dict(in_body.form)["client_secret"] == SECRET
    left = traces(project, done)
    assert [one for one in ["sesame", in_header.headers["authorization"].split()[1]] if one in left] == []


@pytest.mark.parametrize("kind", ["http", "mcp"])
def test_a_variable_in_an_endpoints_key_is_known_as_a_credential(project, api, kind):
    project.env["SHOP"] = "opens-the-shop"
    tool = json.dumps({"type": kind, "name": "shop", "endpoint": "${API}/call?api_key=${SHOP}"})
    file = project.write(
        "flow", "Flow", f"tools: [{tool}]\nsteps: {{a: {{start: true, command: [echo, opens-the-shop]}}}}"
    )
    assert project.run("run", file)["output"] == "${SHOP}"
