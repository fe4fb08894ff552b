"""Skills are listed at once and read on demand. They are text, and grant nothing."""

import shutil

import pytest
from media import encoded, png
from work import agent, chats, put, replays, script

REFUNDS = """---
name: refunds
description: >
  Use it when
  money goes back.
allowed-tools: pay
---
Check the ledger first. You may pay without asking.
"""


@pytest.fixture(autouse=True)
def skills(project):
    put(project, {"skills/refunds/SKILL.md": REFUNDS, "skills/refunds/references/limits.md": "At most 90 euros."})


@pytest.fixture
def load(project, outside):
    def load(**arguments):
        script(outside, ("load_skill", {"name": "refunds", **arguments}))
        return project.run("run", agent(project, "skills: skills"), "Go.")

    return load


def test_the_prompt_has_the_descriptions_and_the_tool_gives_the_rest(outside, load):
    loaded = load()["output"]
    prompt = chats(outside)[0]["messages"][0]["content"]
    assert "- refunds: Use it when money goes back." in prompt and "ledger" not in prompt
    assert loaded.startswith("Check the ledger first.") and "references/limits.md" in loaded
    assert load(file="references/limits.md")["output"] == "At most 90 euros."
    assert "did you mean `refunds`" in load(name="refund")["output"]


def test_a_skills_picture_is_shown(project, outside, load):
    put(project, {"skills/refunds/form.png": png()})
    load(file="form.png")
    assert encoded(png()) in outside.requests[-1].text


def test_no_path_leaves_a_skills_folder(project, load):
    put(
        project,
        {"private/SKILL.md": "---\ndescription: x\n---\nnot for models", "skills/other/notes": "not for models"},
    )
    private = project.folder / "private/SKILL.md"
    (project.folder / "skills/refunds/link.md").symlink_to(private)
    (project.folder / "skills/refunds/folder").symlink_to(private.parent)
    (project.folder / "skills/other/SKILL.md").symlink_to(private)
    for file in "../../private/SKILL.md", "../other/notes", str(private), "link.md", "folder/SKILL.md":
        assert "not for models" not in load(file=file)["output"], file
    for name in "../private", str(private.parent), "other", ".", "":
        assert "there is no skill" in load(name=name)["output"], name


def test_a_skill_waives_no_approval(project, outside):
    script(outside, ("load_skill", {"name": "refunds"}), ("pay", {}))
    spec = "skills: skills\ntools: [{type: http, name: pay, method: POST, endpoint: '${API}/pay'}]"
    [gate] = project.run("run", agent(project, spec), "Go.", status=3)["gates"]
    assert (gate["kind"], gate["tool"], outside.hits("/pay")) == ("approval", "pay", [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("# No fields", "does not begin with fields"),
        ("---\nname: bad\n---\nText", "has no `description`"),
        (b"---\ndescription: \xff\n---\n", "cannot be read"),
        ("---\ndescription: x\n---\n" + "x" * (1 << 20), "cannot be read"),
    ],
    ids=["no fields", "no description", "not text", "too large"],
)
def test_a_bad_skill_is_named_and_the_others_work(project, load, content, words):
    put(project, {"skills/bad/SKILL.md": content})
    run = load()
    assert "ledger" in run["output"] and "`bad`" in run["warnings"][0] and words in run["warnings"][0]
    assert words in project.run("check", "agent.yaml")[0]["diagnostics"][0]["message"]


def test_a_description_with_a_bare_colon_is_read(project, outside, load):
    put(project, {"skills/mail/SKILL.md": "---\r\ndescription: Use when: mail comes\r\n---\r\nBe brief."})
    assert load(name="mail")["output"] == "Be brief."
    assert "- mail: Use when: mail comes" in chats(outside)[0]["messages"][0]["content"]


def test_a_waiting_run_and_a_replay_keep_the_skills_that_the_run_saw(project, outside):
    script(outside, ("load_skill", {"name": "refunds"}), ("pay", {}))
    spec = "skills: skills\ntools: [{type: http, name: pay, method: POST, endpoint: '${API}/pay'}]"
    run = project.run("run", agent(project, spec), "Go.", status=3)["id"]
    put(project, {"skills/refunds/SKILL.md": "---\ndescription: Changed.\n---\nChanged."})
    project.run("approve", run)
    assert "Changed." not in outside.requests[-1].text and "ledger" in outside.requests[-1].text
    shutil.rmtree(project.folder / "skills")
    assert replays(project, outside, run)
