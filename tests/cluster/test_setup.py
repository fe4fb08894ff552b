"""Reaching a PostgreSQL, and moving into one."""

import json
import socket
import subprocess
from urllib.parse import quote

import pytest
from harness import calls, says, until

ASK = 'steps: {q: {start: true, ask: "Go?"}}\noutput: "{{ input }}"'


def test_a_sqlite_store_moves_in_whole(project, outside, db):
    outside.model = lambda messages: calls(pay={}) if messages[-1]["content"] == "pay" else says(f"{len(messages)}")
    agent = project.write("a", "Agent", 'tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay"}]')
    flow, odd = project.write("ask", "Flow", ASK), {"z": "a\0é😀" * 300, "a": 2**64 - 1, "f": 0.1 + 0.2}
    del project.env["STEPKEEP_STORE"]
    project.run("run", agent, "hello", "--topic", "t", "--id", "ended")
    project.run("run", agent, "pay", "--topic", "t", "--id", "gated", status=3)
    project.run("run", agent, "next", "--topic", "t", "--id", "behind", status=3)
    project.run("run", flow, "--input", json.dumps(odd), "--id", "decided", status=3)
    project.run("approve", "decided", "--detach")
    before = [project.run(command) for command in ("runs", "gates", "conversations")]

    busy = project.spawn("worker", "--concurrency", "1", "--store", "other.db")
    until(lambda: project.run("workers", "--store", "other.db"))
    assert f"-{busy.pid}-" in project.run("migrate", "--to", db.url, "--store", "other.db", status=2)
    assert project.run("migrate", "--to", db.url) == {"runs": 4}
    assert "is not empty" in project.run("migrate", "--to", db.url, status=2)

    project.env["STEPKEEP_STORE"] = db.url
    assert [project.run(command) for command in ("runs", "gates", "conversations")] == before
    assert json.dumps(project.run("resume", "decided")["output"]) == json.dumps(odd)
    project.run("approve", "gated")
    assert (project.run("show", "behind")["output"], len(outside.hits("/pay"))) == ("7", 1)
    assert project.run("run", agent, "new", "--topic", "t")["output"] == "9"
    assert project.run("replay", "gated")["same"]
    project.run("prune", "--older-than", "0s")
    assert db.sql("SELECT (SELECT count(*) FROM stepkeep.blobs) + (SELECT count(*) FROM stepkeep.journal)") == "0"


def test_a_damaged_large_value_is_replaced_by_the_next_run_that_has_it(project, db):
    flow, text = project.write("ask", "Flow", ASK), "long " * 1000
    project.run("run", flow, text, "--id", "first", status=3)
    assert db.sql("UPDATE stepkeep.blobs SET json = replace(json, 'long', 'lung') WHERE json LIKE '%long%' RETURNING 1")
    project.run("run", flow, text, "--id", "second", status=3)
    assert [project.run("approve", run)["output"] for run in ("second", "first")] == [{"message": text}] * 2


def test_a_schema_of_others_or_of_a_later_version_is_left_alone(project, db):
    db.sql("CREATE TABLE public.orders ()")
    assert "has other tables" in project.run("runs", "--store", f"{db.url}?schema=public", status=2)
    db.sql("CREATE DATABASE old ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    assert "use one in UTF8" in project.run("runs", "--store", db.url.removesuffix("postgres") + "old", status=2)
    assert "hunter2" not in project.run("runs", "--store", "host=127.0.0.1 password=hunter2", status=2)
    project.run("runs")
    db.sql("INSERT INTO stepkeep.stepkeep_formats VALUES (999)")
    assert "upgrade Stepkeep" in project.run("runs", status=2)


def certificate(db, name, subject, *signer):
    key, file = db.folder / f"{name}.key", db.folder / f"{name}.crt"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    leaf = ["-addext", "basicConstraints=CA:false", "-addext", "subjectAltName=DNS:localhost"] if signer else []
    command += ["-subj", f"/CN={subject}", "-keyout", key, "-out", file, *leaf, *signer]
    subprocess.run(command, check=True, capture_output=True)
    db.own(key)
    return file, key


def test_each_sslmode_checks_what_it_says_and_no_error_shows_the_password(project, db):
    (authority, secret), (other, _) = certificate(db, "ca", "ca"), certificate(db, "other", "other")
    server, key = certificate(db, "server", "localhost", "-CA", authority, "-CAkey", secret)
    client, client_key = certificate(db, "client", "robot", "-CA", authority, "-CAkey", secret)
    db.sql("CREATE USER ann SUPERUSER PASSWORD 'right@pw?'; CREATE USER robot SUPERUSER")
    for query in "sslmode=require", f"sslrootcert={authority}":
        assert "does not support TLS" in project.run("runs", "--store", f"{db.url}?{query}", status=2)
    db.crash()
    (db.data / "pg_hba.conf").write_text("hostssl all ann all scram-sha-256\nhostssl all robot all cert\n")
    db.start("ssl=on", f"ssl_cert_file={server}", f"ssl_key_file={key}", f"ssl_ca_file={authority}")
    ann = "ann:right%40pw?"
    for user, host, query, refusal in [
        (ann, "127.0.0.1", "", None),
        (ann, "127.0.0.1", "sslmode=require", None),
        (ann, "127.0.0.1", f"sslmode=verify-ca&sslrootcert={authority}", None),
        (ann, "localhost", f"sslmode=verify-full&sslrootcert={authority}", None),
        ("robot", "localhost", f"sslcert={client}&sslkey={client_key}", None),
        (ann, "127.0.0.1", "sslmode=disable", "no encryption"),
        (ann, "127.0.0.1", f"sslmode=verify-full&sslrootcert={authority}", "not valid for name"),
        (ann, "localhost", f"sslmode=verify-ca&sslrootcert={other}", "certificate"),
        (ann, "localhost", f"sslmode=require&sslrootcert={other}", "certificate"),
        (ann, "localhost", "sslmode=verify-full", "certificate"),
        (ann, "localhost", "sslrootcert=nonesuch", "nonesuch"),
        ("ann:wrong-pw", "localhost", "", "password authentication failed"),
    ]:
        url = f"postgres://{user}@{host}:{db.port}/postgres?{query}"
        said = project.run("runs", "--store", url, status=2 if refusal else 0)
        assert (refusal in said and "pw" not in said.replace(str(db.folder), "")) if refusal else said == [], url

    url = f"postgres://{ann}@localhost:{db.port}/postgres"
    hints = project.spawn("run", project.write("ask", "Flow", ASK), "--store", url)
    assert hints.wait(30) == 3
    assert "--store postgres://ann@localhost" in (project.folder / ".log0").read_text()


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_a_certificate_of_version_1_encrypts_but_never_passes_for_checked(project, db, protocol):
    authority, secret = certificate(db, "ca", "ca")
    server, key = certificate(db, "server", "localhost")

    def openssl(*args, text=None):
        return subprocess.run(["openssl", *args], input=text, check=True, capture_output=True, text=True).stdout

    # Since 3.2, OpenSSL makes version 3 unless it is told otherwise.
    as_old = ["-x509v1"] if "-x509v1" in subprocess.getoutput("openssl req -help") else []
    request = openssl("req", "-new", "-key", key, "-subj", "/CN=localhost")
    signer = ["req", "-in", "-", *as_old] if as_old else ["x509", "-req"]
    openssl(*signer, "-CA", authority, "-CAkey", secret, "-out", server, text=request)
    assert "Version: 1 " in openssl("x509", "-in", server, "-text")
    db.crash()
    (db.data / "pg_hba.conf").write_text("hostssl all all all trust\n")
    db.start("ssl=on", f"ssl_cert_file={server}", f"ssl_key_file={key}", f"ssl_max_protocol_version={protocol}")
    url = f"postgres://postgres@localhost:{db.port}/postgres"
    for mode in "prefer", "require":
        assert project.run("runs", "--store", f"{url}?sslmode={mode}") == []
    for mode in "verify-ca", "verify-full":
        said = project.run("runs", "--store", f"{url}?sslmode={mode}&sslrootcert={authority}", status=2)
        assert "certificate" in said and "version" in said.lower(), said


def test_libpqs_parameters_are_taken_or_refused_by_name(project, db):
    usual = "keepalives=1&keepalives_idle=5&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000"
    usual += "&gssencmode=disable&client_encoding=UTF8&target_session_attrs=primary&sslcompression=0"
    assert project.run("runs", "--store", f"{db.url}?{usual}") == []
    for name, value in ("gssencmode", "require"), ("client_encoding", "LATIN1"), ("target_session_attrs", "standby"):
        assert name in project.run("runs", "--store", f"{db.url}?{name}={value}", status=2)


@pytest.mark.parametrize(
    ("url", "unused"),
    [
        ("postgres://", []),
        ("postgres://:{port}/shop", ["PGPORT", "PGDATABASE"]),
        ("postgres://{folder}/shop?port={port}", ["PGHOST", "PGPORT", "PGDATABASE"]),
        ("postgres://ann@{folder}:{port}/shop", ["PGHOST", "PGPORT", "PGUSER", "PGDATABASE"]),
    ],
)
def test_libpqs_variables_fill_in_only_what_the_url_leaves_out(project, db, url, unused):
    """The host is the folder of the server's socket, so that a wrong port reaches no other server."""
    db.sql("CREATE USER ann SUPERUSER")
    db.sql("CREATE DATABASE shop")
    project.env |= {"PGHOST": str(db.folder), "PGPORT": str(db.port), "PGUSER": "ann", "PGDATABASE": "shop"}
    wrong = {"PGHOST": str(project.folder), "PGPORT": "1", "PGUSER": "nobody", "PGDATABASE": "none"}
    project.env |= {name: wrong[name] for name in unused} | {"PGAPPNAME": "till"}
    project.env["STEPKEEP_STORE"] = url.format(folder=quote(str(db.folder), safe=""), port=db.port)
    assert project.run("runs") == []
    project.spawn("worker")
    who = "SELECT DISTINCT usename, datname FROM pg_stat_activity WHERE application_name = 'till'"
    assert until(lambda: db.sql(who)) == "ann|shop"


def test_a_host_that_accepts_and_says_nothing_is_passed_over(project, db):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hosts = f"127.0.0.1:{mute.getsockname()[1]},127.0.0.1:{db.port}"
        project.env["STEPKEEP_STORE"] = f"postgres://postgres@{hosts}/postgres?connect_timeout=2"
        project.run("run", project.write("ask", "Flow", ASK), "--id", "r", status=3)
        db.crash()
        assert "it gives no answer, and error connecting" in project.run("runs", status=2)
