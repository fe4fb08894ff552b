"""AG-UI, by hand and with its official client."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, TOKEN, calls
from manual import blocks
from media import encoded, png
from people import PAYMENT, customer, finance, named
from served import CALL, DEPLOYER, ECHO, EVENT, TALKER, decide, problem, runs, serve, streams

SIZE = "steps: {pick: {start: true, ask: Which size?, schema: {enum: [S, M]}}}"


def request(server, flow, message="Go", **fields):
    messages = [{"id": "m1", "role": "user", "content": message}]
    return server.send(f"/ag-ui/{flow}", {"threadId": "t", "runId": "r", "messages": messages, **fields})


def events(server, flow, message="Go", **fields):
    answer = request(server, flow, message, **fields)
    assert answer.status == 200, answer.text
    return [json.loads(line[5:]) for line in answer.text.splitlines() if line.startswith("data:")]


def interrupt(stream):
    [only] = stream[-1]["outcome"]["interrupts"]
    return only


def resume(server, flow, interrupt, payload=None, status="resolved"):
    return events(server, flow, resume=[{"interruptId": interrupt["id"], "status": status, "payload": payload}])


def deploys(outside):
    outside.model = lambda messages: streams("It is ", "done.") if messages[-1]["role"] == "tool" else calls(deploy={})


def in_client(server, token, script):
    """The client checks each event against the protocol's schema, and the order of all."""
    head = f"const server = {json.dumps(server.url)}, token = {json.dumps(token)};\n"
    command = [ROOT / "target/node/bin/node", "--input-type=module"]
    done = subprocess.run(command, input=head + script, cwd=ROOT / "target/ag-ui", capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("role", ["operator", "user"])
def test_the_official_client_streams_an_answer_and_goes_through_an_approval(project, outside, role):
    deploys(outside)
    for_user = DEPLOYER.replace("method: POST", "method: POST, approvers: user")
    server = serve(project, refunds=for_user if role == "user" else DEPLOYER)
    [shown] = blocks("docs/reference/ag-ui.md", "js")
    watched = (
        "agent.subscribe({ onTextMessageContentEvent: ({ event }) => console.log(event.delta) });\nagent.addMessage"
    )
    script = "const confirm = (text) => !console.log(text);\n" + shown.replace("agent.addMessage", watched)
    token = customer(server, "cy", "refunds").token if role == "user" else TOKEN
    asked, *pieces, answer = in_client(server, token, script)
    assert "deploy" in asked and "".join(pieces) == answer == "It is done." and len(outside.hits("/deploy")) == 1


def test_the_text_of_a_try_that_broke_off_is_taken_back(project, outside):
    has_shown, tries = threading.Event(), []

    def broken():
        yield {"choices": [{"delta": {"content": "Wrong"}}]}
        has_shown.wait(60)
        yield {"error": {"message": "overloaded", "type": "server_error"}}

    outside.model = lambda _: tries.append(1) or (broken() if len(tries) == 1 else streams("Right"))
    outside.api = lambda _: has_shown.set() or "ok"
    script = f"""
        import {{ HttpAgent }} from "@ag-ui/client";
        const headers = {{ Authorization: `Bearer ${{token}}` }};
        const agent = new HttpAgent({{ url: `${{server}}/ag-ui/talker`, headers }});
        agent.addMessage({{ id: "m", role: "user", content: "Hi" }});
        await agent.runAgent({{}}, {{ onTextMessageContentEvent: () => void fetch("{outside.url}/shown") }});
        console.log(JSON.stringify(agent.messages.map((message) => message.content)));
    """
    assert in_client(serve(project, talker=TALKER), TOKEN, script) == ['["Hi","Right"]']


def test_staff_see_calls_and_a_user_sees_only_the_answer(project, outside):
    deploys(outside)
    outside.api = lambda _: "an internal detail"
    server = serve(
        project,
        "--mode",
        "auto",
        deployer=DEPLOYER,
        call="state: {margin: 3}\n" + CALL.replace("call: {", "charge: {") + "output: 1",
    )
    cy = customer(server, "cy", "deployer", "call")
    for flow, details in ("deployer", ["TOOL_CALL_START", "an internal detail"]), ("call", ["charge", "margin"]):
        of_staff, of_user = json.dumps(events(server, flow)), json.dumps(events(cy, flow))
        assert all(detail in of_staff and detail not in of_user for detail in details)
        assert '"success"' in of_user


def test_an_answer_counts_once_on_any_server_and_only_from_its_own_user(project, any_store):
    server = serve(project, size=SIZE.replace("ask:", "approvers: user, ask:"))
    cy, dee = (customer(server, name, "size") for name in ("cy", "dee"))
    asked = interrupt(events(cy, "size"))
    assert (asked["reason"], asked["responseSchema"]) == ("input_required", {"enum": ["S", "M"]})
    answer = {"interruptId": asked["id"], "status": "resolved", "payload": "M"}
    assert problem(request(dee, "size", resume=[answer])) == 404
    assert problem(request(cy, "size", resume=[answer | {"payload": "XL"}])) == 422
    server.process.kill()
    cy.url = project.serve().url
    assert [resume(cy, "size", asked, size)[-1]["result"] for size in "MS"] == ["M", "M"]


def test_an_approval_can_be_edited_or_refused(project, outside):
    deploys(outside)
    server = serve(project, deployer=DEPLOYER)
    first = events(server, "deployer")
    [call] = (event for event in first if event["type"] == "TOOL_CALL_START")
    assert (interrupt(first)["reason"], interrupt(first)["toolCallId"]) == ("tool_call", call["toolCallId"])
    resume(server, "deployer", interrupt(first), {"approved": True, "editedArgs": {"to": "staging"}})
    resume(server, "deployer", interrupt(events(server, "deployer", "Again")), {"approved": False, "reason": "Not now"})
    assert [hit.json for hit in outside.hits("/deploy")] == [{"to": "staging"}]
    assert "Not now" in outside.requests[-1].json["messages"][-1]["content"]


def test_a_wait_for_others_holds_until_they_have_decided(project):
    server = serve(project, pay=PAYMENT, hear=EVENT)
    cy = customer(server, "cy", "pay", "hear")
    waiting = interrupt(events(cy, "pay"))
    assert waiting["reason"] == "stepkeep:waiting" and "90" not in waiting["message"]
    ann, bob = finance(project, server, "ann", "bob")
    decide(ann, waiting["metadata"]["run"])
    with ThreadPoolExecutor() as pool:
        held = pool.submit(resume, cy, "pay", interrupt(events(cy, "pay")))
        decide(bob, waiting["metadata"]["run"])
        assert held.result()[-1]["result"] == "ok"
    assert resume(cy, "hear", interrupt(events(cy, "hear")), status="cancelled")[-1]["outcome"]["type"] == "cancelled"


def test_a_thread_is_a_conversation_and_a_repeated_request_starts_nothing(project, outside):
    server = serve(project, talker=TALKER)
    assert [events(server, "talker", "One")[-1]["result"] for _ in range(2)] == ["re: One"] * 2
    image = {"type": "image", "source": {"type": "data", "value": encoded(png()), "mimeType": "image/png"}}
    events(server, "talker", [{"type": "text", "text": "Two"}, image])
    assert len(runs(server, "topic=t")) == len(outside.requests) == 2
    assert "re: One" in outside.requests[-1].text and encoded(png()) in outside.requests[-1].text


def test_a_flow_takes_its_input_and_a_failure_is_an_error(project, outside):
    outside.api = lambda _: (400, "no such order")
    server = serve(project, echo=ECHO, call=CALL)
    assert events(server, "echo", forwardedProps={"input": {"n": 1}})[-1]["result"] == {"n": 1}
    last = events(server, "call")[-1]
    assert (last["type"], last["code"]) == ("RUN_ERROR", "tool") and "no such order" in last["message"]


def test_a_bad_request_starts_nothing(project):
    server = serve(project, talker=TALKER)
    assert problem(request(server, "nobody")) == 404
    assert problem(request(named(project, server, "vic", "viewer"), "talker")) == 403
    for fields in (
        {"messages": []},
        {"message": [{"type": "audio"}]},
        {"resume": [{"interruptId": "x", "status": "resolved"}]},
    ):
        assert problem(request(server, "talker", **fields)) == 422
    assert not runs(server)
