"""Where each provider is reached, with which key and headers."""

import json

import pytest
from standin import calling, error, tool

VERTEX = "/v1/projects/shop/locations/global"
KEY_HEADERS = ["authorization", "api-key", "x-api-key", "x-goog-api-key"]
# Prints a new key each time.
COUNTING = """api_key_command = ["sh", "-c", "echo >> count; echo fetched-$(($(wc -l < count)))-0123456789"]"""


def keys_in(request):
    return {name: request.headers[name] for name in KEY_HEADERS if name in request.headers}


@pytest.mark.parametrize(
    ("model", "path", "key"),
    [
        ("azure:gpt-6-astra", "/openai/v1/responses", {"api-key": "az"}),
        ("azure:gpt-4o", "/openai/v1/chat/completions", {"api-key": "az"}),
        ("bedrock:eu.anthropic.claude-opus-5-6", "/anthropic/v1/messages", {"x-api-key": "aws"}),
        ("bedrock:openai.gpt-6-astra", "/openai/v1/responses", {"authorization": "Bearer aws"}),
        ("bedrock:qwen.qwen3", "/openai/v1/chat/completions", {"authorization": "Bearer aws"}),
        (
            "vertex:gemini-3-pro",
            f"{VERTEX}/publishers/google/models/gemini-3-pro:streamGenerateContent?alt=sse",
            {"authorization": "Bearer gcp"},
        ),
        (
            "vertex:claude-opus-5-6",
            f"{VERTEX}/publishers/anthropic/models/claude-opus-5-6:streamRawPredict",
            {"authorization": "Bearer gcp"},
        ),
        ("vertex:meta/llama-4", f"{VERTEX}/endpoints/openapi/chat/completions", {"authorization": "Bearer gcp"}),
    ],
)
def test_a_cloud_runs_a_tool_loop_at_its_own_path_with_only_its_own_key(project, provider, model, path, key):
    project.env |= {"AZURE_OPENAI_API_KEY": "az", "AWS_BEARER_TOKEN_BEDROCK": "aws", "GOOGLE_CLOUD_PROJECT": "shop"}
    project.env |= {"CLOUDSDK_AUTH_ACCESS_TOKEN": "gcp", "OPENAI_API_KEY": "no", "ANTHROPIC_API_KEY": "no"}
    provider.run(model, calling(look={"id": 1}), tools=[tool()])
    assert [(request.path, keys_in(request)) for request in provider.requests] == [(path, key)] * 2
    assert provider.tool_calls == [{"id": 1}]


def test_claude_on_vertex_has_its_version_in_the_body_and_on_bedrock_in_a_header(project, provider):
    project.env |= {"GOOGLE_CLOUD_PROJECT": "shop", "CLOUDSDK_AUTH_ACCESS_TOKEN": "k", "AWS_BEARER_TOKEN_BEDROCK": "k"}
    provider.run("vertex:claude-x")
    provider.run("bedrock:claude-x")
    assert [
        (request.headers["anthropic-version"], request.json.get("anthropic_version"), request.json.get("model"))
        for request in provider.requests
    ] == [(None, "vertex-2023-10-16", None), ("2023-06-01", None, "claude-x")]


def test_vertex_with_no_project_takes_an_api_key(project, provider):
    project.env["GOOGLE_API_KEY"] = "express"
    provider.run("vertex:gemini-3-pro")
    assert provider.requests[0].path.startswith("/v1/publishers/google/models/gemini-3-pro:")
    assert keys_in(provider.requests[0]) == {"x-goog-api-key": "express"}


def test_the_variables_of_anthropics_sdk_are_read(project, provider):
    project.env |= {
        "ANTHROPIC_AUTH_TOKEN": "t",
        "ANTHROPIC_WORKSPACE_ID": "w",
        "ANTHROPIC_CUSTOM_HEADERS": "a: 1\nb: 2",
    }
    provider.run("anthropic:m")
    names = ["authorization", "x-api-key", "anthropic-workspace-id", "a", "b"]
    assert [provider.requests[0].headers[name] for name in names] == ["Bearer t", None, "w", "1", "2"]


def test_a_providers_table_replaces_its_variables_and_no_others(project, outside, provider):
    project.env |= {"ANTHROPIC_API_KEY": "usual", "OTHER": "other", "GATEWAY_KEY": "gate"}
    provider.toml = f"""
        [providers.anthropic]
        base_url = "{outside.url}/gateway"
        api_key_env = "OTHER"
        headers = {{ x-gateway-key = "${{GATEWAY_KEY}}" }}
    """
    provider.run("anthropic:m")
    provider.run("openai:m")
    assert [(it.path, keys_in(it), it.headers["x-gateway-key"]) for it in provider.requests] == [
        ("/gateway/v1/messages", {"x-api-key": "other"}, "gate"),
        ("/v1/chat/completions", {}, None),
    ]


def test_a_key_file_is_read_for_each_call(project, provider):
    (project.folder / "key").write_text("first\n")
    provider.toml = '[providers.anthropic]\napi_key_file = "key"'

    def rotate(request):
        (project.folder / "key").write_text("second\n")

    provider.refuses = rotate
    provider.run("anthropic:m", calling(look={}), tools=[tool()])
    assert [request.headers["x-api-key"] for request in provider.requests] == ["first", "second"]


def test_a_commands_key_is_kept_until_it_is_refused(provider):
    provider.toml = f"[providers.azure]\n{COUNTING}"
    provider.run("azure:m", calling(look={}), error("expired", 401), calling(look={}), tools=[tool()])
    assert [keys_in(request) for request in provider.requests] == [
        {"authorization": f"Bearer fetched-{number}-0123456789"} for number in [1, 1, 2, 2]
    ]


@pytest.mark.parametrize(("source", "requests"), [('api_key_file = "key"', 1), (COUNTING, 2)], ids=["file", "command"])
def test_a_key_that_the_provider_quotes_is_neither_stored_nor_shown(project, provider, source, requests):
    (project.folder / "key").write_text("fetched-0-0123456789")
    provider.toml = f'[providers.openai]\n{source}\nheaders = {{ x-gateway-key = "written-0123456789" }}'
    provider.refuses = lambda it: error(f"Wrong: {it.headers['authorization']} {it.headers['x-gateway-key']}", 401)
    done = project.attempt("run", provider.agent("openai:m"), "go")
    assert "Wrong: Bearer" in json.loads(done.stdout)["error"]["message"] and len(provider.requests) == requests
    stored = b"".join(path.read_bytes() for path in (project.folder / ".stepkeep").rglob("*") if path.is_file())
    assert b"Wrong: Bearer" in stored
    assert "0123456789" not in done.stdout + done.stderr + stored.decode("latin-1")


def test_a_key_command_that_fails_says_why_and_nothing_is_sent(provider):
    provider.toml = '[providers.openai]\napi_key_command = ["sh", "-c", "echo please sign in >&2; exit 1"]'
    assert "please sign in" in provider.run("openai:m", status=1)["error"]["message"]
    assert provider.requests == []


def test_a_pools_endpoint_at_another_address_gets_none_of_the_providers_credentials(project, outside, provider):
    project.env |= {"OWN_KEY": "key-of-the-gateway"}
    (project.folder / "stepkeep.toml").write_text(f"""
        [providers.vllm]
        base_url = "{outside.url}/gateway/v1"
        api_key_env = "OWN_KEY"
        headers = {{ x-team = "tea" }}
        [models.fast]
        endpoints = [{{ model = "vllm:m", base_url = "{outside.url}/other/v1" }}]
    """)
    project.run("run", project.write("agent", "Agent", "{role: Help., llm: {model: fast}}"), "go")
    [request] = provider.requests
    assert (request.path.split("/")[1], keys_in(request), request.headers["x-team"]) == ("other", {}, None)
