"""A SQLite store as files: private, never lost in silence, and copied whole."""

import random
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import until
from served import ASK, CALL, ECHO, logged, runs, serve, start


def test_a_new_store_is_private_and_out_of_git(project):
    subprocess.run(["git", "init", "--quiet"], cwd=project.folder, check=True)
    start(serve(project, ask=ASK), "ask")
    folder = project.folder / ".stepkeep"
    modes = [(folder / name).stat().st_mode & 0o777 for name in (".", "store.db", "store.db-wal", "store.db-shm")]
    assert modes == [0o700, 0o600, 0o600, 0o600]
    untracked = subprocess.check_output(["git", "status", "--short", "-uall"], cwd=project.folder, text=True)
    assert "ask.yaml" in untracked and ".stepkeep" not in untracked


def test_a_folder_that_was_there_is_left_as_it_is(project):
    project.folder.chmod(0o755)
    project.run("run", project.write("echo", "Flow", ECHO), "--store", "./store.db")
    assert project.folder.stat().st_mode & 0o777 == 0o755 and not (project.folder / ".gitignore").exists()


LOSSES = {
    "folder": lambda store: shutil.rmtree(store.parent),
    "log": lambda store: store.with_name("store.db-wal").unlink(),
    "replaced": lambda store: shutil.copy(store, store.with_name("other.db")).rename(store),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_server_whose_store_is_gone_acknowledges_and_sends_nothing(project, outside, loss):
    server = serve(
        project, pay=CALL.replace("{call: {start: true,", "{nap: {start: true, wait: {for: 3s}}, call: {listen: nap,")
    )
    server.reaches(start(server, "pay"), "waiting")
    LOSSES[loss](project.folder / ".stepkeep/store.db")
    refused = server.send("/v1/runs", {"flow": "pay"})
    assert refused.status == 503
    assert "deleted or replaced" in until(lambda: logged(server.process, "cannot take runs"))[0]["error"]
    assert not outside.requests


def test_a_backup_under_a_server_has_every_run_and_goes_on(project):
    server = serve(project, ask=ASK)
    for number in range(20):
        server.reaches(start(server, "ask", id=f"r{number}"), "waiting")
    assert project.run("backup", "copy.db") == {"file": "copy.db", "runs": 20}
    assert [(file.name, file.stat().st_mode & 0o777) for file in project.folder.glob("copy*")] == [("copy.db", 0o600)]
    with closing(sqlite3.connect(project.folder / "copy.db")) as copy:
        assert copy.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert project.run("approve", "r7", "--store", "copy.db")["status"] == "completed"
    assert len(runs(server, "status=waiting")) == 20


def test_a_backup_that_cannot_be_made_changes_nothing(project):
    assert "no store" in project.run("backup", "copy.db", status=2)
    flow = project.write("echo", "Flow", ECHO)
    project.run("run", flow)
    assert "exists" in project.run("backup", flow, status=2)
    assert "cannot write the copy" in project.run("backup", "no/such/copy.db", status=2)
    assert "pg_dump" in project.run("backup", "copy.db", "--store", "postgres://127.0.0.1:1/none", status=2)
    assert project.run("run", flow) and not list(project.folder.glob("copy*"))


def test_the_text_of_removed_runs_is_in_no_file(project):
    """Runs that grow side by side make SQLite move rows between pages, which leaves copies behind."""
    server, chance = (
        serve(project, echo="steps: {a: {start: true, wait: {event: go}}, b: {listen: a}}"),
        random.Random(1),
    )

    def text(number):
        return f"{'ZEBRA' if number % 2 else 'horse'}{number} " * chance.choice([1, 10, 30, 3000])

    for number in range(300):
        start(server, "echo", id=f"r{number}", input={"text": text(number)})
    for number in chance.sample(range(300), 300):
        assert server.send(f"/v1/runs/r{number}/signals/go", text(number)).status == 200
    until(lambda: len(runs(server, "status=completed")) == 300)
    project.run("rm", *(f"r{number}" for number in range(1, 300, 2)))
    files = subprocess.run(
        "cat store.db store.db-wal", shell=True, cwd=project.folder / ".stepkeep", capture_output=True
    )
    assert b"horse" in files.stdout and files.stdout.count(b"ZEBRA") == 0
