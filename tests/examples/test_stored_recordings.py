"""The committed recordings still replay. After a change to an example, remake them: REMAKE_RECORDINGS=1."""

import json
import re

import pytest
from harness import ROOT

FILES = [
    "inbox/flow.yaml",
    "incident/flow.yaml",
    "issue-to-patch/flow.yaml",
    "refund-desk/agent.yaml",
    "research/flow.yaml",
]


@pytest.mark.parametrize("file", FILES)
def test_a_recording_replays_with_no_model_tool_or_variable(project, file):
    file = ROOT / "examples" / file
    recording = file.with_name("recording.jsonl")
    project.env = {}
    assert project.run("replay", recording, "--file", file)["same"]
    assert project.run("replay", recording)["same"]
    assert json.loads(recording.read_text().splitlines()[-1])["type"] == "run_completed"
    assert not re.findall(r"/(?:home|root|tmp|usr|var|Users)/|127\.0\.0\.1", recording.read_text())
