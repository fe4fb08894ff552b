"""Starting, reading, deciding and ending runs over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from harness import calls, says, until
from served import ASK, AUTH, CALL, DEPLOYER, ECHO, READ, TALKER, decide, hold, journal, problem, runs, serve, start


def pages(server, path, field):
    page = server.send(path).json
    yield page[field]
    while page["next"]:
        page = server.send(f"{path}&cursor={page['next']}").json
        yield page[field]


def test_an_id_starts_one_run(project):
    server, asked = (
        serve(project, echo=ECHO, ask=ASK),
        {"flow": "echo", "id": "été:1", "input": {"a": "\0{{ 1 }}${API}"}},
    )
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: server.send("/v1/runs", asked).status, range(8))) == [200] * 7 + [201]
    assert server.reaches("%C3%A9t%C3%A9:1", "completed")["output"] == asked["input"]
    for change in {"input": {}}, {"flow": "ask"}, {"topic": "other"}:
        assert problem(server.send("/v1/runs", asked | change)) == 409


def test_lists_page_and_filter(project):
    server = serve(project, echo=ECHO, ask=ASK)
    for run, flow in zip("abcdef", ["ask", "echo"] * 3, strict=True):
        server.reaches(start(server, flow, id=run), "waiting" if flow == "ask" else "completed")
    for query, wanted in {
        "limit=2": ["fe", "dc", "ba"],
        "limit=2&status=waiting": ["ec", "a"],
        "limit=3&flow=echo": ["fdb"],
        "flow=echo&status=waiting": [""],
    }.items():
        for path in "/v1/runs", "/v1/summaries":
            assert ["".join(run["id"] for run in page) for page in pages(server, f"{path}?{query}", "runs")] == wanted
    assert [[gate["run"] for gate in page] for page in pages(server, "/v1/gates?limit=2", "gates")] == [
        ["a", "c"],
        ["e"],
    ]
    decide(server, "c")
    assert [gate["run"] for gate in server.send("/v1/gates?flow=ask").json["gates"]] == ["a", "e"]


def test_a_call_is_edited_and_approved_once(project, outside):
    outside.model = lambda messages: says("done") if messages[-1]["role"] == "tool" else calls(deploy={"to": "prod"})
    server = serve(project, deployer=DEPLOYER)
    run = start(server, "deployer", input={"message": "ship"})
    [gate] = server.reaches(run, "waiting")["gates"]
    assert (gate["kind"], gate["tool"], gate["arguments"]) == ("approval", "deploy", {"to": "prod"})
    for verb, fields in ("answer", {"value": 1}), ("approve", {"args": [1]}), ("reject", {"args": {}}), ("expire", {}):
        assert problem(decide(server, run, verb, **fields)) == 422
    assert problem(server.send(f"/v1/runs/{run}/gates/g9", {"decision": "approve"})) == 404
    with ThreadPoolExecutor(6) as pool:
        statuses = pool.map(lambda _: decide(server, run, args={"to": "test"}, by="ada").status, range(6))
    assert sorted(statuses) == [200] + [409] * 5
    server.reaches(run, "completed")
    assert [hit.json for hit in outside.hits("/deploy")] == [{"to": "test"}]
    assert [entry["by"] for entry in journal(server, run) if entry["type"] == "gate_decided"] == ["ada"]


def test_questions_are_answered_or_rejected(project):
    server = serve(project, ask="steps: {ask: {start: true, ask: How many?, schema: {type: [integer, 'null']}}}")
    for verb, fields, output in [
        ("answer", {"value": 0}, 0),
        ("answer", {"value": None}, None),
        ("reject", {"reason": "no"}, {"approved": False, "reason": "no"}),
    ]:
        run = server.reaches(start(server, "ask"), "waiting")["id"]
        assert problem(decide(server, run, "answer", value="many")) == problem(decide(server, run)) == 422
        assert decide(server, run, verb, **fields).status == 200
        assert server.reaches(run, "completed")["output"] == output


def test_one_signal_is_taken_for_each_key(project):
    flow = """
    steps:
      hear: {start: true, wait: {event: go}, append: {got: '{{ output }}'}, route: [{if: visits.hear < 3, goto: hear}]}
    """
    server = serve(project, hear=flow)
    run = start(server, "hear")
    for value, key in (1, "a"), (2, "a"), (3, "b"), (4, "b"), (5, "c"):
        assert server.send(f"/v1/runs/{run}/signals/go", value, AUTH | {"idempotency-key": key}).status == 200
    assert server.reaches(run, "completed")["state"] == {"got": [1, 3, 5]}
    assert server.send(f"/v1/runs/{run}/signals/go", 5, AUTH | {"idempotency-key": "c"}).status == 200
    assert problem(server.send(f"/v1/runs/{run}/signals/go", 6)) == 409


def test_cancel_ends_a_run_in_any_state(project, outside):
    server, _ = serve(project, "--concurrency", "1", ask=ASK, read=READ), hold(outside)
    server.reaches(start(server, "ask", id="waiting"), "waiting")
    start(server, "read", id="running")
    until(lambda: outside.requests)
    for run in start(server, "read", id="queued"), "waiting", "running":
        assert server.send(f"/v1/runs/{run}/cancel", b"").json["status"] == "cancelled"
        assert problem(server.send(f"/v1/runs/{run}/resume", b"")) == 409
    assert problem(decide(server, "waiting")) == 409
    assert server.send("/v1/gates").json["gates"] == [] and len(outside.requests) == 1


def test_resume_revives_a_failed_run(project, outside):
    server, outside.api = serve(project, call=CALL), lambda request: (400, "no")
    run = server.reaches(start(server, "call"), "failed")["id"]
    outside.api = lambda request: "yes"
    assert server.send(f"/v1/runs/{run}/resume", b"").status == 200
    assert server.reaches(run, "completed")["output"] == "yes"


def test_a_fork_reuses_results_up_to_its_step(project, outside):
    server, outside.api = (
        serve(project, read=READ.replace("'{{ run.id }}'", "1")),
        lambda request: len(outside.requests),
    )
    original = server.reaches(start(server, "read"), "completed")
    fork = f"/v1/runs/{original['id']}/fork"
    assert [server.send(fork, {"id": "same"}).status for _ in range(2)] == [201, 200]
    assert server.reaches("same", "completed")["output"] == 1
    assert server.reaches(server.send(fork, {"from": "call"}).json["id"], "completed")["output"] == 2
    assert problem(server.send(fork, {"from": "nowhere"})) == 422
    assert problem(server.send(fork, {"id": original["id"]})) == 409
    assert server.send(f"/v1/runs/{original['id']}").json == original


def test_the_state_is_read_at_any_entry(project):
    server = serve(project, count="steps: {up: {start: true, add: {n: 1}, route: [{if: state.n < 3, goto: up}]}}")
    run = server.reaches(start(server, "count"), "completed")["id"]
    ends = [entry["seq"] for entry in journal(server, run) if entry["type"] == "visit_finished"]
    states = [server.send(f"/v1/runs/{run}/state?seq={seq}").json["state"] for seq in [1, *ends]]
    assert states == [{}, {"n": 1}, {"n": 2}, {"n": 3}]
    assert "up" in "".join(ElementTree.fromstring(server.send(f"/v1/runs/{run}/graph").text).itertext())


def test_conversations_are_kept_by_user_and_topic(project, outside):
    server = serve(project, talker=TALKER)
    made = [
        start(server, "talker", input={"message": text}, user=user, topic="tea")
        for user, text in (("ada", "one"), ("ada", "two"), ("bob", "three"))
    ]
    for run in made:
        server.reaches(run, "completed")
    said = {
        found["user"]: [message["text"] for message in found["messages"]]
        for [found] in pages(server, "/v1/conversations?limit=1", "conversations")
    }
    assert said == {"ada": ["one", "re: one", "two", "re: two"], "bob": ["three", "re: three"]}
    assert server.send("/v1/conversations?user=ada&topic=tea", method="DELETE").json == {"deleted": 1}
    assert [found["user"] for found in server.send("/v1/conversations?topic=tea").json["conversations"]] == ["bob"]


def test_a_gate_holds_its_topic(project, outside):
    outside.model = lambda messages: calls(deploy={}) if messages[-1]["content"] == "ship" else says("done")
    server = serve(project, deployer=DEPLOYER)
    first, second = (start(server, "deployer", input={"message": text}, topic="t") for text in ("ship", "well?"))
    until(lambda: server.send("/v1/gates").json["gates"])
    assert [run["id"] for run in runs(server, "queued_on=t")] == [second, first]
    assert problem(server.send("/v1/conversations?user=user&topic=t", method="DELETE")) == 409
    server.send(f"/v1/runs/{first}/cancel", {})
    server.reaches(second, "completed")


def test_forks_are_listed_by_their_original(project):
    server = serve(project, echo=ECHO)
    start(server, "echo", id="first"), start(server, "echo", id="other")
    assert server.send("/v1/runs/first/fork", {"id": "second"}).json["forked_from"] == "first"
    assert [run["id"] for run in runs(server, "forked_from=first")] == ["second"]


def test_a_request_can_wait_for_its_run(project):
    server = serve(project, echo=ECHO, ask=ASK, nap="steps: {nap: {start: true, wait: {for: 1h}}}")
    ended = server.send("/v1/runs?wait=60", {"flow": "echo", "input": 1})
    assert (ended.status, ended.json["output"]) == (201, 1)
    assert server.send("/v1/runs?wait=60", {"flow": "ask", "id": "r"}).json["gates"][0]["prompt"] == "Go on?"
    decide(server, "r")
    assert server.send("/v1/runs/r?wait=60").json["status"] == "completed"
    assert server.send("/v1/runs?wait=1", {"flow": "nap"}).json["status"] == "waiting"
    for wait, status in ("301", 422), ("soon", 400):
        assert problem(server.send(f"/v1/runs?wait={wait}", {"flow": "echo", "id": "never"})) == status
    assert problem(server.send("/v1/runs/never?wait=60")) == 404

    watched = [line.removeprefix("event: ") for line in server.send("/v1/runs/r/watch").text.splitlines()[::3]]
    assert watched == ["step_started", "gate_opened", "gate_closed", "step_ended", "ended"]
