"""A message joins a turn that is under way, or interrupts it. The model always knows what its user saw."""

import threading

import pytest
from harness import calls, says, until
from media import encoded, png
from people import customer
from served import ASK, AUTH, DEPLOYER, TALKER, follow, hold, problem, serve, start, streams
from work import agent, chats, put, replays, results, script

LOOKER = "role: You look.\ntools: [{type: http, name: look, endpoint: '${API}/look'}]"
GO = {"message": "Go."}


def steer(server, run, message="In French.", **fields):
    return server.send(f"/v1/runs/{run}/messages", {"message": message, **fields})


def said(chat):
    return [(message["role"], message["content"]) for message in chat["messages"][1:]]


def calls_then_echoes(outside, **call):
    outside.model = lambda messages: says(messages[-1]["content"]) if results(messages) else calls(**call)


def begins_to_write(outside, server, **fields):
    """A run whose model has shown some text, and goes on once the event is set."""
    rest, earlier = threading.Event(), len(outside.requests)

    def model(messages):
        is_first = len(outside.requests) == earlier + 1
        return streams("Once upon", rest, " a time.") if is_first else says(f"re: {messages[-1]['content']}")

    outside.model = model
    run = start(server, "talker", input=GO, **fields)
    next(event for event in follow(server, run) if "Once upon" in str(event))
    return run, rest


def test_a_message_is_read_after_the_calls_under_way(project, outside, any_store):
    calls_then_echoes(outside, look={})
    release, server = hold(outside), serve(project, looker=LOOKER)
    run = start(server, "looker", input=GO, topic="t")
    until(lambda: outside.hits("/look"))
    assert steer(server, run, attachments=[{"name": "a.png", "base64": encoded(png())}]).status == 200
    assert steer(server, run, "And briefly.").status == 200
    release.set()
    assert server.reaches(run, "completed")["output"] == "And briefly."
    last = outside.requests[-1]
    assert last.text.index('"ok"') < last.text.index("In French.") < last.text.index("And briefly.")
    assert encoded(png()) in last.text and replays(project, outside, run)

    server.reaches(start(server, "looker", input={"message": "Thanks."}, topic="t"), "completed")
    assert chats(outside)[-1]["messages"][:-2] == last.json["messages"]


def test_a_message_that_comes_during_the_last_answer_is_answered_too(project, outside):
    server = serve(project, talker=TALKER)
    run, rest = begins_to_write(outside, server)
    steer(server, run)
    rest.set()
    assert server.reaches(run, "completed")["output"] == "re: In French."
    assert said(chats(outside)[-1]) == [("user", "Go."), ("assistant", "Once upon a time."), ("user", "In French.")]
    assert replays(project, outside, run)


def test_an_interruption_cuts_the_answer_short_and_keeps_what_was_shown(project, outside, any_store):
    server = serve(project, talker=TALKER)
    run, _ = begins_to_write(outside, server)
    steer(server, run, interrupt=True)
    assert server.reaches(run, "completed")["output"] == "re: In French."
    _, (role, partial), _ = said(chats(outside)[-1])
    assert role == "assistant" and partial.startswith("Once upon") and "partial" in partial and "a time" not in partial
    assert replays(project, outside, run)


def test_a_cancel_keeps_what_was_shown_for_the_next_turn(project, outside, any_store):
    server = serve(project, talker=TALKER)
    run, _ = begins_to_write(outside, server, topic="t")
    server.send(f"/v1/runs/{run}/cancel", {})
    server.reaches(run, "cancelled")
    server.reaches(start(server, "talker", input={"message": "Go on."}, topic="t"), "completed")
    _, (role, partial), _ = said(chats(outside)[-1])
    assert role == "assistant" and partial.startswith("Once upon") and "partial" in partial
    [conversation] = project.run("conversations", "show", "--topic", "t")
    assert [message.get("partial", False) for message in conversation["messages"]] == [False, True, False, False]


def test_an_interruption_stops_a_read(project, outside):
    calls_then_echoes(outside, look={})
    hold(outside)
    server = serve(project, looker=LOOKER)
    run = start(server, "looker", input=GO)
    until(lambda: outside.hits("/look"))
    steer(server, run, interrupt=True)
    assert server.reaches(run, "completed")["output"] == "In French." and replays(project, outside, run)


def test_an_interruption_lets_a_write_finish(project, outside):
    calls_then_echoes(outside, deploy={})
    release, server = hold(outside), serve(project, "--mode", "auto", deployer=DEPLOYER)
    run = start(server, "deployer", input=GO)
    until(lambda: outside.hits("/deploy"))
    steer(server, run, interrupt=True)
    assert len(chats(outside)) == 1
    release.set()
    assert server.reaches(run, "completed")["in_doubt"] == []
    assert said(chats(outside)[-1])[-2:] == [("tool", "ok"), ("user", "In French.")]


@pytest.mark.parametrize("interrupt", [False, True])
def test_at_a_gate_a_message_waits_and_an_interruption_turns_the_call_down(project, outside, interrupt):
    calls_then_echoes(outside, deploy={})
    run = project.run("run", project.write("deployer", "Agent", DEPLOYER), "Go.", status=3)["id"]
    if interrupt:
        ended = project.run("steer", run, "Not today.", "--interrupt")
    else:
        assert len(project.run("steer", run, "Not today.", status=3)["gates"]) == 1
        ended = project.run("approve", run)
    assert (ended["output"], len(outside.hits("/deploy"))) == ("Not today.", 0 if interrupt else 1)
    assert replays(project, outside, run)


def test_an_interruption_from_another_process_stops_a_command(project, outside):
    script(outside, ("shell", {"command": "echo begun; touch begun; sleep 100"}))
    process = project.spawn("run", agent(project, "tools: [{type: shell}]"), "Go.", "--id", "r")
    until(lambda: list(project.folder.glob(".stepkeep/*/runs/*/*/work/begun")))
    project.run("steer", "r", "Stop that.", "--interrupt", status=None)
    assert process.wait(60) == 0
    assert "begun" in project.run("show", "r")["output"] and "was stopped" in project.run("show", "r")["output"]


def test_an_interruption_stops_the_agent_that_was_asked_for_help(project, outside):
    def model(messages):
        if "You build." in messages[0]["content"]:
            return calls(shell={"command": "echo >> begun; sleep 100"})
        return (
            says(results(messages)[0]) if results(messages) else calls(send_message={"to": "builder", "message": "Go."})
        )

    outside.model = model
    roles = (
        "roles: {desk: {role: You greet., talks_to: [builder]}, builder: {role: You build., tools: [{type: shell}]}}"
    )
    process = project.spawn("run", project.write("team", "Team", roles), "Go.", "--id", "r")
    [begun] = until(lambda: list(project.folder.glob(".stepkeep/*/runs/*/*/work/begun")))
    project.run("steer", "r", "Stop that.", "--interrupt", status=None)
    assert process.wait(60) == 0
    assert "was stopped" in project.run("show", "r")["output"] and begun.read_text() == "\n"
    assert said(chats(outside)[-1])[-1] == ("user", "Stop that.") and replays(project, outside, "r")


def test_a_message_survives_a_kill_and_is_read_once(project, outside):
    calls_then_echoes(outside, look={})
    release = hold(outside)
    put(project, {"a.png": png()})
    process = project.spawn("run", project.write("looker", "Agent", LOOKER), "Go.", "--id", "r")
    until(lambda: outside.hits("/look"))
    project.run("steer", "r", "In French.", "--attach", "a.png", status=3)
    process.kill()
    process.wait()
    release.set()
    project.run("resume", "r")
    assert outside.requests[-1].text.count("In French.") == 1 and encoded(png()) in outside.requests[-1].text


def test_a_repeat_with_one_key_is_one_message(project, outside):
    calls_then_echoes(outside, look={})
    release, server = hold(outside), serve(project, looker=LOOKER)
    run = start(server, "looker", input=GO)
    until(lambda: outside.hits("/look"))

    def send():
        return server.send(
            f"/v1/runs/{run}/messages", {"message": "In French."}, AUTH | {"idempotency-key": "k"}
        ).status

    assert [send(), send()] == [200, 200]
    release.set()
    server.reaches(run, "completed")
    assert send() == 200 and outside.requests[-1].text.count("In French.") == 1


def test_each_message_is_either_read_or_refused(project, outside):
    outside.model = lambda messages: says("ok")
    server = serve(project, talker=TALKER)
    for number in range(30):
        run, message = start(server, "talker", input=GO), f"message {number}."
        status = steer(server, run, message).status
        server.reaches(run, "completed")
        assert (status, any(message in request.text for request in outside.requests)) in [(200, True), (409, False)]


def test_a_message_is_refused_where_nobody_would_read_it(project, outside):
    calls_then_echoes(outside, deploy={})
    server = serve(project, deployer=DEPLOYER, ask=ASK)
    cy, di = customer(server, "cy", "deployer"), customer(server, "di", "deployer")
    run = start(cy, "deployer", input=GO)
    assert problem(steer(di, run)) == 404 and problem(steer(cy, run, " ")) == 422
    assert problem(steer(cy, run, attachments=[{"name": "a.png", "base64": "AAAA"}])) == 422
    assert problem(steer(server, start(server, "ask"))) == 409
    server.send(f"/v1/runs/{run}/cancel", {})
    server.reaches(run, "cancelled")
    assert problem(steer(cy, run)) == 409
