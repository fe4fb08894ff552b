"""The manual's commands, typed as they stand. Only addresses are replaced."""

import json
import re
import shutil
from pathlib import Path

from harness import until
from manual import PAGES, blocks, commands, typed
from served import ECHO


def in_background(project, line, *more):
    return project.spawn(*line.split()[1:], *more)


def test_every_page_with_commands_has_a_test_here():
    pages = [page for page in PAGES if any(line.startswith("stepkeep") for line in commands(page))]
    # Some are in tests/python, tests/mcp, tests/testing and test_work_pages.py.
    tested = ["durability", "python-steps", "attachments", "cli", "cluster", "knowledge", "long-tasks", "mcp", "people"]
    tested += ["replay", "server", "teams", "testing", "upgrades", "writes"]
    assert [Path(page).stem for page in pages] == tested


def test_gates(project):
    steps = ["{start: true, ask: Go}"] * 3 + ["{start: true, wait: {event: paid}}"]
    outputs = []
    for number, (line, step) in enumerate(zip(commands("docs/reference/cli.md"), steps, strict=True)):
        project.run("run", project.write("flow", "Flow", f"steps: {{a: {step}}}"), "--id", f"r{number}", status=3)
        for word, value in {" [--args JSON]": "", "ID": f"r{number}", "GATE": "g1", "EVENT": "paid"}.items():
            line = line.replace(word, value)
        outputs.append(json.loads(typed(project, re.sub(r"[][]", "", line).replace("JSON", "7") + " --json"))["output"])
    assert outputs == [{"approved": True}, {"approved": False, "reason": "TEXT"}, 7, 7]


def test_an_undo_and_an_upgrade(project, outside):
    project.env["BANK_URL"], outside.api = outside.url, lambda _: {"id": "h1"}
    (file := project.folder / "invoice.yaml").write_text(flow := blocks("docs/reference/writes.md", "yaml")[0])

    def follow(page, statuses):
        session = re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", blocks(page, "console")[0])
        for (line, shown), status in zip(session, statuses, strict=True):
            assert shown in typed(project, line, status)

    follow("docs/reference/writes.md", [3, 0])
    assert outside.hits("/holds/h1/release")
    project.run("rm", "r1")
    for run in "r1", "r2":
        project.run("run", file.name, run, "--id", run, status=3)
    file.write_text(flow.replace("check", "review").replace("tool: pay, args: {", "tool: pay, args: {currency: EUR, "))
    follow("docs/reference/upgrades.md", [1, 0])
    project.run("approve", "r1", "g1")
    assert outside.hits("/payments")[0].json == {"currency": "EUR", "invoice": "r1"}


def test_two_approvers(project, outside):
    project.env["BANK_URL"] = outside.url
    (project.folder / "pay.yaml").write_text(blocks("docs/reference/people.md", "yaml")[0])
    for line, status in zip(commands("docs/reference/people.md"), [0, 3, 3, 0], strict=True):
        typed(project, line, status)
    assert [request.json for request in outside.requests] == [{"invoice": "INV-7"}]
    for settings in blocks("docs/reference/people.md", "toml"):
        (project.folder / "stepkeep.toml").write_text(settings)
        project.run("runs")


def test_a_backup(project):
    project.run("run", project.write("flow", "Flow", ECHO), "--id", "r1")
    [line] = commands("docs/explanation/durability.md")
    typed(project, line)
    assert [run["id"] for run in project.run("runs", "--store", "monday.db")] == ["r1"]


def test_replay_and_fork(project, outside):
    steps = "draft: {start: true, agent: a, prompt: one}, review: {listen: draft, agent: a, prompt: two}"
    project.run("run", project.write("flow", "Flow", f"agents: {{a: {{role: a}}}}\nsteps: {{{steps}}}"), "--id", "r1")
    (project.folder / "tests").mkdir()
    for line in commands("docs/reference/replay.md")[:-3]:
        typed(project, line)
    assert [request.json["messages"][-1]["content"] for request in outside.requests] == ["one", "two", "two"]


def test_a_family(project):
    steps = "ok: {start: true, approve: Pay?}, pay: {listen: ok, tool: pay}"
    flow = project.write("flow", "Flow", f"tools: [{{type: command, name: pay, command: [cat]}}]\nsteps: {{{steps}}}")
    project.run("run", flow, "--id", "r1", status=3)
    lines = commands("docs/reference/replay.md")[-3:]
    *_, said = (typed(project, line, status) for line, status in zip(lines, [3, 0, 3], strict=True))
    [shown] = blocks("docs/reference/replay.md", "console")
    assert shown.splitlines()[-1] in said


def test_a_conversation(project):
    project.write("agent", "Agent", "role: You talk.")
    *_, shown = (typed(project, line, keys="Thanks.\n") for line in commands("docs/reference/teams.md"))
    assert all(f"re: {said}" in shown for said in ["Where is order A-1042?", "Cancel it.", "Thanks."])


def test_the_server(project):
    (project.folder / "flows").mkdir()
    (project.folder / project.write("review", "Flow", ECHO)).rename(project.folder / "flows/review.yaml")
    export, serve, request = commands("docs/reference/server.md")
    project.env["STEPKEEP_TOKEN"] = token = typed(project, f"{export}; printf %s $STEPKEEP_TOKEN")
    server = project.serve(*serve.split()[2:])
    run = json.loads(typed(project, request.replace("localhost:7420", server.url) + " --silent"))["id"]
    report = until(lambda: server.send(f"/v1/runs/{run}", headers={"authorization": f"Bearer {token}"}).json["output"])
    assert report == {"topic": "tides"}


def test_many_machines(project, db):
    _, serve, worker, workers, node, run, migrate = commands("docs/reference/cluster.md")
    (project.folder / "flows").mkdir()
    project.write("agent", "Agent", "role: You talk.")
    shutil.copy(project.folder / "agent.yaml", project.folder / "flows")
    (project.folder / "stepkeep.toml").write_text('[models.gpu]\nendpoints = [{ model = "openai:m" }]\n')
    project.run("run", "agent.yaml", "Hello", "--id", "old", "--store", ".stepkeep/store.db")
    typed(project, re.sub(r"postgres://\S+", f"'{db.url}'", migrate))
    assert project.run("show", "old")["output"] == "re: Hello"

    processes = [in_background(project, serve, "--listen", "127.0.0.1:0")]
    processes += [in_background(project, line) for line in (worker, node)]
    until(lambda: all(str(process.pid) in typed(project, workers) for process in processes))
    assert "re: Hi" in typed(project, f"{run} Hi")


def test_completions_complete_whatever_the_folder_holds(project):
    (project.folder / "stepkeep.toml").write_text("not TOML")
    ask = "COMP_WORDS=(stepkeep appr); COMP_CWORD=1; _stepkeep stepkeep appr stepkeep; echo ${COMPREPLY[@]}"
    assert typed(project, f"source <(stepkeep completions bash); {ask}") == "approve\n"
