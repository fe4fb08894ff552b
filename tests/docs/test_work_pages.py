"""The pages on attachments, knowledge, the shell and long tasks."""

import json

from harness import calls, says, until
from manual import blocks, commands, shown, typed
from media import encoded, pdf
from work import agent, chats, put, results, script


def test_attachments(project, outside):
    files = {name: pdf(name) for name in ("invoice.pdf", "terms.pdf", "orders/7.pdf")}
    put(project, files)
    agent(project, name="clerk")
    for line in commands("docs/reference/attachments.md"):
        typed(project, line)
    assert (project.folder / "copy.pdf").read_bytes() == files["invoice.pdf"]
    project.run(
        "run", shown(project, "docs/reference/attachments.md"), "--input", '{"order": 7}', "--attach", "invoice.pdf"
    )
    assert all(encoded(file) in outside.requests[-1].text for file in files.values())


def test_knowledge(project, outside):
    page, login = (
        "docs/reference/knowledge.md",
        "# Accounts\n## Resetting your Password\nChoose the link under the form.",
    )
    put(project, {"help/login.md": login, "skills/refunds/SKILL.md": blocks(page, "markdown")[0]})
    made = ("search_help", {"query": "reset password"}), ("load_skill", {"name": "refunds"})
    script(outside, *made, ("remember", {"text": "Lives in Graz"}))
    project.run("run", shown(project, page, "support.yaml"), "Hi", "--user", "cy")
    found, skill, _ = results(chats(outside)[-1]["messages"])
    assert json.loads(found) == json.loads(blocks(page, "json")[0]) and skill.startswith("Look the order up")
    listed, deleted = (typed(project, line) for line in commands(page))
    assert "Lives in Graz" in listed and "1 memory" in deleted


def test_the_shell(project, outside):
    put(project, {"data/rows.csv": "a\nb\n"})
    script(outside, ("shell", {"command": "wc -l < $READABLE/rows.csv > count"}), ("read_file", {"path": "count"}))
    assert project.run("run", shown(project, "docs/reference/shell.md"), "How many?")["output"] == "2\n"


def test_a_long_task(project, outside):
    outside.model = lambda messages: says("Stopped.") if results(messages) else calls(shell={"command": "sleep 100"})
    process = project.spawn("run", shown(project, "docs/reference/long-tasks.md"), "Mend it.", "--id", "r1")
    until(lambda: list(project.folder.glob(".stepkeep/*/runs/*")))
    for line in commands("docs/reference/long-tasks.md"):
        typed(project, f"{line} --detach")
    assert process.wait(60) == 0
    said = [message["content"] for message in chats(outside)[-1]["messages"][-2:]]
    assert said == ["Leave the tests as they are.", "Stop, that is the wrong branch."]
