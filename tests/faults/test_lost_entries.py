"""A journal that has lost its last entries would make their calls again."""

import sqlite3
from contextlib import closing

import pytest

FLOW = """
tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay"}]
steps: {pay: {start: true, tool: pay}, nap: {listen: pay, wait: {for: 1h}}}
"""


@pytest.mark.parametrize("is_postgres", [False, True])
def test_it_is_damaged_and_pays_nothing_more(request, project, outside, is_postgres):
    db = request.getfixturevalue("db") if is_postgres else None
    project.run("run", project.write("flow", "Flow", FLOW), "--id", "r", "--no-wait", status=3)
    lose = "DELETE FROM journal WHERE position & 4294967295 > 2"
    if db:
        db.sql(f"SET search_path = stepkeep; {lose}")
    else:
        with closing(sqlite3.connect(project.folder / ".stepkeep/store.db")) as store, store:
            store.execute(lose)
    assert "entry 3 of run `r` is damaged (it is missing" in project.attempt("resume", "r", "--no-wait").stderr
    assert len(outside.requests) == 1
    assert project.run("rm", "r")["removed"] == ["r"]
