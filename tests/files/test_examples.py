"""However an example is saved, its model is sent the same requests and its run has the same result."""

import json
import re
import shutil

import pytest
from harness import ROOT, Project, calls, says
from ways import YAML, save

EXAMPLES = {
    "analysis/flow.yaml": {},
    "article/flow.yaml": {"topic": "crème brûlée"},
    "reader/agent.yaml": {"message": "When does the ferry leave?"},
    "refund/agent.yaml": {"message": "Refund 5 for A-1."},
    "support/team.yaml": {"message": "Refund 5 for A-1."},
}
ANSWERS = {
    "outage": says('{"cause": "an index", "confidence": 50}'),
    "review texts": says('{"score": 5, "advice": "Shorter."}'),
    "front desk": calls(send_message={"to": "billing", "message": "Refund 5 for A-1."}),
    "handle refunds": calls(refund={"order": "A-1", "amount": 5}),
    "user's files": calls(read_file={"path": "trip.txt"}),
}
CLEAN = {}


def model(messages):
    scripted = [answer for words, answer in ANSWERS.items() if words in messages[0]["content"]]
    return scripted[0] if scripted and messages[-1]["role"] != "tool" else says(f"re: {messages[-1]['content']}")


def with_provider(text):
    """The examples name no provider, which leaves no letter case to change."""
    text = re.sub(r"(?m)^( *)role: .*\n(?! *llm:)", r"\g<0>\1llm: {}\n", text)
    return text.replace("llm: {", "llm: {provider: openai, model: m, ")


def outcome(folder, outside, example, way=None):
    shutil.copytree(ROOT / "tests/files/samples", folder)
    for name in "reader", "refund":
        shutil.copytree(ROOT / "examples" / name, folder / name, ignore=shutil.ignore_patterns(".stepkeep"))
    for path in map(folder.joinpath, EXAMPLES) if way else []:
        text = path.read_text()
        save(path, with_provider(text) if way == "letter_case" else text, YAML[way])
    outside.model, outside.requests = model, []
    project, has_gate = Project(folder, outside), example.split("/")[0] in ("article", "refund", "support")
    arguments = [str(folder / example), "--id", "r", "--input", json.dumps(EXAMPLES[example])]
    run = project.run("run", *arguments, status=3 if has_gate else 0)
    if has_gate:
        run = project.run("approve", "r")
    result = {field: run[field] for field in ("flow", "status", "output", "state", "usage", "warnings")}
    return result, [request.json for request in outside.requests]


@pytest.mark.parametrize("way", [*YAML, "path"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_gives_the_same(tmp_path, outside, example, way):
    if example not in CLEAN:
        CLEAN[example] = outcome(tmp_path / "clean", outside, example)
        assert len(CLEAN[example][1]) > 1
    folder, way = ("Zoë's équipe (2)", None) if way == "path" else ("saved", way)
    assert outcome(tmp_path / folder, outside, example, way) == CLEAN[example]
