"""How providers' errors, partial answers and charges are read."""

import json

import pytest
from standin import Turn, candidate, error, tool


def failed(code, **fields):
    return [{"type": "response.failed", "response": {"error": {"code": code, "message": "Not this."}, **fields}}]


@pytest.mark.parametrize(
    ("model", "answer", "lead", "tries"),
    [
        ("openai-responses:m", failed("bio_policy"), "the model refused", 1),
        ("openai-responses:m", failed("invalid_prompt"), "the model refused", 1),
        ("openai-responses:m", failed("server_error"), "Not this.", 3),
        ("openai:m", error("Not this.", 429, code="project_spend_limit_exceeded"), "quota exhausted", 1),
        ("openai:m", error("Not this.", 429, code="rate_limit_exceeded"), "rate limit", 3),
        ("ollama:m", (400, {"error": "prompt too long; exceeded max context length"}), "context overflow", 1),
        ("google:m", candidate(finishReason="ESCALATION"), "the model refused", 1),
    ],
)
def test_an_error_is_named_and_tried_again_by_its_code(provider, model, answer, lead, tries):
    run = provider.run(model, *[answer] * 3, status=1)
    assert lead in run["error"]["message"] and len(provider.requests) == tries


@pytest.mark.parametrize(("code", "status"), [("server_error", 0), ("bio_policy", 1)])
def test_fallback_text_covers_an_outage_and_not_a_refusal(provider, code, status):
    run = provider.run("openai-responses:m", *[failed(code)] * 3, errorHandling={"fallback": "Later."}, status=status)
    assert run["output"] == (None if status else "Later.")


@pytest.mark.parametrize(("reason", "status"), [("API_KEY_INVALID", 0), ("FIELD_INVALID", 1)])
def test_of_geminis_400s_only_a_bad_key_fails_over(provider, reason, status):
    refusal = error("Not this.", details=[{"reason": reason}])
    provider.run("google:m", refusal, llm={"fallback_models": ["openai:m"]}, status=status)
    assert len(provider.requests) == 2 - status


UNFINISHED = candidate({"text": "One, "}, finishReason="CONTINUATION", continuationToken="bW9yZQ==")


def tokens(run):
    return run["usage"]["input_tokens"], run["usage"]["output_tokens"]


def test_geminis_continuation_is_followed_into_one_answer(provider):
    run = provider.run("google:m", [UNFINISHED], Turn("two."))
    assert (run["output"], run["usage"]["model_calls"], tokens(run)) == ("One, two.", 1, (20, 10))
    first, second = provider.bodies
    assert second == {**first, "continuationToken": "bW9yZQ=="}


def test_a_gemini_call_in_two_parts_is_one_call(provider):
    chunks = [
        candidate({"functionCall": {"name": "look"}, "thoughtSignature": "c2VhbGVk"}),
        candidate({"functionCall": {"args": {"id": 7}}}, finishReason="STOP"),
    ]
    provider.run("google:m", chunks, tools=[tool()])
    assert provider.tool_calls == [{"id": 7}]
    assert provider.bodies[1]["contents"][1]["parts"] == [
        {"functionCall": {"name": "look", "args": {"id": 7}}, "thoughtSignature": "c2VhbGVk"}
    ]


REFUSED = Turn().messages(0) | {"stop_reason": "refusal"}
BLOCKED = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 10}}


@pytest.mark.parametrize(
    ("model", "script", "status", "charged"),
    [
        ("anthropic:m", [REFUSED], 1, (10, 5)),
        ("google:m", [candidate(finishReason="SAFETY")], 1, (10, 5)),
        ("google:m", [BLOCKED], 1, (10, 0)),
        ("openai-responses:m", [failed("bio_policy", usage={"input_tokens": 10, "output_tokens": 5})], 1, (10, 5)),
        ("google:m", [candidate(finishReason="MALFORMED_FUNCTION_CALL"), Turn("done")], 0, (20, 10)),
        ("google:m", [UNFINISHED, error("busy", 503), Turn("done")], 0, (20, 10)),
    ],
    ids=["refusal", "filter", "blocked prompt", "failed response", "malformed call", "broken continuation"],
)
def test_an_answer_that_cannot_be_used_is_still_charged(provider, model, script, status, charged):
    run = provider.run(model, *script, status=status)
    assert (tokens(run), run["usage"]["cost_usd"]) == (charged, sum(charged))


@pytest.mark.parametrize("is_daily", [False, True])
def test_a_refused_answer_uses_up_a_budget(project, provider, is_daily):
    daily = {"constraints": {"cost": {"maxTokensPerDay": 5000}}}
    budget = daily if is_daily else {"limits": {"tokens": 5000, "on_exceed": "fail"}}
    run = provider.run("anthropic:m", REFUSED | {"usage": {"input_tokens": 4900}}, status=1, **budget)
    assert project.run("resume", run["id"], status=1)["error"]["kind"] == "limit"
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("is_byok", "cost"), [(True, 2.25), (False, 0.25)])
def test_openrouters_upstream_cost_is_added_only_with_ones_own_key(provider, is_byok, cost):
    provider.has_own_prices, answer = False, Turn("done").chat(0)
    answer["usage"] |= {"cost": 0.25, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 2}}
    assert provider.run("openrouter:m", answer)["usage"]["cost_usd"] == cost


def test_a_price_list_prices_a_new_model_and_ones_own_price_wins(project, provider):
    def cost(model, **options):
        return provider.run(f"anthropic:{model}", **options)["usage"]["cost_usd"]

    provider.has_own_prices = False
    assert cost("claude-next") is None
    model = {"id": "claude-next", "match": {"equals": "claude-next"}, "prices": {"input_mtok": 1e5, "output_mtok": 1e5}}
    listed = {"id": "anthropic", "name": "Anthropic", "api_pattern": "unused", "models": [model]}
    (project.folder / "prices.json").write_text(json.dumps([listed]))
    provider.toml = 'price_list = "prices.json"'
    assert cost("claude-next", limits={"cost_usd": 1000}) == 1.5
    assert cost("claude-haiku-4-5") > 0
    provider.has_own_prices = True
    assert cost("claude-next") == 15


def test_a_price_list_that_cannot_be_read_refuses_the_run(provider):
    provider.toml = 'price_list = "absent.json"'
    assert "price list" in provider.run("anthropic:m", status=2)
    assert provider.requests == []
