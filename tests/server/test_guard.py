"""The token, bad requests and overload."""

import json
import re
from contextlib import ExitStack, suppress

import pytest
from harness import TOKEN, until
from served import (
    ASK,
    CALL,
    DEPLOYER,
    ECHO,
    EVENT,
    READ,
    TALKER,
    begin,
    decide,
    hold,
    logged,
    problem,
    runs,
    serve,
    start,
)

OPEN = {
    "GET /.well-known/oauth-protected-resource",
    "GET /.well-known/oauth-protected-resource/mcp",
    "GET /",
    "GET /ui/{file}",
    "GET /healthz",
    "GET /openapi.json",
    "POST /hooks/{name}",
}
OPEN |= {"GET /v1/sign-in", "POST /v1/sign-in", "POST /v1/session"}


def test_every_route_is_closed_unless_listed(project):
    server, unguarded, declared = serve(project, echo=ECHO), set(), set()
    for path, operations in server.send("/openapi.json", headers={}).json["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            for headers in (
                {},
                {"authorization": f"Bearer {TOKEN}x"},
                {"authorization": TOKEN, "cookie": f"token={TOKEN}"},
            ):
                answer = server.send(re.sub(r"{\w+}", "x", path), headers=headers, method=method.upper())
                if answer.status == 401 and "token" in answer.text and "hook" not in answer.text:
                    assert problem(answer) and answer.headers["www-authenticate"] == "Bearer"
                else:
                    unguarded.add(route)
                assert "default-src 'none'" in answer.headers["content-security-policy"]
            if operation.get("security") == []:
                declared.add(route)
    assert unguarded == declared == OPEN
    for path in "/nope", "/v1", "/healthz/", "//v1/runs", "/ui/../v1/runs", "/hooks/a/b", f"/v1/runs?token={TOKEN}":
        assert problem(server.send(path, headers={})) == 401
    for method in "HEAD", "OPTIONS", "PUT":
        assert server.send("/v1/runs", headers={}, method=method).status == 401


def test_without_a_token_one_is_made(project):
    project.env["STEPKEEP_TOKEN"] = ""
    server = serve(project, echo=ECHO)
    token = until(lambda: logged(server.process, "STEPKEEP_TOKEN"))[0]["token"]
    assert server.send("/v1/runs", headers={"authorization": "Bearer "}).status == 401
    assert server.send("/v1/runs", headers={"authorization": f"Bearer {token}"}).status == 200


def test_bad_requests_get_problems_and_change_nothing(project):
    server = serve(project, echo=ECHO, strict="input: {type: object, required: [topic]}\n" + ECHO)
    for status, path, body in [
        (400, "/v1/runs", b"{"),
        (400, "/v1/runs", b"\xff"),
        (400, "/v1/runs", b"[" * 100_000),
        (422, "/v1/runs", []),
        (422, "/v1/runs", {}),
        (422, "/v1/runs", {"flow": "echo", "model": "openai:other"}),
        (422, "/v1/runs", {"flow": "echo", "id": "../up"}),
        (422, "/v1/runs", {"flow": "echo", "topic": "a\0b"}),
        (422, "/v1/runs", {"flow": "strict", "input": {}}),
        (422, "/v1/runs?limit=501", None),
        (422, "/v1/gates?cursor=-1", None),
        (400, "/v1/runs?status=bored", None),
        (400, "/v1/runs/%ff", None),
        (404, "/nope", None),
        (405, "/v1/gates", {}),
        *((404, f"/v1/runs/none{rest}", None) for rest in ("", "/events", "/state", "/graph")),
        *((404, f"/v1/runs/none/{rest}", {}) for rest in ("cancel", "resume", "fork", "signals/go")),
    ]:
        assert problem(server.send(path, body)) == status, (path, body)
    assert runs(server) == []


def test_a_wrong_method_is_not_called_a_missing_route(project):
    answer = serve(project, echo=ECHO).send("/v1/gates", {})
    assert "GET" in answer.headers["allow"] and "no such route" not in answer.json["detail"]


@pytest.mark.parametrize("way", ["input", "signal", "answer"])
def test_a_deep_value_is_refused_or_works(project, way):
    server = serve(project, input=ECHO, signal=EVENT, answer=ASK)
    for depth in 60, 98, 100, 120, 124, 125, 126, 127:
        run, value = f"d{depth}", json.loads("[" * depth + "]" * depth)
        answer = server.send("/v1/runs", {"flow": way, "id": run, "input": value if way == "input" else {}})
        if way == "signal":
            answer = server.send(f"/v1/runs/{run}/signals/go", value)
        elif way == "answer":
            server.reaches(run, "waiting")
            answer = decide(server, run, "answer", value=value)
        assert answer.status < 500, (depth, answer.text)
        if answer.status < 400:
            assert server.reaches(run, "completed")["output"] == value


def test_only_loaded_flows_start(project):
    project.write("private", "Flow", ECHO)
    server = project.serve(project.write("public", "Flow", ECHO))
    for name in "private", "private.yaml", "./public.yaml", str(project.folder / "private.yaml"):
        assert problem(server.send("/v1/runs", {"flow": name})) == 404
    project.run("run", "private.yaml", "--id", "theirs")
    assert problem(server.send("/v1/runs/theirs/fork", {})) == 404


def test_the_mode_can_only_be_tightened(project, outside):
    server = serve(project, deployer=DEPLOYER)
    assert problem(server.send("/v1/runs", {"flow": "deployer", "input": {"message": "hi"}, "mode": "auto"})) == 403
    server.reaches(start(server, "deployer", input={"message": "hi"}, mode="read-only", id="tight"), "completed")
    assert not outside.requests[0].json.get("tools")
    project.run("run", "deployer.yaml", "hi", "--mode", "auto", "--id", "loose", "--detach")
    server.reaches("loose", "completed")
    for original, mode in ("tight", "read-only"), ("loose", "ask"):
        fork = server.send(f"/v1/runs/{original}/fork", {}).json["id"]
        first = server.send(f"/v1/runs/{fork}/events?follow=false").text.split("data: ")[1].splitlines()[0]
        assert json.loads(first)["settings"].get("mode", "ask") == mode


def test_a_large_body_gets_413(project):
    project.env["SECRET"] = "a-secret-for-tests"
    hooked = 'triggers: [{webhook: any, secret: "${SECRET}"}]\n' + ECHO
    server, size = serve(project, echo=hooked), (8 << 20) + 1
    for path in "/v1/runs", "/hooks/any":
        with begin(server, f"POST {path}", f"content-length: {size}\r\nx-hub-signature-256: sha256=0") as peer:
            with suppress(ConnectionError):
                peer.sendall(b" " * size)
            assert peer.recv(12) == b"HTTP/1.1 413"
    assert server.send("/v1/runs", b'{"flow": "echo"}'.ljust(size - 1)).status == 201


def fill_the_queue(project, outside):
    server, release = serve(project, "--concurrency", "1", "--max-queued", "3", read=READ), hold(outside)
    server.reaches(start(server, "read"), "running")
    for number in range(3):
        until(lambda run=f"q{number}": server.send("/v1/runs", {"flow": "read", "id": run}).status == 201)
    return server, release


def test_a_full_queue_gets_429(project, outside):
    server, release = fill_the_queue(project, outside)
    answer = server.send("/v1/runs", {"flow": "read"})
    assert problem(answer) == 429 and answer.headers["retry-after"]
    release.set()
    until(lambda: server.send("/v1/runs", {"flow": "read"}).status == 201)


def test_a_known_id_is_found_though_the_queue_is_full(project, outside):
    server, _ = fill_the_queue(project, outside)
    assert server.send("/v1/runs", {"flow": "read", "id": "q0"}).status == 200


def test_refused_requests_do_not_fill_the_queue(project):
    server = serve(project, "--max-queued", "3", strict="input: {type: object, required: [topic]}\n" + ECHO)
    assert {server.send("/v1/runs", {"flow": "strict"}).status for _ in range(10)} == {422}


def test_too_many_streams_get_429(project):
    server = serve(project, ask=ASK)
    events = f"/v1/runs/{start(server, 'ask')}/events"
    with ExitStack() as peers:
        for peer in [peers.enter_context(begin(server, f"GET {events}")) for _ in range(512)]:
            peer.recv(12)
        while (answer := server.send(f"{events}?follow=false")).status == 200:
            peers.enter_context(begin(server, f"GET {events}")).recv(12)
        assert problem(answer) == 429 and server.send("/v1/runs").status == 200
    until(lambda: server.send(f"{events}?follow=false").status == 200)


def stall(peers, server, path, token):
    """Each request is in its handler, which waits for the body."""
    for _ in range(256):
        peer = begin(server, f"POST {path}", "content-length: 9", "expect: 100-continue", token=token)
        peers.enter_context(peer).recv(12)


def test_too_many_requests_get_503(project):
    server = serve(project, echo=ECHO)
    with ExitStack() as peers:
        stall(peers, server, "/v1/runs", TOKEN)
        answer = server.send("/v1/runs")
        assert problem(answer) == 503 and answer.headers["retry-after"]
    until(lambda: server.send("/v1/runs").status == 200)


def test_slow_strangers_crowd_out_nobody(project):
    server = serve(project, echo=ECHO)
    with ExitStack() as peers:
        stall(peers, server, "/hooks/none", "wrong")
        assert server.send("/v1/runs").status == 200
        assert [server.send(path, headers={}).status for path in ("/healthz", "/")] == [200, 200]


def test_waiting_chats_do_not_keep_a_person_from_deciding(project, outside):
    server, release = serve(project, "--concurrency", "1", talker=TALKER, ask=ASK, read=READ), hold(outside)
    server.reaches(start(server, "ask", id="asked"), "waiting")
    server.reaches(start(server, "read"), "running")
    body = json.dumps({"model": "talker", "messages": [{"role": "user", "content": "hi"}]}).encode()
    with ExitStack() as peers:
        for _ in range(256):
            peers.enter_context(begin(server, "POST /v1/chat/completions", f"content-length: {len(body)}")).sendall(
                body
            )
        until(lambda: len(project.run("runs", "--status", "queued")) == 256)
        assert decide(server, "asked").status == 200
    release.set()


def test_a_read_only_server_revives_no_write_of_a_flow_that_it_has_not_loaded(project, outside):
    outside.api = lambda request: (400, "no")
    project.run("run", project.write("private", "Flow", CALL), "--id", "theirs", "--mode", "auto", status=1)
    server = project.serve(project.write("public", "Flow", ECHO), "--mode", "read-only")
    assert server.send("/v1/runs/theirs/resume", {}).status in (403, 404)
