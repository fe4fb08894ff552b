"""Every file that the manual shows is run, and every part of one is checked."""

import json
import re
import textwrap

import pytest
from harness import ROOT, calls, says
from manual import PAGES, blocks, shown

HEAD = "apiVersion: stepkeep/v1\nkind: Flow\nspec:\n"
STEPS = "steps: {a: {start: true, value: 1}}\n"
# What the parts name and do not declare.
TOOLS = "".join(f"- {{name: {name}}}\n" for name in ["geocode", "weather", "air", "notify"])
COUNT = {"name": "count", "in": "query"}
# Those of test files are in tests/testing.
FLOW_PAGES = [page for page in PAGES if page != "docs/testing.md"]
PARTS = [block for page in FLOW_PAGES for block in blocks(page, "yaml") if not block.startswith("apiVersion")]


def once(**call):
    return lambda messages: says(messages[-1]["content"]) if messages[-1]["role"] == "tool" else calls(**call)


def test_every_whole_file_has_a_test():
    # Some are with their commands, or in test_work_pages.py.
    whole = [page for page in FLOW_PAGES for block in blocks(page, "yaml") if block.startswith("apiVersion")]
    assert whole == [
        "README.md",
        "docs/agents.md",
        "docs/attachments.md",
        "docs/flows.md",
        "docs/knowledge.md",
        "docs/long-tasks.md",
        "docs/people.md",
        "docs/shell.md",
        "docs/teams.md",
        "docs/writes.md",
    ]


def test_the_flow_of_the_readme(project):
    (project.folder / "publish.sh").write_text('#!/bin/sh\necho "published $1"\n')
    (project.folder / "publish.sh").chmod(0o755)
    project.run("run", shown(project, "README.md"), "tides", "--id", "r", status=3)
    assert project.run("reject", "r", status=3)["usage"]["model_calls"] == 2
    assert project.run("approve", "r")["output"] == "published re: Write about tides."


def test_the_agent(project, outside):
    project.env["SHOP_URL"], outside.model, outside.api = outside.url, once(get_order={"id": "A 1"}), lambda _: "sent"
    assert project.run("run", shown(project, "docs/agents.md"), "A 1?", "--model", "openai:m")["output"] == "sent"
    assert outside.hits("/orders/A%201")


def test_the_flow(project, outside):
    project.env["BANK_URL"], outside.api = outside.url, lambda request: (402, {}) if "/2/" in request.path else "ok"
    project.run("run", shown(project, "docs/flows.md"), "--input", '{"ids": [1, 2, 3]}', "--id", "r", status=3)
    assert project.run("approve", "r")["output"] == 2


def test_the_team(project, outside):
    outside.model = lambda messages: says(messages[0]["content"].splitlines()[0])
    project.write("billing", "Agent", "role: You bill.")
    project.write("legal-team", "Team", "roles: {lawyer: {role: You advise.}}")
    team = shown(project, "docs/teams.md")
    assert project.run("run", team, "My invoice?")["output"] == "You bill."
    assert project.run("run", team, "My order?")["output"] == "You pass each question on."


@pytest.mark.parametrize("part", PARTS, ids=lambda part: re.sub(r"\W+", "_", part)[:40])
def test_a_part_fits_into_a_file(project, part):
    project.write("researcher", "Agent", "role: You look things up.")
    (project.folder / ".mcp.json").write_text('{"mcpServers": {"git": {"command": "mcp-server-git"}}}')
    operations = {"get": {"operationId": "listOrders"}, "post": {"operationId": "addOrder", "parameters": [COUNT]}}
    (project.folder / "shop.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/orders": operations}}))
    part = textwrap.dedent(part.removeprefix("spec:\n"))
    spec = f"tools:\n{TOOLS}" + (part.removeprefix("tools:\n").replace("  - {", "- {", 1) if "tools:" in part else part)
    (project.folder / "flow.yaml").write_text(HEAD + textwrap.indent(spec + STEPS, "  "))
    done = project.attempt("check", "flow.yaml")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", [*PAGES, *(str(path.relative_to(ROOT)) for path in ROOT.glob("examples/*/*.md"))])
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"(?ms)^```.*?^```", "", (ROOT / page).read_text())):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], link
