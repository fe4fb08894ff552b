"""Agents and teams, as OpenAI's own client sees them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from harness import TOKEN, calls, says, until
from served import DEPLOYER, ECHO, TALKER, begin, decide, runs, serve, start, streams
from tables import Tables

HI = [{"role": "user", "content": "hi"}]


@pytest.fixture
def server(project):
    project.write("team", "Team", "roles: {desk: {role: You help.}}\ninbox: [{to: desk}]")
    return serve(project, talker=TALKER, deployer=DEPLOYER, echo=ECHO)


@pytest.fixture
def client(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=TOKEN, timeout=60, http_client=direct) as client:
        yield client


def answer(client, model, stream, messages=HI, **more):
    made = client.chat.completions.create(model=model, messages=messages, stream=stream, **more)
    return (
        "".join(chunk.choices[0].delta.content or "" for chunk in made) if stream else made.choices[0].message.content
    )


def test_agents_and_teams_are_models(client):
    assert sorted(model.id for model in client.models.list()) == ["deployer", "talker", "team"]
    for model in "talker", "team":
        assert answer(client, model, False) == answer(client, model, True) == "re: hi"
    for model in "echo", "gpt-4o":
        with pytest.raises(openai.NotFoundError):
            answer(client, model, False)
    for messages in [], [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]:
        with pytest.raises(openai.UnprocessableEntityError):
            answer(client, "talker", False, messages)


def test_history_comes_from_the_request_or_the_topic(client, outside):
    outside.model = lambda messages: says("|".join(message["content"] for message in messages[1:]))
    parts = [{"role": "assistant", "content": "yes?"}, {"role": "user", "content": [{"type": "text", "text": "tea"}]}]
    assert answer(client, "talker", False, HI + parts, temperature=0) == "hi|yes?|tea"
    assert answer(client, "talker", False, extra_body={"topic": "t"}) == "hi"
    assert answer(client, "talker", False, HI + parts, extra_body={"topic": "t"}) == "hi|hi|tea"


def test_a_model_can_be_looked_up(client):
    listed = list(client.models.list())
    assert listed and [client.models.retrieve(model.id) for model in listed] == listed
    for model in "echo", "gpt-4o":
        with pytest.raises(openai.NotFoundError, match=model):
            client.models.retrieve(model)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.retrieve("talker")


@pytest.mark.parametrize("role", ["system", "developer"])
def test_instructions_that_end_a_chat_go_before_the_last_message(client, outside, role):
    brief = [{"role": role, "content": "Be brief."}]
    assert answer(client, "talker", False, HI + brief).endswith("hi")
    own, *rest = outside.requests[0].json["messages"]
    assert own["content"] == "You talk." and {message["role"] for message in rest} == {"user"}
    assert " ".join(message["content"] for message in rest).split() == ["Be", "brief.", "hi"]
    for messages in brief, [*HI, {"role": "assistant", "content": "yes?"}, *brief]:
        with pytest.raises(openai.UnprocessableEntityError):
            answer(client, "talker", False, messages)


def test_a_bad_image_is_left_out_of_an_earlier_message_and_refused_in_the_last(client, outside):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cGl4ZWxz"}}
    shown = {"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}
    assert answer(client, "talker", False, [shown, {"role": "assistant", "content": "A cat."}, *HI]) == "re: hi"
    [sent] = outside.requests
    assert "What is this?" in sent.text and "A cat." in sent.text and "cGl4ZWxz" not in sent.text
    with pytest.raises(openai.UnprocessableEntityError, match="`image` is not a PNG"):
        answer(client, "talker", False, [shown, {"role": "system", "content": "Be brief."}])


def test_a_client_that_times_out_and_tries_again_starts_one_run(server, client, outside):
    release = threading.Event()
    outside.model = lambda messages: release.wait(60) and says("late")
    with pytest.raises(openai.APITimeoutError):
        answer(client.with_options(timeout=0.5, max_retries=2), "talker", False)
    release.set()
    assert len(runs(server)) == 1


def test_a_retry_finds_its_run_on_any_server_and_no_other_request_does(project, server, client, outside):
    retry = {"x-stainless-retry-count": "1"}
    answer(client, "talker", False)
    other_server = client.with_options(base_url=f"{project.serve().url}/v1")
    assert answer(other_server, "talker", True, extra_headers=retry) == "re: hi"
    assert len(runs(server)) == 1

    answer(client, "talker", False)
    answer(client, "talker", False, user="ann", extra_headers=retry)
    answer(client, "talker", False, [{"role": "user", "content": "ho"}], extra_headers=retry)
    assert len(runs(server)) == 4


def test_a_key_starts_one_run(client, outside):
    assert {answer(client, "talker", stream, extra_headers={"idempotency-key": "k"}) for stream in (False, True)} == {
        "re: hi"
    }
    assert len(outside.requests) == 1


def test_text_streams_as_it_is_written(client, outside):
    seen = threading.Event()
    outside.model = lambda messages: streams("Hello, ", seen, "you")
    chunks = client.chat.completions.create(
        model="talker", messages=HI, stream=True, stream_options={"include_usage": True}
    )
    first = next(text for chunk in chunks if (text := chunk.choices[0].delta.content))
    seen.set()
    *middle, last, usage = chunks
    assert first != "Hello, you" == first + "".join(chunk.choices[0].delta.content for chunk in middle)
    assert (last.choices[0].finish_reason, usage.usage.total_tokens) == ("stop", 15)


def test_the_client_can_put_a_stream_together(client, outside):
    seen = threading.Event()
    outside.model = lambda messages: streams("Hello, ", seen, "you")
    with client.chat.completions.stream(model="talker", messages=HI) as stream:
        next(event for event in stream if event.type == "content.delta" and event.delta)
        seen.set()
        message = stream.get_final_completion().choices[0].message
    assert (message.role, message.content) == ("assistant", "Hello, you")


@pytest.mark.parametrize("stream", [False, True])
def test_at_a_gate_the_answer_links_to_the_run(client, server, outside, stream):
    outside.model = lambda messages: says("done") if messages[-1]["role"] == "tool" else calls(deploy={})
    text = answer(client, "deployer", stream)
    [run] = runs(server)
    assert "deploy" in text and text.endswith(f"{server.url}/#/runs/{run['id']}") and not outside.hits("/deploy")
    decide(server, run["id"])
    assert server.reaches(run["id"], "completed")["output"] == "done"


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_is_an_error_that_is_not_retried(client, server, outside, stream):
    outside.model = lambda messages: (400, {"error": {"message": "out of tea"}})
    with pytest.raises(openai.APIError, match="out of tea"):
        answer(client, "talker", stream)
    assert [run["status"] for run in runs(server)] == ["failed"]


@pytest.mark.parametrize("cut", [0, 8])
def test_a_credential_is_replaced_in_a_stream_too(client, outside, cut):
    seen = threading.Event()
    outside.model = lambda messages: streams("The key is ", seen, TOKEN[:cut], TOKEN[cut:])
    chunks = client.chat.completions.create(model="talker", messages=HI, stream=True)
    next(chunk for chunk in chunks if chunk.choices[0].delta.content)
    seen.set()
    assert TOKEN not in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


@pytest.mark.parametrize("stream", [False, True])
def test_clients_that_hang_up_give_their_places_back(project, stream):
    server = serve(project, "--concurrency", "0", talker=TALKER)
    events = f"/v1/runs/{start(server, 'talker')}/events?follow=false"
    body = json.dumps({"model": "talker", "messages": HI, "stream": stream}).encode()
    head = "POST /v1/chat/completions", f"content-length: {len(body)}", "idempotency-key: one"
    peers = [begin(server, *head) for _ in range(512)]
    for peer in peers:
        peer.sendall(body)
    until(lambda: server.send(events).status == 429 or peers.append(begin(server, *head)) or peers[-1].sendall(body))
    for peer in peers:
        peer.close()
    until(lambda: server.send(events).status == 200, seconds=30)


def test_a_stream_does_not_tell_a_user_why_the_server_has_failed(project, outside):
    server, release = serve(project, talker=TALKER), threading.Event()
    outside.model = lambda messages: streams("Hel", release, "lo")
    token = server.send("/v1/tokens", {"user": "ann", "flows": ["talker"]}).json["token"]
    asked = {"model": "talker", "messages": HI, "stream": True}
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.send, "/v1/chat/completions", asked, {"authorization": f"Bearer {token}"})
        until(lambda: outside.requests)
        Tables(project).damage(runs(server)[0]["id"], "entry", lambda entry: b"{")
        release.set()
    last = json.loads(answer.result().text.rsplit("data: ", 1)[1])
    assert last["detail"] == "the server cannot answer this now; try again shortly"


def test_the_link_to_a_run_has_the_servers_public_address(project, outside):
    project.env["STEPKEEP_PUBLIC_URL"], outside.model = "https://runs.example.com", lambda messages: calls(deploy={})
    answered = serve(project, deployer=DEPLOYER).send("/v1/chat/completions", {"model": "deployer", "messages": HI})
    assert "https://runs.example.com/#/runs/" in answered.json["choices"][0]["message"]["content"]
