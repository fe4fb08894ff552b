import json
import threading

import pytest
from harness import calls, says, until

EXAMPLE = "research"
QUESTION = "How many of our vans should go electric when the leases end?"
RUN = ["run", "flow.yaml", QUESTION, "--id", "demo"]
PARTS = {
    "How far do electric vans go in winter?": (
        "pilot-report.md",
        "Winter range is 164 km.",
        "In the coldest week of January it fell to 164 km, with the cab heater on",
    ),
    "How many vans can the depot charge?": (
        "grid-survey.md",
        "The depot can charge six vans.",
        "That leaves room for six 11 kW chargers",
    ),
    "What do the vans cost?": ("lease-quote.md", "Electric vans cost less to lease.", "Electric vans are cheaper."),
}
DRAFT = "# At most six vans\n\nThe depot can charge six [grid-survey.md]."
FAULT = "It omits the winter range."
REPORT = f"{DRAFT} Keep them to routes under 164 km, their winter range [pilot-report.md]. Costs remain open."


def team(messages):
    role, task, last = messages[0]["content"], messages[1]["content"], messages[-1]
    if role.startswith("You plan"):
        return says(json.dumps({"questions": list(PARTS)})) if last["role"] == "tool" else calls(list_dir={})
    if role.startswith("You research"):
        file, claim, quote = next(part for question, part in PARTS.items() if question in task)
        if last["role"] != "tool":
            return calls(read_file={"path": file})
        return says(json.dumps({"findings": [{"claim": claim, "file": file, "quote": quote}]}))
    if role.startswith("You write"):
        return says(REPORT if FAULT in task else DRAFT)
    return says(json.dumps({"faults": [] if REPORT in task else [FAULT]}))


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = team


def but(role, model):
    return lambda messages: (model if messages[0]["content"].startswith(role) else team)(messages)


def test_researchers_work_at_once_and_the_critic_gets_a_second_draft(example, project, outside):
    together = threading.Barrier(len(PARTS), timeout=60)

    def researcher(messages):
        together.wait()
        return team(messages)

    outside.model = but("You research", researcher)
    output = project.run(*RUN)["output"]
    assert (example.folder / output["report"]).read_text() == f"{REPORT}\n"
    assert (output["drafts"], output["open_faults"]) == (2, [])
    assert any("tripped overnight" in request.text for request in outside.requests)
    assert project.run("replay", "demo", "--file", "flow.yaml")["same"]


def test_an_invented_quote_never_reaches_the_writer(example, project, outside):
    assert [finding["file"] for finding in project.run(*RUN)["output"]["dropped_findings"]] == ["lease-quote.md"]
    prompt = next(request.text for request in outside.requests if "You write" in request.text)
    assert "six 11 kW chargers" in prompt and "cheaper" not in prompt


def test_a_critic_who_is_never_content_gets_three_drafts(example, project, outside):
    outside.model = but("You check", lambda messages: says('{"faults": ["Too long."]}'))
    output = project.run(*RUN)["output"]
    assert (output["drafts"], output["open_faults"]) == (3, ["Too long."])


def test_the_budget_holds_the_run_until_more_is_granted(example, project, outside):
    project.env["MAX_CALLS"] = "6"
    [gate] = project.run(*RUN, status=3)["gates"]
    assert (gate["kind"], len(outside.requests)) == ("budget", 6)
    assert project.run("approve", "demo")["output"]["drafts"] == 2
    assert len(outside.requests) == 12


def test_the_readme(example):
    example.follow("examples/research/README.md")


def test_a_kill_repeats_only_the_call_that_it_cuts_off(example, project, outside):
    is_killed = threading.Event()
    outside.model = but("You write", lambda messages: is_killed.wait(60) and team(messages))
    process = project.spawn(*RUN)
    until(lambda: any("You write" in request.text for request in outside.requests))
    process.kill()
    process.wait()
    is_killed.set()
    assert project.run("resume", "demo")["output"]["drafts"] == 2
    assert len(outside.requests) == 12 + 1
