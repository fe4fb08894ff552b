"""Cases on real models, and runs that become cases."""

import itertools
import json
from xml.etree import ElementTree

import pytest
import yaml
from cases import CLERK, LOOK, PAY, flow, play, problems, write
from harness import ROOT, calls, says
from manual import blocks, commands, typed

RUBRIC = {"input": "Hi", "expect": {"rubric": "It is polite."}}


@pytest.fixture
def clerk(project):
    return project.write("clerk", "Agent", CLERK)


def is_judging(messages):
    return "You grade" in messages[0]["content"]


def judged(outside, *scores):
    """Any score but a number is the judge's whole answer."""
    left = iter(scores)

    def model(messages):
        if not is_judging(messages):
            return says("Hello.")
        score = next(left)
        return says(json.dumps({"reason": "Its tone.", "score": score})) if isinstance(score, float) else score

    outside.model = model


@pytest.mark.parametrize(("rate", "status"), [(0.75, 0), (0.8, 1)])
def test_a_case_passes_at_its_rate(project, outside, clerk, rate, status):
    answers = itertools.cycle(["Yes", "Yes", "Yes", "No"])
    outside.model = lambda _: says(next(answers))
    case = {"input": "Hi", "repeat": 8, "pass_rate": rate, "expect": {"output": {"equals": "Yes"}}}
    [report] = play(project, clerk, case, status=status)
    assert (report["passed"], report["failed"]) == (6, 2)


def test_a_judge_sees_the_work_and_a_low_score_fails(project, outside, clerk):
    judged(outside, 0.9, 0.4)
    reports = play(project, clerk, RUBRIC, RUBRIC, judge="openai:judge", options=["--jobs", "1"], status=1)
    assert [report["score"] for report in reports] == [0.9, 0.4] and "Its tone." in problems(reports)[1]
    asked = outside.requests[1].json
    assert asked["model"] == "judge" and all(part in asked["messages"][-1]["content"] for part in ["polite", "Hello."])


def test_a_judge_that_fails_is_counted_apart(project, outside, clerk):
    judged(outside, (401, {"error": {"message": "bad key"}}))
    report = project.run("test", write(project, clerk, RUBRIC), "--junit", "results.xml", status=1)
    assert (report["passed"], report["failed"], report["unjudged"], report["cases"][0]["score"]) == (0, 0, 1, None)
    suite = ElementTree.parse(project.folder / "results.xml").getroot()
    assert (suite.get("errors"), suite.get("failures")) == ("1", "0")


def test_models_stand_side_by_side_with_their_cost(project, outside, clerk):
    prices = '[prices."openai:small"]\ninput = 1\noutput = 1\n[prices."openai:large"]\ninput = 100\noutput = 100'
    (project.folder / "stepkeep.toml").write_text(prices)
    scripted = {"input": "Hi", "model": [{"say": "Hello."}]}
    reports = play(project, clerk, {"input": "Hi"}, scripted, models=["openai:small", "openai:large"])
    assert [report["model"] for report in reports] == ["openai:small", "openai:large", None]
    assert [report["cost_usd"] for report in reports[:2]] == pytest.approx([15e-6, 15e-4])
    assert sorted(request.json["model"] for request in outside.requests) == ["large", "small"]
    assert "openai:large  1 of 1  1 of 1  $0.0015" in typed(project, "stepkeep test .")


def test_a_model_without_its_key_is_refused_before_any_trial(project, outside, clerk):
    file = write(project, clerk, {"input": "Hi"}, models=["openai:m", "anthropic:m"])
    assert "ANTHROPIC_API_KEY" in typed(project, f"stepkeep test {file}", status=2) and not outside.requests


def test_the_built_in_model_is_no_judge(project, clerk):
    del project.env["STEPKEEP_MODEL"]
    assert "`judge`" in typed(project, f"stepkeep test {write(project, clerk, RUBRIC | {'model': []})}", status=2)


def test_crashes_call_no_real_model_or_tool_again(project, outside, clerk):
    outside.model = lambda messages: says("Done.") if messages[-1]["role"] == "tool" else calls(pay={"sum": 5})
    [report] = play(project, clerk, {"input": "Pay.", "live": ["pay"], "gates": ["approve"]}, options=["--crashes"])
    assert report["crashes"] >= 8 and len(outside.requests) == 3


def test_a_run_becomes_a_case_that_survives_an_edit_of_the_prompt(project, outside, clerk):
    made = [calls(look={"id": 1}), calls(look={"id": 2}), calls(pay={"sum": 9}), says("Done.")]
    outside.model = lambda messages: made[sum(message["role"] == "tool" for message in messages)]
    outside.api = lambda request: request.path
    project.run("run", clerk, "Pay.", "--id", "r1", status=3)
    project.run("approve", "r1", "--args", '{"sum": 5}')
    [line] = (line for line in commands("docs/reference/testing.md") if " case " in line)
    typed(project, line)
    typed(project, "stepkeep case r1 > real.test.yaml")

    project.write("clerk", "Agent", CLERK.replace("You pay.", "You pay. Be brief."))
    project.run("replay", "r1", "--file", clerk, status=1)
    outside.requests.clear()
    assert project.run("test", "refund.test.yaml", "--crashes")["passed"] == 1 and not outside.requests
    assert project.run("test", "real.test.yaml")["passed"] == 1 and not outside.hits("/pay")
    assert "/look?id=2" in outside.requests[-1].text

    made[1] = calls(look={"id": 1})
    assert problems(project.run("test", "real.test.yaml", status=1)["cases"]) == ["the calls are not these"]


def test_a_run_that_a_verify_has_settled_becomes_a_case(project, outside):
    outside.api = lambda request: (502, {}) if request.path == "/pay" else {"paid": True}
    pay = PAY.replace("name: pay,", "name: pay, verify: {tool: look, if: output.paid},")
    project.run("run", flow(project, "pay: {start: true, tool: pay}", [pay, LOOK]), "--id", "r")
    typed(project, "stepkeep case r --script > case.yaml")
    assert "no_answer: true" in (project.folder / "case.yaml").read_text()
    assert project.run("test", "case.yaml", "--crashes")["passed"] == 1


@pytest.mark.parametrize("recording", sorted(ROOT.glob("tests/formats/recordings/*")), ids=lambda path: path.stem)
def test_a_released_recording_becomes_a_case(project, recording):
    definition = json.loads(recording.read_text().splitlines()[0])["definition"]
    for name, text in definition["texts"].items():
        (project.folder / name).write_text(text)
    for folder in "work", "documents":
        (project.folder / folder).mkdir()
    typed(project, f"stepkeep case {recording} --script > case.yaml")
    assert project.run("test", "case.yaml", "--crashes")["passed"] == 1


def test_the_manuals_file(project):
    (project.folder / "agent.yaml").write_text((ROOT / "examples/refund/agent.yaml").read_text())
    (project.folder / "refund.test.yaml").write_text(blocks("docs/reference/testing.md", "yaml")[0])
    for block in blocks("docs/reference/testing.md", "console"):
        line, shown = block.splitlines()
        assert shown in typed(project, line.removeprefix("$ "))


def test_the_manuals_parts_fit_into_a_file(project):
    _, *of_case, of_spec = (yaml.safe_load(block) for block in blocks("docs/reference/testing.md", "yaml"))
    tools = ", ".join(f"{{name: {name}}}" for name in ["get_order", "refund", "notify", "search_help"])
    file = project.write("agent", "Agent", f"role: You help.\ntools: [{tools}]")
    project.run(
        "check", write(project, file, *of_spec.pop("cases"), *({"input": "Hi"} | part for part in of_case), **of_spec)
    )
