"""What a model is sent: by its family, by what it has refused, and of tools' schemas and earlier turns."""

import json

import pytest
from jsonschema import Draft202012Validator
from standin import Turn, calling, error, format_of, tool

SAMPLING = {"temperature": 0.2, "top_p": 0.9, "frequency_penalty": 0.1}


def sampling_in(body):
    fields = {name.replace("_", "").lower() for name in body.get("generationConfig", body)}
    return [name for name in SAMPLING if name.replace("_", "") in fields]


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("vllm:qwen3", list(SAMPLING)),
        ("openai:gpt-5.4", list(SAMPLING)),
        ("openai:gpt-5", []),
        ("openai:gpt-6-astra", []),
        ("openai:o3", []),
        ("openrouter:anthropic/claude-opus-4.7", []),
        ("google:gemini-3-pro", ["temperature", "top_p"]),
    ],
)
def test_a_family_is_not_sent_what_it_refuses_and_the_run_says_so(provider, model, sent):
    warnings = " ".join(provider.run(model, llm=SAMPLING)["warnings"])
    assert [sampling_in(body) for body in provider.bodies] == [sent]
    assert [name for name in SAMPLING if f"`{name}`" not in warnings] == sent


@pytest.mark.parametrize(
    ("model", "more", "sent"),
    [
        ("claude-opus-4-7", {}, []),
        ("claude-sonnet-4-6", {}, ["temperature"]),
        ("claude-sonnet-4-6", {"reasoning_effort": "low"}, []),
    ],
)
def test_claude_gets_at_most_one_of_temperature_and_top_p(provider, model, more, sent):
    run = provider.run(f"anthropic:{model}", llm={"temperature": 0.2, "top_p": 0.9, **more})
    assert (sampling_in(provider.bodies[0]), len(run["warnings"])) == (sent, 2 - len(sent))


@pytest.mark.parametrize("model", ["anthropic:claude-opus-4-7", "openai-responses:gpt-6-astra"])
def test_a_penalty_that_the_format_lacks_is_warned_of_too(provider, model):
    run = provider.run(model, llm={"frequency_penalty": 0.1})
    assert sampling_in(provider.bodies[0]) == []
    assert "frequency_penalty" in " ".join(run["warnings"])


def test_older_models_get_their_effort_as_a_budget(provider):
    for model in ["anthropic:claude-haiku-4-5", "google:gemini-2.5-flash", "anthropic:claude-sonnet-4-6"]:
        provider.run(model, llm={"reasoning_effort": "high"})
    haiku, flash, sonnet = provider.bodies
    assert 1024 <= haiku["thinking"]["budget_tokens"] < haiku["max_tokens"] and "output_config" not in haiku
    assert list(flash["generationConfig"]["thinkingConfig"]) == ["thinkingBudget"]
    assert (sonnet["thinking"], sonnet["output_config"]) == ({"type": "adaptive"}, {"effort": "high"})


def test_a_budget_for_thinking_is_always_below_the_limit(provider):
    provider.run("anthropic:claude-haiku-4-5", llm={"reasoning_effort": "low", "maxTokens": 1000})
    body = provider.bodies[0]
    assert body.get("thinking", {}).get("budget_tokens", 0) < body["max_tokens"] == 1000


def test_a_claude_that_thinks_unasked_has_room_for_it(provider):
    for model in ["claude-sonnet-5-6", "claude-opus-4-7"]:
        provider.run(f"anthropic:{model}")
    assert [body["max_tokens"] for body in provider.bodies] == [64_000, 8192]


def test_refused_fields_are_dropped_or_renamed_with_a_warning_and_not_sent_again(provider):
    provider.refuses = lambda request: next(
        (error(f"Unsupported parameter: '{name}'") for name in ["temperature", "max_tokens"] if name in request.json),
        None,
    )
    run = provider.run("vllm:new", calling(look={}), tools=[tool()], llm={**SAMPLING, "maxTokens": 50})
    _, _, taken, next_turn = provider.bodies
    for body in taken, next_turn:
        assert (sampling_in(body), body["max_completion_tokens"]) == (["top_p", "frequency_penalty"], 50)
    assert [sum(words in it for it in run["warnings"]) for words in ["`temperature`", "limit on tokens"]] == [1, 1]


def test_a_refusal_is_remembered_across_runs_for_that_model_and_those_settings_only(project, provider):
    provider.refuses = lambda request: request.json.get("temperature") == 0.2 and error("temperature must be 1")
    for name, model, temperature in [("low", "a", 0.2), ("one", "a", 1), ("other", "b", 0.2)]:
        project.write(
            name, "Agent", f"role: clerk\nllm: {{provider: vllm, model: {model}, temperature: {temperature}}}"
        )
    service = project.serve()
    for name in ["low", "low", "one", "other"]:
        run = service.send("/v1/runs", {"flow": name, "input": {"message": "go"}}).json
        assert bool(service.reaches(run["id"], "completed")["warnings"]) == (name != "one")
    assert [body.get("temperature") for body in provider.bodies] == [0.2, None, None, 1, 0.2, None]


def test_the_limit_on_tokens_is_never_dropped(provider):
    provider.refuses = lambda request: error("Unsupported parameters: max_tokens, max_completion_tokens")
    run = provider.run("vllm:new", llm={"maxTokens": 50}, status=1)
    assert "Unsupported parameters" in run["error"]["message"]
    assert [body.get("max_tokens") or body["max_completion_tokens"] for body in provider.bodies] == [50, 50]


def test_a_refusal_that_asks_for_responses_gets_them_from_then_on(provider):
    advice = error("Function tools are not supported for this model in /v1/chat/completions. Use /v1/responses.")
    provider.refuses = lambda request: format_of(request) == "chat" and advice
    run = provider.run("openai:gpt-6-astra", calling(look={"id": 1}), tools=[tool()])
    assert [request.path for request in provider.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]
    assert provider.tool_calls == [{"id": 1}] and "Responses" in run["warnings"][0]


def by(name, schema):
    return {"type": "object", "properties": {name: schema}, "required": [name]}


@pytest.mark.parametrize(
    ("model", "sent_in"),
    [
        ("openai:m", lambda tool: tool["function"]["parameters"]),
        ("openai-responses:m", lambda tool: tool["parameters"]),
        ("anthropic:m", lambda tool: tool["input_schema"]),
        ("google:m", lambda tool: tool["functionDeclarations"][0]["parametersJsonSchema"]),
    ],
)
def test_a_schema_is_folded_for_the_provider_and_calls_are_checked_against_the_original(provider, model, sent_in):
    either = {"anyOf": [by("id", {"type": "integer"}), by("tags", {"type": "array"})]}
    provider.run(model, calling(look={}), calling(look={"tags": ["a"]}), tools=[tool(parameters=either)])
    sent = sent_in(provider.bodies[0]["tools"][0])
    assert (sent["type"], "anyOf" in sent) == ("object", False)
    assert sent["properties"] == {"id": {"type": "integer"}, "tags": {"type": "array", "items": {}}}
    assert Draft202012Validator(sent).is_valid({})
    assert provider.tool_calls == [{"tags": ["a"]}]


def test_a_reference_into_a_folded_branch_still_leads_somewhere(provider):
    """Generators write a schema's second use as a pointer to its first."""
    either = {"anyOf": [by("home", {"type": "string"}), by("work", {"$ref": "#/anyOf/0/properties/home"})]}
    provider.run("openai:m", calling(look={"work": "Oslo"}), tools=[tool(parameters=either)])
    assert provider.tool_calls == [{"work": "Oslo"}]
    sent = Draft202012Validator(provider.bodies[0]["tools"][0]["function"]["parameters"])
    assert sent.is_valid({"work": "Oslo"}) and not sent.is_valid({"work": 1})


def test_a_name_that_anthropic_would_refuse_is_respelled_and_restored(provider):
    paged = tool(parameters=by("page[size]", {"type": "integer"}))
    provider.run("anthropic:m", calling(look={"page_size_": 2}), tools=[paged])
    assert provider.bodies[0]["tools"][0]["input_schema"] == by("page_size_", {"type": "integer"})
    assert provider.tool_calls == [{"page[size]": 2}]


def said_by_model(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


@pytest.mark.parametrize(("model", "refusals"), [("deepseek-v4-pro", 0), ("deepseek-reasoner", 1)])
def test_deepseek_gets_reasoning_on_each_turn_with_calls(provider, model, refusals):
    provider.refuses = lambda request: (
        not all(message.get("reasoning_content") for message in said_by_model(request.json))
        and error("The `reasoning_content` in the thinking mode must be passed back to the API.")
    )
    provider.run(f"deepseek:{model}", calling("I should look.", look={}), calling(look={}), tools=[tool()])
    assert len(provider.requests) == 3 + refusals
    assert said_by_model(provider.bodies[-1])[0]["reasoning_content"] == "I should look."


def test_an_empty_turn_is_never_sent_back_empty(provider):
    provider.run("mistral:m", Turn(""), Turn(""), args=["go", "--topic", "t"])
    provider.run("mistral:m", args=["again", "--topic", "t"])
    earlier = said_by_model(provider.bodies[-1])
    assert earlier and all(message["content"].strip() for message in earlier)


def test_stale_thinking_is_refused_once_and_newer_thinking_still_goes_back(provider):
    model, topic = "anthropic:claude-opus-5-6", ["go", "--topic", "t"]
    provider.run(model, calling("stale", look={}), tools=[tool()], args=topic)
    assert '"stale"' in provider.requests[-1].text
    provider.outside.requests.clear()
    provider.refuses = lambda request: '"stale"' in request.text and error("Invalid `signature` in `thinking` block")
    provider.run(model, calling("fresh", look={}), tools=[tool()], role="You are edited.", args=topic)
    provider.run(model, tools=[tool()], role="You are edited.", args=topic)
    seals = [[seal for seal in ["stale", "fresh"] if json.dumps(seal) in it.text] for it in provider.requests]
    assert seals == [["stale"], [], ["fresh"], ["fresh"]]
