"""Writes a store for `test_formats.py`. Run it once for each new format, and never for a released one.

cd tests && python -m formats.make formats/format_2.db
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import Outside, Project, calls, says, until

TOOLS = 'tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay"}, {name: lookup}]'
FILES = {
    "clerk": ("Agent", f"role: clerk\n{TOOLS}"),
    "thrifty": ("Agent", f"role: clerk\n{TOOLS}\nlimits: {{model_calls: 1}}"),
    "team": ("Team", "roles: {desk: {role: desk, talks_to: [clerk]}, clerk: {file: clerk.yaml}}"),
    "ask": ("Flow", "steps: {ask: {start: true, ask: How many?, schema: {type: integer}}}"),
    "parent": ("Flow", "steps: {each: {start: true, for_each: [1, 2], flow: ask.yaml}}"),
    "event": ("Flow", "steps: {hear: {start: true, wait: {event: go}}}"),
    "race": ("Flow", "steps: {ask: {start: true, ask: Now?, timeout: 1s, on_error: late}, late: {value: late}}"),
    "long": (
        "Flow",
        """
        steps:
          count:
            start: true
            append: {log: "{{ visits.count }}"}
            route: [{if: visits.count < 150, goto: count}, {goto: ask}]
          ask: {ask: Go on?}
        output: "{{ state.log | length }}"
        """,
    ),
}


def model(messages):
    """It calls the tool that it is told, and answers with the result and how many messages it has read."""
    told = messages[-1]["content"]
    if messages[-1]["role"] == "user" and messages[0]["content"] == "desk":
        return calls(send_message={"to": "clerk", "message": told})
    return calls(**{told: {}}) if told in ("pay", "lookup") else says(f"{told} {len(messages)}")


def fill(project, outside):
    for name, (kind, spec) in FILES.items():
        project.write(name, kind, spec)
    outside.model = lambda messages: (400, {"error": {"message": "no"}})
    project.run("run", "clerk.yaml", "hello", "--id", "failed", status=1)
    outside.model = model
    project.run("run", "team.yaml", "hello", "--topic", "t", "--id", "completed")
    project.run("run", "thrifty.yaml", "pay", "--mode", "auto", "--id", "budget", status=3)
    for run, *args in [
        ("approval", "clerk.yaml", "pay"),
        ("tool", "clerk.yaml", "lookup"),
        ("role", "team.yaml", "pay", "--topic", "t"),
        ("behind", "team.yaml", "again", "--topic", "t"),
        ("question", "ask.yaml"),
        ("children", "parent.yaml"),
        ("event", "event.yaml"),
        ("mail", "ask.yaml"),
        ("deadline", "race.yaml"),
        ("checkpoint", "long.yaml"),
    ]:
        project.run("run", *args, "--id", run, status=3)
    project.run("answer", "mail", "--value", "9", "--detach")
    project.run("fork", "question", "--id", "fork", "--detach")
    outside.api = lambda request: time.sleep(60)
    for run in "in_doubt", "crashed":
        sent = len(outside.hits("/pay"))
        project.spawn("run", "clerk.yaml", "pay", "--mode", "auto", "--id", run)
        until(lambda sent=sent: len(outside.hits("/pay")) > sent)
        project.close()
    project.run("resume", "in_doubt", status=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        outside = Outside()
        project = Project(Path(folder), outside)
        fill(project, outside)
        with closing(sqlite3.connect(project.folder / ".stepkeep/store.db")) as store:
            store.execute("VACUUM INTO ?", [sys.argv[1]])
