"""Every file that the manual shows is run, and every part of one is checked."""

import json
import re
import textwrap

import pytest
from harness import ROOT, calls, says
from manual import PAGES, blocks, pages, shown

HEAD = "apiVersion: stepkeep/v1\nkind: Flow\nspec:\n"
STEPS = "steps: {a: {start: true, value: 1}}\n"
# What the parts name and do not declare.
TOOLS = "".join(f"- {{name: {name}}}\n" for name in ["geocode", "weather", "air", "notify"])
COUNT = {"name": "count", "in": "query"}
# Those of test files are in tests/testing.
FLOW_PAGES = [page for page in PAGES if page != "docs/reference/testing.md"]
PARTS = [block for page in FLOW_PAGES for block in blocks(page, "yaml") if not block.startswith("apiVersion")]


def once(**call):
    return lambda messages: says(messages[-1]["content"]) if messages[-1]["role"] == "tool" else calls(**call)


def test_every_whole_file_has_a_test():
    # Some are with their commands, or in test_work_pages.py.
    whole = [page for page in FLOW_PAGES for block in blocks(page, "yaml") if block.startswith("apiVersion")]
    assert whole == [
        "docs/reference/agents.md",
        "docs/reference/attachments.md",
        "docs/reference/flows.md",
        "docs/reference/knowledge.md",
        "docs/reference/long-tasks.md",
        "docs/reference/people.md",
        "docs/reference/shell.md",
        "docs/reference/teams.md",
        "docs/reference/writes.md",
    ]


def test_the_agent(project, outside):
    project.env["SHOP_URL"], outside.model, outside.api = outside.url, once(get_order={"id": "A 1"}), lambda _: "sent"
    assert (
        project.run("run", shown(project, "docs/reference/agents.md"), "A 1?", "--model", "openai:m")["output"]
        == "sent"
    )
    assert outside.hits("/orders/A%201")


def test_the_flow(project, outside):
    project.env["BANK_URL"], outside.api = outside.url, lambda request: (402, {}) if "/2/" in request.path else "ok"
    project.run(
        "run", shown(project, "docs/reference/flows.md"), "--input", '{"ids": [1, 2, 3]}', "--id", "r", status=3
    )
    assert project.run("approve", "r")["output"] == 2


def test_the_team(project, outside):
    outside.model = lambda messages: says(messages[0]["content"].splitlines()[0])
    project.write("billing", "Agent", "role: You bill.")
    project.write("legal-team", "Team", "roles: {lawyer: {role: You advise.}}")
    team = shown(project, "docs/reference/teams.md")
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


@pytest.mark.parametrize("page", pages("*.md", "docs/**/*.md", "examples/*/*.md"))
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"(?ms)^```.*?^```", "", (ROOT / page).read_text())):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], link


def test_the_contents_list_every_page():
    listed = re.findall(r"\]\(([^.][^)]*)\)", (ROOT / "docs/README.md").read_text())
    assert sorted(f"docs/{page}" for page in [*listed, "README.md"]) == sorted(pages("docs/**/*.md"))
