"""A synchronous standby takes over from a primary that has crashed, or has frozen."""

import os
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import until
from payments import PAY, echo, parts, verdict
from postgres import Postgres

RUNS = 30


@pytest.fixture
def standby(db):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        shutil.rmtree(server.data)
        server.call(
            "pg_basebackup", "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-d", db.url
        )
        try:
            server.start()
            db.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
            db.sql("SELECT pg_reload_conf()")
            until(lambda: db.sql("SELECT sync_state FROM pg_stat_replication") == "sync")
            yield server
        finally:
            server.crash()


def signal_all(db, number):
    postmaster = (db.data / "postmaster.pid").read_text().split()[0]
    os.kill(int(postmaster), number)
    for child in Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split():
        os.kill(int(child), number)


@pytest.mark.parametrize("freezes", [False, True], ids=["crash", "freeze"])
def test_no_run_is_lost_and_no_write_is_sent_twice(request, project, outside, db, standby, freezes):
    hosts = f"127.0.0.1:{db.port},127.0.0.1:{standby.port}"
    project.env["STEPKEEP_STORE"] = (
        f"postgres://postgres@{hosts}/postgres?target_session_attrs=read-write&connect_timeout=1"
    )
    outside.api = lambda request: time.sleep(0.2) or echo(request)
    front = project.serve(project.write("pay", "Flow", PAY), "--concurrency", "0")
    for number in range(RUNS):
        assert front.send("/v1/runs", {"flow": "pay", "id": f"r{number}"}).status == 201
    for _ in range(2):
        project.spawn("worker", "--concurrency", "4", "--lease", "2s")
    until(lambda: len(outside.hits("/pay")) > RUNS // 2)

    if freezes:
        signal_all(db, signal.SIGSTOP)
        request.addfinalizer(lambda: signal_all(db, signal.SIGCONT))
    else:
        db.crash()
    standby.call("pg_ctl", "-D", "data", "-w", "promote")

    def received():
        return Counter(request.json["for"] for request in outside.hits("/pay"))

    def have_all_completed():
        time.sleep(1)
        runs = project.run("runs")
        for gate in (gate for run in runs for gate in run["gates"]):
            decision = verdict(gate, received())
            value = ["--text", decision["value"]] if "value" in decision else []
            project.run(decision["decision"], gate["run"], gate["id"], "--detach", *value)
        return all(run["status"] == "completed" for run in runs) and runs

    runs = until(have_all_completed, 240)
    assert {run["id"]: run["output"] for run in runs} == {f"r{number}": parts(f"r{number}") for number in range(RUNS)}
    assert set(received().values()) == {1}
