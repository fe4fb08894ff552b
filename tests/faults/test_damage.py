"""A damaged record stops its own run, says so, and stops nothing else."""

import json

import pytest
from harness import until
from payments import echo
from served import decide, logged, problem, runs, start
from tables import Tables

FLOW = """
tools: [{type: http, name: pay, method: POST, endpoint: "${API}/pay"}]
steps:
  price: {start: true, value: "{{ 4000 + 711 }}", set: {price: "{{ output }}"}}
  count: {listen: price, route: [{if: visits.count < input.rounds, goto: count}, {goto: ask}]}
  ask: {ask: Pay?}
  pay: {listen: ask, tool: pay, args: {for: "{{ run.id }} {{ state.price }} {{ input.text[-8:] }}"}}
"""


def swap(old, new):
    return lambda record: record.replace(old, new)


def gone(record):
    return None


def half(record):
    return record[: len(record) // 2]


# The kind of record, what is done to it, and the bytes by which it is found.
DAMAGE = {
    "garbage": ("entry", lambda record: b"\0\1 not JSON", b"4711"),
    "truncated": ("entry", half, b"4711"),
    "not UTF-8": ("entry", swap(b"4711", b"47\xff1"), b"4711"),
    "missing": ("entry", gone, b"4711"),
    "a changed digit": ("entry", swap(b"4711", b"9711"), b"4711"),
    "a missing blob": ("blob", gone, b"bad-text"),
    "a truncated blob": ("blob", half, b"bad-text"),
    "a blob that is not UTF-8": ("blob", swap(b"bad-text", b"bad\xfftext"), b"bad-text"),
    "an altered blob": ("blob", swap(b"bad-text", b"odd-text"), b"bad-text"),
}
MAIL = {
    "truncated mail": ("mail", half, b"approve"),
    "mail that is not UTF-8": ("mail", swap(b"approve", b"appr\xffve"), b"approve"),
}
CHECKPOINTS = {
    "truncated": half,
    "not UTF-8": swap(b"4711", b"47\xff1"),
    "a changed digit": swap(b"4711", b"9711"),
}


def each(cases):
    return pytest.mark.parametrize("damage", cases.values(), ids=cases)


def given(run, rounds=1):
    """The text is long enough to be kept as a blob, which no other run shares."""
    return {"text": f"{run}-text" * 100, "rounds": rounds}


def paid(run):
    return f"{run} 4711 {given(run)['text'][-8:]}"


def begin(project, run, text_of=None, rounds=1):
    project.run("run", "pay.yaml", "--id", run, "--input", json.dumps(given(text_of or run, rounds)), status=3)


@pytest.fixture
def tables(project, outside):
    outside.api = echo
    project.write("pay", "Flow", FLOW)
    return Tables(project)


@pytest.fixture
def waiting(project, tables):
    """The bad run lies between two good ones, whichever way a list goes."""
    for run in "old", "bad", "new":
        begin(project, run)


def payments(outside):
    return sorted(map(echo, outside.hits("/pay")))


def is_clear(message):
    return "is damaged" in message or "does not follow from those before it" in message


def says_damaged(done):
    return done.returncode in (1, 2) and is_clear(done.stderr)


def remove(project, run):
    """The cancel is refused if the run has been set aside already."""
    project.attempt("cancel", run)
    project.run("rm", run)


@each(DAMAGE)
def test_commands_refuse_the_damaged_run_and_serve_the_others(project, outside, tables, waiting, damage):
    tables.damage("bad", *damage)
    assert {run["id"] for run in project.run("runs")} >= {"old", "new"}
    assert {gate["run"] for gate in project.run("gates")} >= {"old", "new"}
    for run in "old", "new":
        assert project.run("approve", run)["output"] == paid(run)
    # `events` and `export` list what there is, and a gap shows in its `seq`.
    listers = [] if damage == DAMAGE["missing"] else ["events", "export"]
    for command in "approve", "show", *listers, "resume":
        done = project.attempt(command, "bad")
        assert says_damaged(done), (command, done.stdout[-300:], done.stderr)
    assert payments(outside) == [paid("new"), paid("old")]
    remove(project, "bad")
    assert set(tables.statuses()) == {"old", "new"}


@each(DAMAGE)
def test_a_server_answers_500_for_the_damaged_run_and_serves_the_others(project, outside, tables, waiting, damage):
    server = project.serve()
    tables.damage("bad", *damage)
    assert {run["id"] for run in runs(server)} >= {"old", "new"}
    assert {gate["run"] for gate in server.send("/v1/gates").json["gates"]} >= {"old", "new"}
    for run in "old", server.reaches(start(server, "pay", id="later", input=given("later")), "waiting")["id"]:
        decide(server, run)
        assert server.reaches(run, "completed")["output"] == paid(run)
    for answer in server.send("/v1/runs/bad"), decide(server, "bad"):
        assert answer.status == 500, answer.text[:300]
        assert problem(answer) and is_clear(answer.json["detail"])
    assert payments(outside) == [paid("later"), paid("old")]


@each(DAMAGE | MAIL)
def test_a_worker_sets_a_decided_run_aside_and_takes_the_next(project, outside, tables, waiting, damage):
    """It has room for one run, so the last can only go on once the bad one has been let go."""
    for run in "old", "bad", "new":
        project.run("approve", run, "--detach")
    tables.damage("bad", *damage)
    worker = project.spawn("worker", "--concurrency", "1")
    until(lambda: logged(worker, "aside") or tables.statuses()["bad"] == "completed")
    assert [(line["run"], is_clear(line["error"])) for line in logged(worker, "aside")] == [("bad", True)]
    until(lambda: tables.statuses() == {"old": "completed", "bad": "failed", "new": "completed"})
    assert payments(outside) == [paid("new"), paid("old")]
    project.run("rm", "bad")


@each(MAIL)
def test_damaged_mail_is_reported_and_its_run_can_be_removed(project, outside, tables, waiting, damage):
    project.run("approve", "bad", "--detach")
    tables.damage("bad", *damage)
    assert {run["id"] for run in project.run("runs")} >= {"old", "new"}
    assert {gate["run"] for gate in project.run("gates")} >= {"old", "new"}
    assert project.run("approve", "new")["output"] == paid("new")
    done = project.attempt("resume", "bad")
    assert says_damaged(done), done.stderr
    remove(project, "bad")
    assert payments(outside) == [paid("new")]


@each(CHECKPOINTS)
def test_a_damaged_checkpoint_is_passed_over(project, tables, damage):
    begin(project, "long", rounds=150)
    tables.damage("long", "checkpoint", damage)
    assert [run["state"] for run in project.run("runs")] == [{"price": 4711}]
    assert project.run("approve", "long")["output"] == paid("long")


@each({name: damage for name, damage in DAMAGE.items() if damage[0] == "blob"})
def test_a_later_run_with_the_same_value_does_not_inherit_a_damaged_blob(project, tables, damage):
    begin(project, "bad")
    tables.damage("bad", *damage)
    begin(project, "later", text_of="bad")
    assert project.run("approve", "later")["output"] == "later 4711 bad-text"


def test_a_run_that_is_mended_goes_on(project, tables):
    begin(project, "bad")
    tables.damage("bad", "entry", lambda record: b"#" + record, b"4711")
    assert says_damaged(project.attempt("resume", "bad"))
    assert tables.statuses() == {"bad": "failed"}
    tables.damage("bad", "entry", lambda record: record[1:], b"4711")
    project.run("resume", "bad", status=3)
    assert project.run("approve", "bad")["output"] == paid("bad")


def test_a_run_of_a_newer_version_is_refused_and_not_taken_for_damaged(project, tables):
    def without_checksum(old, new):
        return lambda record: record.replace(old, new).rpartition(b',"crc"')[0] + b"}"

    begin(project, "new")
    project.run("approve", "new", "--detach")
    tables.damage("new", "entry", without_checksum(b'"version":3', b'"version":4'), b"run_started")
    tables.damage("new", "entry", without_checksum(b"gate_opened", b"future"), b"gate_opened")
    assert "upgrade Stepkeep" in project.run("resume", "new", status=2)
    worker = project.spawn("worker")
    until(lambda: logged(worker, "leaving a run"))
    until(lambda: tables.statuses() == {"new": "queued"})


def test_a_run_with_one_entry_of_a_newer_version_is_left_alone(project, tables):
    begin(project, "new")
    tables.damage("new", "entry", lambda record: record.rpartition(b',"crc"')[0] + b',"version":4}', b"gate_opened")
    assert "upgrade Stepkeep" in project.run("approve", "new", status=2)
    assert tables.statuses() == {"new": "waiting"}
