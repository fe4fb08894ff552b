import json
import re

import pytest
from harness import calls, says, turn

EXAMPLE = "issue-to-patch/flow.yaml"
BUG = "    return [total // people] * people\n"
WRONG = "    return [total // people] * (people - 1) + [total // people + total % people]\n"
RIGHT = "    share, rest = divmod(total, people)\n    return [share + 1] * rest + [share] * (people - rest)\n"
ANCHOR = "    def test_nobody_pays"
TEST = "    def test_no_cent_is_lost(self) -> None:\n        self.assertEqual(split(10001, 3), [3334, 3334, 3333])\n\n"


def edits(folder, *changes):
    arguments = [json.dumps({"path": f"{folder}/{file}", "old": old, "new": new}) for file, old, new in changes]
    made = [{"id": f"c{n}", "function": {"name": "edit_file", "arguments": text}} for n, text in enumerate(arguments)]
    return turn({"tool_calls": made})


def developer(messages):
    """Its first fix is wrong, and it mends that only when it is shown the failure."""
    task, is_planner = messages[1]["content"], messages[0]["content"].startswith("You plan")
    folder = re.search(r"in the folder (\S+)\.", task)[1]
    if messages[-1]["role"] == "tool":
        return says("Share the remainder out in `split`, and test an uneven bill." if is_planner else "Done.")
    if is_planner:
        return calls(read_file={"path": f"{folder}/bills.py"})
    if "The reviewer says: Call it extra." in task:
        return edits(folder, ("bills.py", RIGHT, RIGHT.replace("rest", "extra")))
    if "FAIL: test_no_cent_is_lost" in task:
        return edits(folder, ("bills.py", WRONG, RIGHT))
    return edits(folder, ("bills.py", BUG, WRONG), ("test_bills.py", ANCHOR, TEST + ANCHOR))


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = developer


def start(example, status=3):
    return example.run("--input", "@issue-to-patch/issue.json", status=status)


def sample(example, *args):
    return example.git("--git-dir=sample.git", *args)


def branches(example):
    return sample(example, "branch", "--format=%(refname:short)").split()


def test_a_failing_test_loops_before_the_diff_is_approved(example, project):
    [gate] = start(example)["gates"]
    assert "+    share, rest = divmod" in gate["prompt"] and "people - 1" not in gate["prompt"]
    assert branches(example) == ["main"]
    run = project.run("approve", "demo", "--by", "maintainer")
    assert run["output"] == {"outcome": "pushed", "branch": "fix/demo", "rounds": 2}
    assert sample(example, "diff", "main", "fix/demo").strip() == gate["prompt"].split("\n\n", 1)[1].strip()
    example.record()


def test_the_planner_cannot_write(example, outside):
    def meddler(messages):
        if messages[0]["content"].startswith("You plan") and messages[-1]["role"] != "tool":
            return calls(write_file={"path": "run-demo/plan.txt", "content": "mine"})
        return developer(messages)

    outside.model = meddler
    [gate] = start(example)["gates"]
    offered = {tool["function"]["name"] for tool in outside.requests[0].json["tools"]}
    assert (gate["step"], offered) == ("review", {"read_file", "list_dir", "search_files"})
    assert not (example.work / "run-demo/plan.txt").exists()


def test_a_reason_for_rejecting_goes_back_to_the_coder(example, project):
    start(example)
    project.run("reject", "demo", "--reason", "Call it extra.", status=3)
    assert project.run("approve", "demo")["output"]["rounds"] == 3
    assert "share, extra = divmod" in sample(example, "show", "fix/demo:bills.py")
    assert sample(example, "rev-list", "--count", "main..fix/demo") == "1\n"


def test_a_rejection_with_no_reason_pushes_nothing(example, project):
    start(example)
    assert project.run("reject", "demo")["output"] == {"outcome": "rejected"}
    assert branches(example) == ["main"]


def test_another_repository_whose_tests_never_pass_fails_after_four_rounds(example, project):
    start(example)
    (example.folder / "sample.git").rename(project.folder / "other.git")
    issue = {"title": "t", "body": "b", "repository": str(project.folder / "other.git"), "test": ["false"]}
    run = example.run("--input", json.dumps(issue), id="other", status=1)
    assert "still fail after 4 rounds" in run["error"]["message"]
    assert not (example.folder / "sample.git").exists()
