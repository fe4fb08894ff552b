"""Small cases of each other kind of file, and what the reader keeps, refuses and leaves alone."""

import json
import socket
import subprocess

import pytest
from harness import BINARY, calls, says
from ways import ANY_FILE, COMMENTED, MARKED, YAML, save

TOOLS = """\
tools:
  - type: http
    name: order
    method: POST
    endpoint: ${API}/order
    headers: {x-shop: north}
    effect: read
    timeout: 30
"""


def check(project, *names):
    done = subprocess.run([BINARY, "check", *names], cwd=project.folder, env=project.env, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


@pytest.mark.parametrize("way", YAML)
def test_a_tool_file(project, outside, way):
    save(project.folder / "mes outils é.yaml", TOOLS, YAML[way])
    outside.model = lambda sent: says("done") if sent[-1]["role"] == "tool" else calls(order={"dish": "crème"})
    project.run("run", project.write("a", "Agent", "tools: [{name: order}]"), "--tools", "mes outils é.yaml")
    assert [(hit.json, hit.headers["x-shop"]) for hit in outside.hits("/order")] == [({"dish": "crème"}, "north")]


@pytest.mark.parametrize("way", MARKED)
def test_an_input_file(project, way):
    value = {"dish": "crème 🍮", "count": 2, "code": "1.10"}
    save(project.folder / "entrée 1.json", json.dumps(value, indent=2, ensure_ascii=False) + "\n", MARKED[way])
    flow = project.write("f", "Flow", "steps: {a: {start: true, set: {seen: true}}}\noutput: '{{ input }}'")
    assert project.run("run", flow, "--input", "@entrée 1.json")["output"] == value


@pytest.mark.parametrize("way", COMMENTED)
def test_dot_env(project, outside, way):
    save(project.folder / ".env", 'DISH="crème brûlée"\nVERSION=1.10\n', COMMENTED[way])
    project.run("run", project.write("a", "Agent", "role: ${DISH}/${VERSION}."))
    assert outside.requests[0].json["messages"][0]["content"] == "crème brûlée/1.10."


@pytest.mark.parametrize("way", COMMENTED)
def test_settings(project, outside, way):
    save(project.folder / "stepkeep.toml", 'model = "openai:chosen"\nstore = "mes données/s.db"\n', COMMENTED[way])
    del project.env["STEPKEEP_MODEL"]
    agent = project.write("a", "Agent", "role: Be brief.")
    assert "openai:chosen" in check(project, agent)[1]
    project.run("run", agent)
    assert outside.requests[0].json["model"] == "chosen"
    assert (project.folder / "mes données/s.db").exists()


def test_settings_with_quoted_numbers_and_capitals(project):
    (project.folder / "stepkeep.toml").write_text('[prices."OpenAI:m"]\ninput = "1000"\noutput = "2000.0"\n')
    run = project.run("run", project.write("a", "Agent", "role: Be brief."))
    assert run["usage"]["cost_usd"] == pytest.approx(0.02)


@pytest.mark.parametrize("way", [*ANY_FILE, "comments"])
def test_mcp_json(project, way):
    """The server only writes down its argument, so the run then fails."""
    server = {"command": "sh", "args": ["-c", 'printf %s "$0" > started', "crème brûlée"]}
    save(project.folder / ".mcp.json", json.dumps({"mcpServers": {"s": server}}, indent=2) + "\n", COMMENTED[way])
    project.run("run", project.write("a", "Agent", "tools: [{type: mcp, server: s, retry: 1}]"), status=1)
    assert (project.folder / "started").read_text() == "crème brûlée"


@pytest.mark.parametrize("text", ["no", "on", "1.10"])
def test_text_stays_text(project, outside, text):
    spec = f"""
        role: {text}
        llm: {{provider: openai, model: {text}}}
        tools:
          - {{type: command, name: say, description: {text}, effect: read, parse: false, command: [echo, {text}]}}
    """
    outside.model = lambda sent: says(sent[-1]["content"]) if sent[-1]["role"] == "tool" else calls(say={})
    assert project.run("run", project.write("a", "Agent", spec))["output"] == text
    sent = outside.requests[0].json
    assert [sent["model"], sent["messages"][0]["content"], sent["tools"][0]["function"]["description"]] == [text] * 3


@pytest.mark.parametrize("way", ["clean", *ANY_FILE])
@pytest.mark.parametrize(("line", "cause"), [("  role: Two.", "twice"), ("\ttimeout: 5", "tab")])
def test_what_is_ambiguous_is_refused_at_its_line(project, way, line, cause):
    text = f"apiVersion: ossa/v0.4\nkind: Agent\nspec:\n  role: One.\n{line}\n"
    (project.folder / "a.yaml").write_bytes(ANY_FILE.get(way, str.encode)(text))
    status, said = check(project, "a.yaml")
    assert status == 2 and "a.yaml:5:" in said and cause in said.lower(), said


def test_check_starts_no_program_and_opens_no_connection(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        project.env |= {"OPENAI_BASE_URL": url, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
        servers = {"near": {"command": "touch", "args": ["started"]}, "far": {"type": "http", "url": url}}
        (project.folder / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
        spec = f"""
            observability: {{tracing: {{enabled: true, endpoint: "{url}"}}}}
            tools:
              - {{type: mcp, server: near}}
              - {{type: mcp, server: far}}
              - {{type: mcp, name: own, command: [touch, started]}}
              - {{type: command, name: touch, command: [touch, started]}}
              - {{type: http, name: get, endpoint: "{url}"}}
        """
        agent = project.write("a", "Agent", spec)
        flow = project.write("f", "Flow", "steps: {a: {start: true, command: [touch, started]}}")
        team = project.write("t", "Team", "roles: {a: {file: a.yaml, talks_to: [f]}}\npeers: {f: f.yaml}")
        before = set(project.folder.iterdir())
        status, said = check(project, agent, flow, team)
        assert status == 0, said
        assert set(project.folder.iterdir()) == before
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_variable_that_is_given_twice_is_refused_at_its_line(project):
    (project.folder / ".env").write_text("A=first-value\n# A=old\nexport A=second-value\n")
    said = project.run("runs", status=2)
    assert ".env:3: A is given twice" in said and "value" not in said


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("r7Tq$wordy-0123", "r7Tq$wordy-0123"),
        ('"$2b$10$N9qo$"', "$2b$10$N9qo$"),
        ("a$SHOP_NAME", "a$SHOP_NAME"),
        ("a$RETIRED", "a$RETIRED"),
        ("a$LATER", "a$LATER"),
        ("'${SHOP} $SHOP'", "${SHOP} $SHOP"),
        ("${SHOP_NAME}/$SHOP/$TOWN", "Corner/north/Ely"),
        ('"${SHOP} of $TOWN"', "north of Ely"),
        ("$SHOP$wordy", "north$wordy"),
    ],
)
def test_a_dollar_in_dot_env_is_kept_unless_it_names_a_variable(project, outside, written, value):
    project.env["TOWN"] = "Ely"
    (project.folder / ".env").write_text(f"SHOP=north\nSHOP_NAME=Corner\n# RETIRED=1\nSIGN={written}\nLATER=1\n")
    project.run("run", project.write("a", "Agent", "role: <${SIGN}>"))
    assert outside.requests[0].json["messages"][0]["content"] == f"<{value}>"


@pytest.mark.parametrize(
    ("spec", "model", "temperature"),
    [
        ("model: openai:chosen", "chosen", None),
        ("model: {provider: openai, name: chosen, temperature: 0.25}", "chosen", 0.25),
        ("model: {provider: openai, name: chosen, parameters: {temperature: 0.25}}", "chosen", 0.25),
        (
            "model: {provider: openai, name: chosen, temperature: 0.25}\nllm: {provider: openai, model: own}",
            "own",
            None,
        ),
    ],
)
def test_model_stands_in_for_llm(project, outside, spec, model, temperature):
    project.run("run", project.write("a", "Agent", spec))
    sent = outside.requests[0].json
    assert (sent["model"], sent.get("temperature")) == (model, temperature)


def test_an_older_form_of_ossa_is_named_with_what_to_change(project):
    (project.folder / "old.yaml").write_text('ossaVersion: "1.0"\nagent:\n  id: helper\n  role: You help.\n')
    status, said = check(project, "old.yaml")
    assert status == 2 and "older form of OSSA" in said and "`kind: Agent`" in said and "`spec`" in said, said
