"""Writes a store for `test_formats.py`. Run it once for each new format, and never for a released one.

cd tests && python -m formats.make formats/format_3.db    # SQLite
cd tests && PYTHONPATH=../bench python -m formats.make formats/format_3.sql    # PostgreSQL

A file whose name begins with `family` gets only a waiting run and its fork, which has paid. One that begins with
`work` gets what format 2 has added: votes, undos, keys, queues, secrets, tokens, memories, attachments and upgrades.
"""

import json
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import Outside, Project, calls, says, until
from media import png
from postgres import running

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
SECRET_KEY = "ab" * 32
PAYMENT = """
concurrency: {key: "{{ input.message }}"}
tools:
  - {type: http, name: hold, method: POST, endpoint: "${API}/hold", undo: {tool: release, args: {n: "{{ args.n }}"}}}
  - {type: http, name: release, method: POST, endpoint: "${API}/release"}
  - type: http
    name: pay
    method: POST
    endpoint: "${API}/pay"
    headers: {authorization: "{{ secrets.bank }}"}
    once: "{{ args.n }}"
    rate_limit: 100/s
steps:
  hold: {start: true, tool: hold, args: {n: "{{ input.message }}"}}
  check: {listen: hold, approve: Pay?, approvers: {group: finance, count: 2}}
  pay: {listen: check, tool: pay, args: {n: "{{ input.message }}"}}
"""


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
    # On PostgreSQL, a killed process holds its runs until its lease ends.
    until(lambda: not project.run("workers"))
    project.run("resume", "in_doubt", status=3)


def fill_with_a_family(project, outside):
    steps = "steps: {ok: {start: true, ask: Pay?, route: {if: output.approved, goto: pay}}, pay: {tool: pay}}"
    project.run("run", project.write("pay", "Flow", f"{TOOLS}\n{steps}"), "--id", "original", "--user", "ann", status=3)
    project.run("fork", "original", "--id", "fork", status=3)
    project.run("approve", "fork")


def work_model(messages):
    """It remembers or recalls when it is told to, and otherwise says how many images it has been sent."""
    told = messages[-1]["content"]
    if told in ("remember", "recall"):
        return calls(remember={"text": "Lives in Graz"}) if told == "remember" else calls(recall={"query": "Graz"})
    return says(told if messages[-1]["role"] == "tool" else f"{json.dumps(messages).count('data:image/png')} image")


def fill_with_work(project, outside):
    project.env["STEPKEEP_SECRET_KEY"], outside.model = SECRET_KEY, work_model
    project.write("payment", "Flow", PAYMENT)
    project.write("friend", "Agent", "role: friend\ntools: [{type: memory}]")
    (project.folder / "scan.png").write_bytes(png())

    project.run("run", "friend.yaml", "remember", "--user", "cy", "--id", "remembered")
    project.run("run", "friend.yaml", "look", "--attach", "scan.png", "--user", "cy", "--topic", "t", "--id", "seen")
    given = ["--secret", "bank=the-runs-own-key", "--context", '{"team": "a"}', "--label", "batch=first"]
    for run, invoice in ("paid", "A"), ("voted", "B"), ("behind", "B"), ("held", "C"), ("again", "A"):
        project.run("run", "payment.yaml", invoice, *given, "--id", run, status=3)
        if run == "paid":
            project.run("approve", run, "--by", "ann", status=3)
            project.run("approve", run, "--by", "bob")
    project.run("approve", "voted", "--by", "ann", status=3)
    project.write("payment", "Flow", PAYMENT.replace("check", "review"))
    project.run("upgrade", "voted", "--rename", "check=review")
    project.run("usage")
    # The store has only its hash, so the test needs it beside the store.
    token = project.run("tokens", "create", "dee", "--role", "approver", "--group", "finance")["token"]
    Path(f"{sys.argv[1]}.token").write_text(token)


def make_sqlite(project, outside, fill, file):
    fill(project, outside)
    with closing(sqlite3.connect(project.folder / ".stepkeep/store.db")) as store:
        store.execute("VACUUM INTO ?", [file])


def make_postgres(project, outside, fill, file):
    with running() as db:
        project.env["STEPKEEP_STORE"] = db.url
        fill(project, outside)
        dump = db.call("pg_dump", "--schema=stepkeep", "--no-owner", "--inserts", db.url)
    # Without psql's own commands, which only its newer versions know.
    Path(file).write_text("".join(line for line in dump.splitlines(keepends=True) if not line.startswith("\\")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        outside = Outside()
        make = make_postgres if sys.argv[1].endswith(".sql") else make_sqlite
        fills = {"format": fill, "family": fill_with_a_family, "work": fill_with_work}
        make(Project(Path(folder), outside), outside, fills[Path(sys.argv[1]).name.split("_")[0]], sys.argv[1])
