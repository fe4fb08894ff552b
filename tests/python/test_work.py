"""Attachments, search, memory, the shell, skills, the window and steering, from Python."""

import contextlib
import json
import threading
from pathlib import Path

import pytest
from apps import approved, mailbox
from harness import TOKEN
from media import pdf, png
from pydantic import BaseModel
from test_hosting import served

from stepkeep import Agent, Attachment, DefinitionError, Error, Tools, approve, flow, sync, testing, tool
from stepkeep.model import Model, Reply
from stepkeep.testing import Script, call

SCAN, INVOICE = png(), pdf("Invoice 17")


def seen(request):
    return [(file.name, file.data) for message in request.messages for file in message.attachments]


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@contextlib.contextmanager
def hosted(kind, *flows):
    if kind == "client":
        with served(*flows) as url:
            yield sync.Client(url, token=TOKEN)
    else:
        with sync.Runtime("runs.db", flows=flows) as runtime:
            yield runtime


def test_a_model_gets_files_from_paths_from_bytes_and_from_a_tool():
    @tool(effect="read")
    def photo() -> Attachment:
        return Attachment.from_bytes("photo.png", png(seed=1))

    Path("scan.png").write_bytes(SCAN)
    script = Script(call(photo), "read")
    with testing.Runtime(model=script):
        files = ["scan.png", Attachment.from_bytes("i.pdf", INVOICE)]
        assert Agent("reader", "r", tools=[photo]).kickoff("Read.", attachments=files) == "read"
    assert seen(script.requests[1]) == [("scan.png", SCAN), ("i.pdf", INVOICE), ("photo.png", png(seed=1))]


def test_a_bad_file_is_refused_by_name_and_no_model_is_called():
    script = Script("read")
    with testing.Runtime(model=script) as runtime:
        for file, words in (
            (Attachment.from_bytes("a.png", SCAN[:99]), "`a.png` is damaged"),
            ("b.png", "`b.png` cannot"),
        ):
            with pytest.raises(Error, match=words):
                Agent("reader", "r").kickoff("Read.", attachments=[file])
        assert (script.requests, runtime.runs()) == ([], [])


def test_a_step_that_runs_again_does_not_need_its_file():
    reader, script = Agent("reader", "r"), Script("90 euros")

    @flow
    async def pay() -> str:
        amount = await reader.run("How much?", attachments=[Path("scan.png")])
        await approve(amount)
        return amount

    Path("scan.png").write_bytes(SCAN)
    with testing.Runtime(model=script) as runtime:
        run = runtime.start(pay)
        run.wait()
        Path("scan.png").unlink()
        assert approved(run) == "90 euros"
        testing.replay(run.export(), pay)
    assert seen(script.requests[0]) == [("scan.png", SCAN)]


class Filed(BaseModel):
    scan: Attachment


@pytest.mark.parametrize("kind", ["runtime", "client"])
def test_a_file_in_a_typed_input_is_stored_and_can_be_fetched(kind):
    @flow
    async def file(scan: Attachment) -> Filed:
        return Filed(scan=scan)

    with hosted(kind, file) as service:
        run = service.start(file, {"scan": Attachment.from_bytes("scan.png", SCAN)})
        stored = run.output().scan
        assert (stored.name, stored.data, stored["width"], run.attachment(stored)) == ("scan.png", None, 20, SCAN)


def test_an_agent_searches_loads_a_skill_and_works_in_a_shell():
    put("help/login.md", "# Resetting your Password\nChoose the link.")
    put("skills/style/SKILL.md", "---\ndescription: How we write.\n---\nBe brief.")
    script = Script(
        call("find", query="reset password"),
        call("load_skill", name="style"),
        call("shell", command="echo teal > note"),
        call("read_file", path="note"),
        "done",
    )
    tools = [Tools.search("find", "help"), Tools.shell(), Tools.files()]
    with testing.Runtime(model=script):
        Agent("worker", "r", tools=tools, skills="skills").kickoff("Go.")
    found, skill, ran, note = (message.text for message in script.requests[-1].messages if message.role == "tool")
    assert (json.loads(found)[0]["file"], skill, json.loads(ran)["exit"], note) == (
        "login.md",
        "Be brief.",
        0,
        "teal\n",
    )
    assert "How we write." in script.requests[0].system
    with pytest.raises(DefinitionError, match="must be a folder"):
        Agent("worker", "r", skills="none")


@pytest.mark.parametrize("kind", ["runtime", "client"])
def test_memories_are_listed_and_deleted(kind):
    clerk = Agent("clerk", "r", model=Script(call("remember", text="Lives in Graz"), "ok"), tools=[Tools.memory()])
    with hosted(kind, clerk) as service:
        service.start(clerk, "Hi", user="cy").output()
        [memory] = service.memories("cy")
        assert (memory.agent, memory.text, service.memories("di")) == ("clerk", "Lives in Graz", [])
        assert [service.delete_memory(user, memory.id) for user in ("di", "cy", "cy")] == [False, True, False]


def test_a_window_in_tokens_bounds_each_request():
    @tool(effect="read")
    def look(page: int) -> str:
        return "line\n" * 5000

    script = Script(*[call(look, page=page) for page in range(20)], "done")
    with testing.Runtime(model=script):
        assert Agent("worker", "r", tools=[look], context_window=4000).kickoff("Go.") == "done"
    assert max(sum(len(message.text) for message in request.messages) for request in script.requests) <= 12_000


@pytest.mark.parametrize("kind", ["runtime", "client"])
def test_a_message_interrupts_a_turn_that_waits_for_approval(kind):
    send, sent = mailbox()
    script = Script(call(send, what="x"), "Not sent.")
    clerk = Agent("clerk", "r", model=script, tools=[send])
    with hosted(kind, clerk) as service:
        run = service.start(clerk, "Send it.")
        run.wait()
        run.steer("Do not.", interrupt=True, attachments=[Attachment.from_bytes("scan.png", SCAN)])
        assert (run.output(), sent, seen(script.requests[1])) == ("Not sent.", [], [("scan.png", SCAN)])
        with pytest.raises(Error, match="completed"):
            run.steer("Too late.")


def test_an_interruption_keeps_what_a_users_own_model_has_streamed():
    shown, ended = threading.Event(), threading.Event()

    class Slow(Model):
        def complete(self, request):
            if len(request.messages) == 1:
                request.stream("Once upon")
                shown.set()
                ended.wait(60)
            return Reply(text=" / ".join(message.text for message in request.messages))

    with testing.Runtime(model=Slow()) as runtime:
        run = runtime.start(Agent("teller", "r"), "Tell.")
        assert shown.wait(60)
        run.steer("Stop.", interrupt=True)
        output = run.output()
        ended.set()
    assert output.startswith("Tell. / Once upon") and "partial" in output and output.endswith(" / Stop.")
