"""Each request of a task stays within the window, however long the task and however large a result."""

import json
import re
import threading

import pytest
from harness import calls, says, turn
from work import agent, chats, put, replays, results

TOOLS = """
limits: {model_calls: 1000}
tools:
  - {type: http, name: read, endpoint: '${API}/read', parameters: {type: object}}
  - {type: http, name: edit, method: POST, endpoint: '${API}/edit', idempotent: true, parameters: {type: object}}
"""
TASK = "Mend the build."
BYTES_PER_TOKEN = 3


def windowed(project, tokens, more=""):
    return agent(project, f"{TOOLS}state: {{context_window: {{max_tokens: {tokens}{more}}}}}")


def text_size(chat):
    """What a provider counts, less its own framing."""
    made = [call["function"]["arguments"] for message in chat["messages"] for call in message.get("tool_calls", [])]
    said = [message["content"] or "" for message in chat["messages"]]
    tools = [str(part) for tool in chat.get("tools", []) for part in tool["function"].values()]
    return len("".join([*made, *said, *tools]).encode())


def unchanged_share(sent):
    """Of all bytes, those in the tools and the whole messages that a request begins with as the one before did."""
    parts = [[json.dumps(part) for part in [chat.get("tools"), *chat["messages"]]] for chat in sent]
    same = 0
    for before, after in zip(parts, parts[1:], strict=False):
        for old, new in zip(before, after, strict=False):
            if old != new:
                break
            same += len(new)
    return same / sum(len(part) for request in parts for part in request)


class Coder:
    """It learns its place from the request alone, as a model would. Every fifth call is a write."""

    def __init__(self, turns):
        self.turns = turns

    def __call__(self, messages):
        if "summarise conversations" in messages[0]["content"]:
            return says("So far the parser is mended.")
        made = [json.loads(call["function"]["arguments"]) for it in messages for call in it.get("tool_calls", [])]
        step = made[-1]["step"] + 1 if made else 1
        return says("done") if step > self.turns else calls(**{"read" if step % 5 else "edit": {"step": step}})


def thirty_kilobytes(request):
    return f"{request.path} {request.text} " + "let x = 1;\n" * 2730


def test_300_turns_of_30_kb_stay_in_the_window_keep_their_prefix_survive_a_kill_and_replay(project, outside):
    coder, reached, killed = Coder(300), threading.Event(), threading.Event()

    def model(messages):
        if len(outside.hits("/edit")) == 31 and not reached.is_set():
            reached.set()
            killed.wait(60)
        return coder(messages)

    outside.model, outside.api = model, thirty_kilobytes
    process = project.spawn("run", windowed(project, 30_000), TASK, "--id", "r", "--mode", "auto")
    assert reached.wait(100), process.said()
    process.kill()
    process.wait()
    killed.set()
    cut_off = len(chats(outside))
    assert project.run("resume", "r")["output"] == "done"

    sent = chats(outside)
    assert sent[cut_off] == sent.pop(cut_off - 1)
    assert len(sent) == 301 and max(map(text_size, sent)) <= 30_000 * BYTES_PER_TOKEN
    assert all(chat["messages"][1]["content"] == TASK for chat in sent)
    assert unchanged_share(sent) >= 0.8
    writes = list(range(5, 301, 5))
    assert [request.json["step"] for request in outside.hits("/edit")] == writes
    last = json.dumps(sent[-1]["messages"]).replace("\\", "").replace(": ", ":")
    assert [step for step in writes if f'{{"step":{step}}}' not in last] == []
    assert replays(project, outside, "r")


def test_old_work_is_summarised_if_the_agent_asks_for_that(project, outside):
    outside.model, outside.api = Coder(30), thirty_kilobytes
    run = project.run("run", windowed(project, 8000, ", strategy: summarization"), TASK, "--mode", "auto")
    sent = chats(outside)
    assert "So far the parser is mended." in json.dumps(sent[-1]) and "Do not repeat them" in json.dumps(sent[-1])
    assert max(map(text_size, sent)) <= 8000 * BYTES_PER_TOKEN
    assert replays(project, outside, run["id"])


def test_a_window_of_messages_holds_too(project, outside):
    outside.model = Coder(40)
    project.run(
        "run", agent(project, f"{TOOLS}state: {{context_window: {{max_messages: 10}}}}"), TASK, "--mode", "auto"
    )
    assert max(len(chat["messages"]) - 1 for chat in chats(outside)) <= 10 and len(outside.hits("/edit")) == 8


def test_a_long_turn_leaves_room_for_the_next_on_its_topic(project, outside):
    outside.model, outside.api = Coder(30), thirty_kilobytes
    project.run("run", windowed(project, 8000), TASK, "--mode", "auto", "--topic", "t")
    outside.model = lambda messages: says("The parser.")
    project.run("run", "agent.yaml", "What did you change?", "--topic", "t")
    last = chats(outside)[-1]
    assert text_size(last) <= 8000 * BYTES_PER_TOKEN and TASK in json.dumps(last) and ". edit " in json.dumps(last)


@pytest.mark.parametrize("window", [10_000, None])
def test_a_large_result_keeps_its_ends_and_the_rest_is_read_by_range(project, outside, window):
    whole = "".join(f"line {number} é\n" for number in range(20_000))
    outside.api, parts = lambda request: whole, []

    def model(messages):
        if not results(messages):
            return calls(read={})
        last = results(messages)[-1]
        if gap := re.search(r"call read_result with id (\d+) and from (\d+)", last):
            assert last.startswith("line 0 é") and last.endswith("line 19999 é\n")
            return calls(read_result={"id": int(gap[1]), "from": 0})
        part, end, size = re.fullmatch(r"(?s)(.*)\n\[These are bytes \d+ to (\d+) of (\d+)\.\]", last).groups()
        parts.append(part)
        return says("done") if end == size else calls(read_result={"id": 1, "from": int(end)})

    outside.model = model
    run = project.run("run", windowed(project, window) if window else agent(project, TOOLS), TASK)
    assert "".join(parts) == whole and len(outside.hits("/read")) == 1
    offered = [[tool["function"]["name"] for tool in chat["tools"]] for chat in chats(outside)]
    assert offered[:2] == [["read", "edit"], ["read", "edit", "read_result"]]
    assert replays(project, outside, run["id"])


def test_many_large_results_of_one_turn_share_the_window(project, outside):
    made = [{"id": f"c{n}", "function": {"name": "read", "arguments": f'{{"n": {n}}}'}} for n in range(12)]
    outside.model = lambda messages: says("done") if results(messages) else turn({"tool_calls": made})
    outside.api = thirty_kilobytes
    project.run("run", windowed(project, 10_000), TASK)
    last = chats(outside)[-1]
    assert len(results(last["messages"])) == 12 and text_size(last) <= 10_000 * BYTES_PER_TOKEN


def test_a_result_that_overflows_the_models_context_does_not_fail_the_run(project, outside):
    def model(messages):
        if len(json.dumps(messages)) > 12_000:
            return 400, {"error": {"message": "too long", "code": "context_length_exceeded"}}
        return says("done") if results(messages) else calls(read={})

    outside.model, outside.api = model, lambda request: "x" * 5_000_000
    run = project.run("run", agent(project, TOOLS), TASK)
    assert run["output"] == "done" and any("overflowed" in warning for warning in run["warnings"])
    assert len(outside.hits("/read")) == 1 and replays(project, outside, run["id"])


def test_a_loaded_skill_outlasts_the_work_around_it(project, outside):
    put(project, {"skills/style/SKILL.md": "---\ndescription: How we write.\n---\nIndent by four."})
    coder = Coder(30)

    def model(messages):
        return calls(load_skill={"name": "style", "step": 0}) if len(messages) == 2 else coder(messages)

    outside.model, outside.api = model, thirty_kilobytes
    spec = f"skills: skills{TOOLS}state: {{context_window: {{max_tokens: 8000}}}}"
    project.run("run", agent(project, spec), TASK, "--mode", "auto")
    assert "left out to save room" in json.dumps(chats(outside)[-1])
    assert all("Indent by four." in json.dumps(chat) for chat in chats(outside)[1:])


def test_a_window_that_the_prompt_alone_fills_is_warned_of(project, outside):
    run = project.run("run", windowed(project, 100), "word " * 200)
    assert "raise `max_tokens` in `context_window`" in run["warnings"][0]
