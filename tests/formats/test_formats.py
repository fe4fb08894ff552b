"""A store of each format still opens, and all of its runs go on. The stores are never made again."""

import shutil
from pathlib import Path

import pytest
from formats.make import model
from harness import until

SQLITE_STORES = sorted(Path(__file__).parent.glob("format_*.db"))
POSTGRES_DUMPS = sorted(Path(__file__).parent.glob("format_*.sql"))

# Each run, with the kinds of its open gates, the commands that end it, and its output.
RUNS = {
    "completed": ([], [], "hello 2 4"),
    "failed": ([], [["resume"]], "hello 2"),
    "approval": (["approval"], [["approve"]], "ok 4"),
    "tool": (["tool"], [["answer", "--text", "found"]], "found 4"),
    "budget": (["budget"], [["approve"]], "ok 4"),
    "in_doubt": (["in_doubt"], [["answer", "--text", "paid"]], "paid 4"),
    "crashed": ([], [["resume"], ["answer", "--text", "paid"]], "paid 4"),
    "behind": ([], [], "again 8 12"),
    "role": (["approval"], [["approve"]], "ok 6 8"),
    "question": (["question"], [["answer", "--value", "1"]], 1),
    "fork": ([], [["resume"], ["answer", "--value", "2"]], 2),
    "children": (["question"] * 2, [["answer", "g2", "--value", "4"], ["answer", "--value", "3"]], [3, 4]),
    "event": (["event"], [["signal", "go", "--value", "5"]], 5),
    "mail": ([], [["resume"]], 9),
    "deadline": (["question"], [["resume"]], "late"),
    "checkpoint": (["question"], [["approve"]], 150),
}


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize("store", SQLITE_STORES, ids=lambda store: store.stem)
def test_every_run_of_a_sqlite_store_goes_on(request, project, outside, store, is_migrated):
    project.env["STEPKEEP_STORE"] = str(shutil.copy(store, project.folder))
    if is_migrated:
        project.run("migrate", "--store", store.name, "--to", request.getfixturevalue("db").url)
    drive_every_run_to_its_end(project, outside)


@pytest.mark.parametrize("dump", POSTGRES_DUMPS, ids=lambda dump: dump.stem)
def test_every_run_of_a_postgres_store_goes_on(project, outside, db, dump):
    db.restore(dump)
    # A database that has just started gives each lease a full term, that of the killed process too.
    until(lambda: not project.run("workers"))
    drive_every_run_to_its_end(project, outside)


def drive_every_run_to_its_end(project, outside):
    outside.model = model
    found = {run["id"]: [gate["kind"] for gate in run["gates"]] for run in project.run("runs")}
    assert found == {run: gates for run, (gates, _, _) in RUNS.items()}

    for run, (_, commands, _) in RUNS.items():
        for command in commands:
            project.run(command[0], run, *command[1:], status=0 if command is commands[-1] else 3)
    assert {run["id"]: run["output"] for run in project.run("runs")} == {run: end for run, (*_, end) in RUNS.items()}
    assert len(outside.hits("/pay")) == 2
    assert all(project.run("replay", run)["same"] for run in RUNS)


@pytest.mark.parametrize("export", sorted(Path(__file__).parent.glob("recordings/*")), ids=lambda export: export.stem)
def test_a_released_export_replays_with_no_model_tool_or_variable(project, export):
    project.env = {}
    assert project.run("replay", export)["same"]
