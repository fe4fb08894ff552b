"""Moving a store from format 1 to the current one."""

import fcntl
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from harness import until
from migration import FIXTURES, old_postgres_store, old_sqlite_store
from served import ECHO, runs

COPIES = 3000


class OldStore:
    """The project's store, on either back end."""

    def __init__(self, project, db):
        self.project, self.db, self.path = project, db, project.folder / "old.db"
        if not db:
            project.env["STEPKEEP_STORE"] = str(self.path)

    def load(self, name):
        self.db.restore(FIXTURES / f"{name}.sql") if self.db else shutil.copy(FIXTURES / f"{name}.db", self.path)

    def fill(self):
        old_postgres_store(self.db, COPIES) if self.db else old_sqlite_store(self.path, COPIES)

    def sql(self, statement):
        if self.db:
            return self.db.sql(f"SET search_path = stepkeep; {statement}")
        with closing(sqlite3.connect(self.path, timeout=60)) as store, store:
            return "".join(str(row[0]) for row in store.execute(statement))

    def format(self):
        return int(self.sql("SELECT max(format) FROM stepkeep_formats" if self.db else "PRAGMA user_version"))

    def is_being_upgraded(self):
        if self.db:
            return self.sql("SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND locktype = 'relation'")
        with closing(sqlite3.connect(self.path, timeout=0)) as store:
            try:
                store.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def assert_whole(self):
        assert self.format() == 2
        assert int(self.sql("SELECT count(DISTINCT end_number) FROM runs WHERE \"user\" = 'user'")) == COPIES + 2
        assert self.project.run("answer", "question", "--value", "1")["output"] == 1


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def store(request, project):
    return OldStore(project, request.getfixturevalue("db") if request.param == "PostgreSQL" else None)


def test_a_run_knows_what_its_fork_paid_before_the_upgrade(project, outside, store):
    store.load("family_1")
    assert [(run["id"], run["user"]) for run in project.run("runs", "--forked-from", "original")] == [("fork", "ann")]
    [gate] = project.run("approve", "original", status=3)["gates"]
    assert "already wrote in run `fork`" in gate["prompt"] and not outside.requests


def test_a_kill_in_the_middle_leaves_the_old_format(project, store):
    store.fill()
    process = project.spawn("workers")
    until(store.is_being_upgraded)
    process.kill()
    process.wait()
    assert store.format() == 1
    project.run("workers")
    store.assert_whole()


def test_processes_that_start_together_all_get_the_new_format(project, store):
    store.fill()
    processes = [project.spawn("workers") for _ in range(6)]
    assert [(process.wait(), "error" in process.said()) for process in processes] == [(0, False)] * 6
    store.assert_whole()


def test_a_damaged_run_does_not_keep_the_others_back(project, store):
    store.load("format_1")
    store.sql("UPDATE journal SET entry = 'x' WHERE position = (SELECT (number << 32) + 1 FROM runs WHERE id = 'fork')")
    assert project.run("answer", "question", "--value", "1")["output"] == 1
    assert "damaged" in project.run("show", "fork", status=2)


def test_it_is_refused_while_an_older_process_is_at_work(project, store):
    store.load("format_1")
    (project.folder / "old.db-owners").mkdir()
    with (project.folder / "old.db-owners/elder").open("w") as owner:
        fcntl.flock(owner, fcntl.LOCK_EX)
        if store.db:
            store.sql("INSERT INTO owners VALUES ('elder', '1 hour', now() + '1 hour')")
        assert "older process elder" in project.run("runs", status=2)
    assert store.format() == 1


def test_a_backup_leaves_the_format_as_it_is(project):
    store = OldStore(project, None)
    store.load("format_1")
    project.run("backup", "copy.db")
    assert store.format() == 1


def test_an_after_trigger_goes_on_from_its_old_mark(project):
    store = OldStore(project, None)
    project.write("first", "Flow", ECHO), project.write("then", "Flow", "triggers: [{after: first}]\n" + ECHO)
    project.serve()
    until(lambda: store.sql("SELECT value FROM marks"))
    project.close()
    project.run("run", "first.yaml", "--id", "followed")
    time.sleep(1.1)
    between = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    project.run("run", "first.yaml", "--id", "new")
    store.sql(f"""UPDATE marks SET value = '{{"at": "{between}", "run": null}}'""")
    server = project.serve()
    until(lambda: runs(server, "flow=then&status=completed"))
    assert [run["output"]["id"] for run in runs(server, "flow=then")] == ["new"]


def test_a_waiting_run_of_format_1_moves_to_a_new_file(project, store):
    store.load("format_1")
    [gate] = project.run("show", "question")["gates"]
    steps = f"{gate['step']}: {{start: true, ask: {gate['prompt']!r}, schema: {gate['schema'] or 'null'}}}"
    file = project.write("new", "Flow", f"steps: {{{steps}}}\noutput: 'fixed {{{{ last }}}}'")
    project.run("upgrade", "question", "--file", file)
    assert project.run("answer", "question", gate["id"], "--value", "1")["output"] == "fixed 1"
    assert project.run("replay", "question")["same"]
