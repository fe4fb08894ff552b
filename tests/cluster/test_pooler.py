"""Behind PgBouncer."""

import socket
import subprocess
from contextlib import contextmanager

import pytest
from harness import until
from postgres import USER
from served import ECHO


@contextmanager
def pooler(db, settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (db.folder / "pooler.ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={db.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n{settings}\n"
    )
    process = subprocess.Popen(["/usr/sbin/pgbouncer", "--quiet", "pooler.ini"], cwd=db.folder, user=USER)

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(is_listening)
        yield f"postgres://postgres@127.0.0.1:{port}/postgres"
    finally:
        process.kill()
        process.wait()


def test_session_mode_works(project, db):
    with pooler(db, "pool_mode = session") as url:
        assert project.run("run", project.write("flow", "Flow", ECHO), "--input", "1", "--store", url)["output"] == 1


@pytest.mark.parametrize(
    "settings",
    ["transaction", "statement", "transaction\nserver_round_robin = 1", "transaction\ndefault_pool_size = 1"],
)
def test_any_other_mode_is_refused_by_name_and_keeps_its_settings(project, db, settings):
    with pooler(db, f"pool_mode = {settings}") as url:
        for _ in range(3):
            assert "pooler in transaction or statement mode" in project.run("runs", "--store", url, status=2)
        for _ in range(4):
            assert (
                db.call(
                    "psql",
                    "-XAtc",
                    "SELECT count(*) FROM pg_settings WHERE source = 'session' AND name ~ 'enable|path'",
                    url,
                )
                == "0\n"
            )
