"""Every request fits the types of its vendor's official SDK."""

import json

import pytest
from media import encoded, pdf, png
from sdk_types import faults
from standin import Turn, calling, format_of, tool

CHAT, RESPONSES = "openai-chat:gpt-4.1", "openai-responses:gpt-5.4"
CLAUDE, GEMINI = "anthropic:claude-sonnet-5-6", "google:gemini-3-pro"
SEAL = "c2VhbGVk"
SETTINGS = {"temperature": 0.2, "topP": 0.9, "maxTokens": 4000, "frequencyPenalty": 0.1, "presencePenalty": 0.1}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}


def misfits(provider):
    return [fault for request in provider.requests for fault in faults(format_of(request), request.json)]


def loop(provider, model):
    """History, two calls of which one fails, an empty answer and a last one."""
    # OpenAI's own chats have no reasoning to send back.
    first = Turn("I will look.", [("look", {"id": 1}), ("nonesuch", {})], seal=None if model == CHAT else SEAL)
    history = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "Good day."}]
    args = ["--input", json.dumps({"message": "go", "history": history})]
    llm = {**SETTINGS, "reasoning_effort": "low"}
    return provider.run(model, first, calling(look={"id": 2}), Turn(""), tools=[tool()], llm=llm, args=args)


@pytest.mark.parametrize(
    "model", [CHAT, RESPONSES, CLAUDE, "anthropic:claude-haiku-4-5", GEMINI, "google:gemini-2.5-flash"]
)
def test_a_tool_loop_with_history_reasoning_and_settings_fits(provider, model):
    assert loop(provider, model)["output"] == "done"
    assert (len(provider.requests), misfits(provider)) == (4, [])
    last = provider.requests[-1].text
    assert "Good day." in last and last.count("tool result") == 2
    assert model == CHAT or SEAL in last


@pytest.mark.parametrize(
    ("model", "place"),
    [(CHAT, "response_format"), (RESPONSES, "text"), (CLAUDE, "output_config"), (GEMINI, "generationConfig")],
)
def test_an_output_schema_is_sent_natively_and_fits(provider, model, place):
    assert provider.run(model, Turn('{"n": 1}'), output_schema=SCHEMA)["output"] == {"n": 1}
    assert json.dumps(SCHEMA, sort_keys=True) in json.dumps(provider.bodies[0][place], sort_keys=True)
    assert misfits(provider) == []


@pytest.mark.parametrize("model", [CHAT, RESPONSES, CLAUDE, GEMINI])
def test_a_conversation_taken_over_from_another_provider_fits_and_lacks_its_reasoning(provider, model):
    provider.refuses = lambda request: '"other"' in request.text and provider.tool_calls and (404, "gone")
    provider.run("vllm:other", calling(SEAL, look={"id": 1}), tools=[tool()], llm={"fallback_models": [model]})
    last = provider.requests[-1]
    assert "tool result" in last.text and SEAL not in last.text
    assert faults(format_of(last), last.json) == []


@pytest.mark.parametrize("model", [CHAT, RESPONSES, CLAUDE, GEMINI, "google:gemini-2.5-flash"])
def test_images_and_pdfs_fit_in_a_message_and_in_a_result(provider, project, model):
    files = {"a.png": png(), "b.pdf": pdf("b"), "c.png": png(seed=1), "d.pdf": pdf("d")}
    for name, content in files.items():
        (project.folder / name).write_bytes(content)
    reads = Turn(calls=[("read_file", {"path": "c.png"}), ("read_file", {"path": "d.pdf"})])
    args = ["go", "--attach", "a.png", "--attach", "b.pdf"]
    run = provider.run(model, reads, tools=[{"type": "files", "root": "."}], args=args)
    assert (run["warnings"], misfits(provider)) == ([], [])
    assert [provider.requests[-1].text.count(encoded(content)) for content in files.values()] == [1] * 4


@pytest.mark.parametrize("effort", ["none", "minimal", "xhigh", "max"])
@pytest.mark.parametrize("model", [RESPONSES, CLAUDE, GEMINI])
def test_each_reasoning_effort_is_sent_as_one_that_the_vendor_has(provider, model, effort):
    provider.run(model, llm={"reasoning_effort": effort})
    assert misfits(provider) == []


def test_an_older_claude_is_sent_nothing_beyond_the_sdk_but_its_temperature(provider):
    """The SDK has dropped that field, and these models still take it."""
    provider.run("anthropic:claude-haiku-4-5", llm=SETTINGS)
    assert misfits(provider) == ["/temperature: unknown"]


CORRUPTIONS = {
    CHAT: {
        "/max_output_tokens": 5,
        "/temperature": "0.2",
        "/messages/4/tool_calls/0/function/arguments": {},
        "/messages/5/name": "look",
        "/tools/0/function/name": None,
    },
    RESPONSES: {"/store": 0, "/input/3/signature": "x", "/input/5/arguments": {}, "/tools/0/strict": None},
    CLAUDE: {
        "/max_tokens": None,
        "/thinking/type": "on",
        "/messages/3/content/2/input": "{}",
        "/messages/4/content/0/name": "look",
    },
    GEMINI: {
        "/stream": True,
        "/generationConfig/maxOutputTokens": "5",
        "/generationConfig/thinkingConfig/thinkingLevel": "SOME",
        "/contents/3/parts/1/functionCall/arguments": {},
    },
}


@pytest.mark.parametrize("model", CORRUPTIONS)
def test_the_check_rejects_an_unknown_missing_or_mistyped_field_at_any_depth(provider, model):
    loop(provider, model)
    request = provider.requests[-1]
    assert faults(format_of(request), request.json) == []
    for pointer, value in CORRUPTIONS[model].items():
        holder = body = request.json
        *path, name = pointer.split("/")[1:]
        for step in path:
            holder = holder[int(step) if step.isdigit() else step]
        holder[name] = value
        if value is None:
            del holder[name]
        assert faults(format_of(request), body), pointer
