"""The stream of a run's events."""

import itertools
import re
import threading

from harness import ROOT, until
from served import ASK, AUTH, CALL, TALKER, begin, decide, follow, journal, problem, serve, start, streams


def test_the_documented_types_are_those_of_the_journal():
    source = (ROOT / "crates/stepkeep-core/src/entry.rs").read_text()
    variants = re.findall(r"^    ([A-Z]\w+)", source.split("pub enum Entry {")[1].split("\n}")[0], re.M)
    table = (ROOT / "docs/reference/http.md").read_text().split("| Type | Fields | Meaning |")[1].split("\n\n")[0]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|(.*?)\|", table, re.M)))
    assert sorted(documented) == sorted(re.sub(r"\B([A-Z])", r"_\1", name).lower() for name in variants)


def test_a_reader_reconnects_and_misses_nothing(project):
    server = serve(project, ask=ASK)
    run = start(server, "ask")
    before = list(itertools.islice(follow(server, run), 2))
    server.reaches(run, "waiting")
    rest = follow(server, run, "after=1", **{"last-event-id": before[-1]["id"]})
    decide(server, run)
    events = before + list(rest)
    assert [event["data"] for event in events] == journal(server, run)
    assert [int(event["id"]) for event in events] == list(range(1, len(events) + 1))
    assert all(event["event"] == event["data"]["type"] for event in events) and events[-1]["event"] == "run_completed"
    assert list(follow(server, run, f"after={len(events) - 1}")) == events[-1:]
    assert problem(server.send(f"/v1/runs/{run}/events", headers=AUTH | {"last-event-id": "x"})) == 422


def test_a_reader_follows_what_another_process_drives(project):
    server, other = serve(project, ask=ASK), project.serve()
    run = server.reaches(start(server, "ask"), "waiting")["id"]
    readers = follow(server, run), follow(other, run)
    decide(other, run)
    assert [list(reader)[-1]["event"] for reader in readers] == ["run_completed"] * 2


def test_live_text_is_provisional(project, outside):
    joined, seen = threading.Event(), threading.Event()
    outside.model = lambda messages: streams(joined, "Hello, ", seen, "you")
    server = serve(project, talker=TALKER)
    run = start(server, "talker", input={"message": "hi"})
    events = follow(server, run)
    joined.set()
    text = next(event for event in events if event["event"] == "text")
    seen.set()
    assert "id" not in text and text["data"]["provisional"] and "Hello, ".startswith(text["data"]["text"])
    assert list(events)[-1]["data"]["output"] == "Hello, you"
    assert "text" not in {entry["type"] for entry in journal(server, run)}


def test_no_text_follows_the_end_of_its_call(project, outside):
    server = serve(project, talker=TALKER)
    for _ in range(10):
        joined = threading.Event()
        outside.model = lambda messages, joined=joined: streams(joined, *["word "] * 200)
        events = follow(server, start(server, "talker", input={"message": "hi"}))
        joined.set()
        types = [event["event"] for event in events]
        assert "text" not in types[types.index("effect_finished") :]


def test_a_stalled_reader_holds_up_neither_a_run_nor_a_stop(project):
    flow = """
    steps:
      ask: {start: true, ask: Go on?}
      fill: {listen: ask, value: '{{ input.text }}{{ visits.fill }}', route: [{if: visits.fill < 40, goto: fill}]}
    output: done
    """
    server = serve(project, fill=flow)
    run = server.reaches(start(server, "fill", input={"text": "x" * 250_000}), "waiting")["id"]
    with begin(server, f"GET /v1/runs/{run}/events") as peer:
        assert peer.recv(12) == b"HTTP/1.1 200"
        decide(server, run)
        until(lambda: server.send("/v1/summaries?status=completed").json["runs"])
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_a_watch_shows_a_call_as_its_approver_has_edited_it(project, outside):
    server = serve(project, call=CALL.replace("tool: call,", "tool: call, approvers: {count: 1},"))
    run = start(server, "call")
    server.reaches(run, "waiting")
    project.run("approve", run, "--args", '{"run": "edited"}', "--by", "ann", status=None)
    assert '"request":{"run":"edited"}' in server.send(f"/v1/runs/{run}/watch").text
