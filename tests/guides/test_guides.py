"""Each tutorial and how-to, followed from top to bottom with the command that the Python package installs."""

import json
import re

import pytest
from harness import ROOT, calls, says
from manual import GUIDES
from postgres import running
from reader import DATABASE


def model(messages):
    role, last = messages[0]["content"], messages[-1]
    has_result = last["role"] == "tool"
    if "ferry tickets" in role and not has_result:
        island = {"island": re.search(r" to (\w+)", last["content"])[1]}
        return calls(book=island) if last["content"].startswith("Book") else calls(departure=island)
    if "handle refunds" in role and not has_result:
        return calls(refund={"order": "A-1042", "amount": 25})
    if "is owed" in role:
        owed = {"amount": "25.00", "reason": "Both broke."}
        return says(json.dumps(owed)) if has_result else calls(look_up={"order": "A-1042"})
    if "analyst" in role:
        confidence = 0.9 if "bears" in last["content"] else 0.5
        return says(json.dumps({"trends": ["Costs are falling"], "confidence": confidence}))
    return says(last["content"] if has_result else "Tides turn.")


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_does_what_it_says(reader, outside, page):
    outside.model = model
    if DATABASE in (ROOT / page).read_text():
        with running() as database:
            reader.addresses[DATABASE] = database.url
            reader.follow(page)
    else:
        reader.follow(page)


def test_the_readme(reader, outside):
    outside.model = model
    reader.follow("README.md", "An agent that waits for approval")


@pytest.mark.parametrize("line, shown", [("echo one", ["two"]), ("echo a; echo b", ["b", "a"]), ("false", [])])
def test_a_page_that_is_wrong_fails(reader, monkeypatch, line, shown):
    monkeypatch.setattr("reader.TIMEOUT_SECONDS", 1)
    with pytest.raises(AssertionError):
        reader.type(line, *shown)


def test_a_hint_names_the_command_as_it_was_typed(reader, project):
    project.write("flow", "Flow", "steps: {a: {start: true, approve: Go?}}")
    assert "\n  stepkeep approve r1 g1" in reader.type("stepkeep run flow.yaml --id r1")
