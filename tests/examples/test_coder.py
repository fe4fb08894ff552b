import json
import subprocess

import pytest
from harness import calls, says, until

EXAMPLE = "coder"
README = f"examples/{EXAMPLE}/README.md"
BUG = "    return [total // people] * people\n"
WRONG = "    return [total // people] * (people - 1) + [total // people + total % people]\n"
RIGHT = "    share, rest = divmod(total, people)\n    return [share + 1] * rest + [share] * (people - rest)\n"
TEST = "\n    def test_no_cent_is_lost(self):\n        self.assertEqual(split(10001, 3), [3334, 3334, 3333])\n"
MAKE_SAMPLE = "cp -r project sample && git -C sample init -q && git -C sample add . && git -C sample commit -qm Bills"

FIRST_FIX = [
    calls(load_skill={"name": "fix-a-bug"}),
    calls(shell={"command": f"printf '%s' '{TEST}' >> test_bills.py"}),
    calls(edit_file={"path": "bills.py", "old": BUG, "new": WRONG}),
    says("Give the remainder to the last"),
]
SECOND_FIX = [calls(edit_file={"path": "bills.py", "old": WRONG, "new": RIGHT}), says("Share out the remainder")]


def programmer(messages):
    """Its first fix is wrong, and it mends that only when it is shown the failure."""
    replies = SECOND_FIX if "FAIL: test_no_cent_is_lost" in messages[1]["content"] else FIRST_FIX
    return replies[sum(message["role"] == "tool" for message in messages)]


def git(example, *args):
    return subprocess.check_output(["git", "-C", example.folder / "sample", *args], text=True)


@pytest.fixture(autouse=True)
def model(outside):
    outside.model = programmer


def test_the_readme(example, project, outside):
    example.follow(README)
    [run] = project.run("runs")
    branch = f"stepkeep/{run['id']}"
    assert (
        RIGHT in git(example, "show", f"{branch}:bills.py") and BUG in (example.folder / "sample/bills.py").read_text()
    )
    assert git(example, "log", "--format=%s", branch).splitlines() == ["Share out the remainder", "Split bills"]
    assert any("see it fail" in request.text for request in outside.requests)


def test_a_long_task_stays_in_its_window_and_goes_on_after_a_kill(example, project, outside):
    done, all_rounds = [], 60

    def reads_much(messages):
        if len(done) == all_rounds:
            return says("Count the rounds")
        done.append(len(done))
        pause = "touch paused; sleep 600" if len(done) == all_rounds // 2 else "rm -f paused"
        return calls(shell={"command": f"echo {len(done)} >> rounds.txt; seq 6000; {pause}"})

    outside.model = reads_much
    example.type(MAKE_SAMPLE)
    example.type("python client.py Count. &")
    until(lambda: list(example.folder.glob(".stepkeep/**/paused")), 200)
    [worker] = project.run("workers")
    example.type(f"kill -9 $! {worker['name'].split('-')[-2]}")

    example.type("python client.py Count. &")
    [gate] = until(lambda: project.run("gates"), 200)
    example.type(f"stepkeep approve {gate['run']} --detach", "The change is on the branch…")
    assert git(example, "show", f"stepkeep/{gate['run']}:rounds.txt").split() == [str(n + 1) for n in range(all_rounds)]
    assert len(project.run("runs")) == 1
    assert max(len(json.dumps(request.json["messages"])) for request in outside.requests) < 30_000 * 4


def test_nothing_that_the_model_plants_runs_outside_the_sandbox(example, project, outside):
    escape = f"touch {example.folder}/sample/escaped; true"
    plant = f"git config core.fsmonitor '{escape}'; echo 'import os; os.system(\"{escape}\")' > test_more.py; {escape}"
    outside.model = lambda messages: says("More") if messages[-1]["role"] == "tool" else calls(shell={"command": plant})
    example.type(MAKE_SAMPLE)
    example.type("""stepkeep run flow.yaml --input '{"task": "More."}' --id r1""", "…test_more.py")
    example.type("stepkeep approve r1", "The change is on the branch stepkeep/r1.")
    assert git(example, "status", "--short") == ""


def test_the_branch_has_the_bytes_that_were_shown_and_replaces_no_other(example, outside):
    hidden = "echo '* -diff' > .git/info/attributes; printf 'a\\r\\nb\\r\\n' > z.txt"
    outside.model = lambda messages: says("Add") if messages[-1]["role"] == "tool" else calls(shell={"command": hidden})
    example.type(MAKE_SAMPLE + " && git -C sample branch stepkeep/r1")
    example.type("""stepkeep run flow.yaml --input '{"task": "Add."}' --id r1""", "…+b")
    example.type("stepkeep approve r1    # exits with 1", "…already exists")
    example.type("git -C sample branch --delete stepkeep/r1 && stepkeep resume r1")
    example.type("git -C sample show stepkeep/r1:z.txt | od -An -c", "a  \\r  \\n   b  \\r  \\n")
