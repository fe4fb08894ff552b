"""Stepkeep's own MCP server, with the official Python client in both revisions and the official TypeScript client."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, TOKEN, Service, calls, says, until
from manual import blocks
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.types import ElicitResult
from people import customer, named
from served import ASK, CALL, DEPLOYER, ECHO, READ, TALKER, decide, hold, runs, serve, start

SIZE = "{type: object, required: [size], properties: {size: {enum: [S, M], type: string}}}"
ORDER = f"steps: {{pick: {{start: true, ask: Which size?, schema: {SIZE}}}}}"

both_revisions = pytest.mark.parametrize("mode", ["auto", "legacy"])


def talk(server, conversation, **options):
    """`server` is one that listens, or how to start one."""
    if isinstance(server, Service):
        server, options = f"{server.url}/mcp", options | {"auth": BearerAuth(getattr(server, "token", TOKEN))}

    async def connected():
        async with Client(server, **options) as client:
            return await conversation(client)

    return asyncio.run(asyncio.wait_for(connected(), 60))


def call(server, tool, arguments=None, **options):
    return talk(server, lambda client: client.call_tool(tool, arguments), **options)


def on_stdio(project, *args):
    return StdioServerParameters(command=project.binary, args=["mcp", ".", *args], env=project.env, cwd=project.folder)


def restarted(project, server):
    server.process.kill()
    server.process.wait()
    return Service(project.spawn("serve", ".", "--listen", server.url.removeprefix("http://")))


def answering(*results, asked=None):
    left = iter(results)

    async def answer(_, request):
        if asked is not None:
            asked.append(request)
        return next(left)

    return answer


@both_revisions
def test_a_flow_is_a_tool_with_its_schema_and_reports_progress(project, mode):
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    project.write("call", "Flow", f"description: Calls.\ninput: {json.dumps(schema)}\n{CALL}")
    project.write("double", "Flow", "input: {type: integer}\nsteps: {a: {start: true, value: '{{ input * 2 }}'}}")
    notes = []

    async def note(progress, total, message):
        notes.append(message)

    async def conversation(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["call"].description == "Calls." and tools["call"].input_schema["required"] == ["n"]
        assert (await client.call_tool("double", {"input": 4})).structured_content["output"] == 8
        unfit = await client.call_tool("call", {"n": "one"})
        assert unfit.is_error and "integer" in unfit.content[0].text
        with pytest.raises(MCPError, match="did you mean `double`"):
            await client.call_tool("doble")
        return await client.call_tool("call", {"n": 1}, progress_callback=note)

    result = talk(on_stdio(project), conversation, mode=mode)
    assert result.content[0].text == "ok" and notes == ["Step call", "Calling call"]
    assert result.structured_content.keys() == json.loads(blocks("docs/reference/mcp-server.md", "json")[1]).keys()
    assert len(project.run("runs")) == 2


def test_calls_on_one_topic_are_one_conversation(project, outside):
    project.write("talker", "Agent", TALKER)
    for message in "One", "Two":
        call(on_stdio(project, "--user", "ann"), "talker", {"message": message, "topic": "t"})
    assert [message["content"] for message in outside.requests[-1].json["messages"][1:]] == ["One", "re: One", "Two"]
    assert {run["user"] for run in project.run("runs")} == {"ann"}


def test_a_run_that_fails_is_an_error_for_the_model_to_read(project, outside):
    outside.api = lambda _: (400, "no such order")
    result = call(serve(project, call=CALL), "call")
    assert result.is_error and "no such order" in result.content[0].text
    assert result.structured_content["status"] == "failed"


@both_revisions
def test_a_question_is_a_form(project, mode):
    server, asked = serve(project, order=ORDER, why=ASK), []

    def order(result, flow="order"):
        return call(server, flow, mode=mode, elicitation_callback=answering(result, asked=asked)).structured_content

    assert order(ElicitResult(action="accept", content={"size": "M"}))["output"] == {"size": "M"}
    assert asked[0].message == "Which size?" and asked[0].requested_schema["properties"]["size"]["enum"] == ["S", "M"]
    assert order(ElicitResult(action="accept", content={"answer": "Yes"}), "why")["output"] == "Yes"
    assert order(ElicitResult(action="decline"))["output"]["approved"] is False
    assert order(ElicitResult(action="cancel"))["status"] == "waiting"


def test_a_client_with_no_forms_answers_with_a_tool(project):
    server = serve(project, order=ORDER)
    waiting = call(server, "order").structured_content
    question = {"run": waiting["run"], "question": waiting["questions"][0]["id"]}
    assert call(server, "answer_run", question | {"answer": {"size": "XL"}}).is_error
    assert call(server, "answer_run", question | {"answer": {"size": "S"}}).structured_content["output"] == {
        "size": "S"
    }


@both_revisions
@pytest.mark.parametrize(
    "step",
    [
        "approve: Pay?",
        "ask: Pay?, route: [{if: output.approved, emit: paid}, {emit: unpaid}]",
        f"ask: Which size?, schema: {SIZE}, approvers: {{group: finance}}",
    ],
)
def test_no_client_decides_what_is_for_the_inbox(project, mode, step):
    after = "b: {listen: [paid, unpaid], value: 1}" if "route" in step else ""
    server, asked = serve(project, pay=f"steps: {{a: {{start: true, {step}}}, {after}}}"), []
    result = call(server, "pay", mode=mode, elicitation_callback=answering(asked=asked))
    run = result.structured_content["run"]
    assert "inbox" in result.content[0].text and not asked and not result.structured_content["questions"]
    for answer in {"approved": True}, "yes":
        assert call(server, "answer_run", {"run": run, "question": "g1", "answer": answer}).is_error
    assert server.send(f"/v1/runs/{run}").json["status"] == "waiting"


@both_revisions
def test_the_python_client_finishes_a_run_across_a_restart(project, outside, any_store, mode):
    outside.model = lambda messages: says("Deployed.") if messages[-1]["role"] == "tool" else calls(deploy={})
    server = serve(project, deployer=DEPLOYER)

    async def conversation(client):
        run = (await client.call_tool("deployer", {"message": "Go"})).structured_content["run"]
        decide(await asyncio.to_thread(restarted, project, server), run)
        return await client.call_tool("get_run", {"run": run})

    assert talk(server, conversation, mode=mode, keep_open_on_network_error=True).content[0].text == "Deployed."
    assert len(outside.hits("/deploy")) == 1


def test_the_typescript_client_finishes_a_task_across_a_restart(project, outside, any_store):
    steps = f"ok: {{start: true, approve: Order?}}, pick: {{listen: ok, ask: Which size?, schema: {SIZE}}}"
    server = serve(project, order=f"steps: {{{steps}}}")
    script = [os.environ["MCP_NODE"], Path(__file__).with_name("task_client.mjs"), ROOT / "target/mcp-client"]
    client = subprocess.Popen([*script, f"{server.url}/mcp", TOKEN], stdin=-1, stdout=-1, text=True)
    project.processes.append(client)
    run = client.stdout.readline().strip()
    decide(restarted(project, server), run)
    task = json.loads(client.communicate("go on\n", timeout=60)[0])
    assert (task["status"], task["result"]["structuredContent"]["output"]) == ("completed", {"size": "M"})


def test_a_call_that_was_cut_off_joins_its_run_when_it_is_sent_again(project, outside):
    server, release = serve(project, call=READ), hold(outside)

    async def cut_off(client):
        calling = asyncio.create_task(client.call_tool("call", {"n": 1}))
        await asyncio.to_thread(until, lambda: outside.requests)
        await asyncio.to_thread(restarted, project, server)
        with pytest.raises(MCPError):
            await calling

    talk(server, cut_off, keep_open_on_network_error=True)
    release.set()
    again, anew = (call(server, "call", {"n": 1}).structured_content["run"] for _ in range(2))
    assert [run["id"] for run in runs(server)] == [anew, again] and outside.requests[0].json == {"run": again}


def test_a_key_starts_one_run_for_each_caller(project):
    server = serve(project, echo=ECHO)
    keyed = {"n": 1, "idempotency_key": "k"}
    first, second = (call(server, "echo", keyed).structured_content for _ in range(2))
    assert first == second and first["output"] == {"n": 1}
    assert "other arguments" in call(server, "echo", keyed | {"n": 2}).content[0].text
    assert call(named(project, server, "bob", "operator"), "echo", keyed).structured_content["run"] != first["run"]


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "auto"), ("stdio", "legacy"), ("http", "legacy")])
def test_cancelling_a_call_cancels_its_run(project, outside, transport, mode):
    project.write("call", "Flow", READ)
    release = hold(outside)

    async def conversation(client):
        calling = asyncio.create_task(client.call_tool("call"))
        await asyncio.to_thread(until, lambda: outside.requests)
        calling.cancel()
        await asyncio.to_thread(until, lambda: project.run("runs", "--status", "cancelled"), 20)

    talk(on_stdio(project) if transport == "stdio" else project.serve(), conversation, mode=mode)
    release.set()


def test_a_caller_reaches_only_what_their_role_allows(project):
    server = serve(project, order=ORDER, echo=ECHO)
    cy, dee = (customer(server, name, "order") for name in ("cy", "dee"))
    listed = talk(cy, lambda client: client.list_tools()).tools
    assert [tool.name for tool in listed] == ["order", "get_run", "answer_run", "cancel_run"]
    run = call(cy, "order").structured_content["run"]
    assert call(dee, "get_run", {"run": run}).is_error and call(dee, "cancel_run", {"run": run}).is_error
    assert call(named(project, server, "vic", "viewer"), "echo").is_error
    assert call(server, "cancel_run", {"run": start(server, "order")}).is_error
    assert call(cy, "cancel_run", {"run": run}).structured_content["status"] == "cancelled"


def test_a_request_needs_a_token_and_a_known_origin(project):
    server = serve(project, echo=ECHO)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    assert server.send("/mcp", message, headers).status == 401
    headers["authorization"] = f"Bearer {TOKEN}"
    assert server.send("/mcp", message, headers | {"origin": "https://elsewhere.example"}).status == 403
    assert server.send("/mcp", message, headers).status == 200


def test_standard_output_has_only_the_protocol(project):
    project.write("echo", "Flow", ECHO)
    (project.folder / "broken.yaml").write_text("apiVersion: stepkeep/v1\nkind: Flow\nspec: {stps: 1}")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    lines = [json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}), "not JSON"]
    done = subprocess.run(
        [project.binary, "mcp", "."], cwd=project.folder, input="\n".join(lines) + "\n", capture_output=True, text=True
    )
    assert done.returncode == 0 and "broken.yaml" in done.stderr
    assert {json.loads(line)["jsonrpc"] for line in done.stdout.splitlines()} == {"2.0"}
