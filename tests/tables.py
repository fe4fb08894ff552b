"""All that the tests know of the SQLite store's tables."""

import sqlite3
from contextlib import closing, contextmanager

RUN = "(SELECT number FROM runs WHERE id = :run)"
# By kind of record: its table, the column with its content, and which rows belong to a run.
RECORDS = {
    "entry": ("journal", "entry", f"position >> 32 = {RUN}"),
    "blob": ("blobs", "json", f"number IN (SELECT blob FROM blob_uses WHERE run = {RUN})"),
    "checkpoint": ("checkpoints", "fold", f"run = {RUN}"),
    "mail": ("inbox", "mail", f"run = {RUN}"),
}


class Tables:
    def __init__(self, project):
        self.path = project.folder / project.env.get("STEPKEEP_STORE", ".stepkeep/store.db")

    def connect(self, mode):
        return closing(sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", uri=True, timeout=60))

    def read(self, query, *values):
        """Read-only, so that it leaves a killed process's write-ahead log for the next one to find."""
        with self.connect("ro") as store:
            return store.execute(query, values).fetchall()

    def is_sound(self):
        return self.read("PRAGMA integrity_check") == [("ok",)]

    def statuses(self):
        return dict(self.read("SELECT id, status FROM runs"))

    def entries(self):
        return self.read("SELECT count(*) FROM journal")[0][0]

    def in_hand(self, process):
        """The runs that stand in its name, even if it has died."""
        owned = self.read("SELECT id, owner FROM runs WHERE status = 'running'")
        return [run for run, owner in owned if owner.split("-")[-2] == str(process.pid)]

    @contextmanager
    def locked(self):
        with self.connect("rw") as store:
            store.execute("BEGIN IMMEDIATE")
            yield

    def damage(self, run, kind, change, holding=b""):
        """Changes the bytes of the run's first such record that holds these. A change to None deletes it."""
        table, column, owned = RECORDS[kind]
        with self.connect("rw") as store, store:
            select = f"SELECT rowid, typeof({column}), CAST({column} AS BLOB) FROM {table} WHERE {owned} ORDER BY 1"
            found = [row for row in store.execute(select, {"run": run}) if holding in row[2]]
            assert found, f"no {kind} of {run} holds {holding}"
            row, stored_as, before = found[0]
            after = change(before)
            assert after != before
            if after is None:
                store.execute(f"DELETE FROM {table} WHERE rowid = ?", [row])
            else:
                store.execute(f"UPDATE {table} SET {column} = CAST(? AS {stored_as}) WHERE rowid = ?", [after, row])
