"""The store on a small file system that is really full."""

import errno
import os
import random
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from harness import says, until
from served import TALKER, logged, problem, serve, start
from workload import SEED, Workload, ended_well

PAGE = 4096


class Disk:
    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def full(self, spare_pages=0):
        path = self.folder / "ballast"
        with path.open("wb", buffering=0) as ballast:
            with pytest.raises(OSError) as refusal:
                while True:
                    ballast.write(bytes(256 * PAGE))
            assert refusal.value.errno == errno.ENOSPC
            ballast.truncate(ballast.tell() - spare_pages * PAGE)
        try:
            yield
        finally:
            path.unlink()


@pytest.fixture
def disk(project):
    folder = project.folder / ".disk"
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], capture_output=True, text=True)
    if mount.returncode:
        reason = f"it cannot mount a tmpfs ({mount.stderr.strip()}); run it as root, or under `unshare -rm`"
        (pytest.fail if "CI" in os.environ else pytest.skip)(reason)
    project.env["STEPKEEP_STORE"] = str(folder / "store.db")
    yield Disk(folder)
    project.close()
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def work(project, outside, disk):
    return Workload(project, outside)


def is_clear(message):
    return "disk" in message and "space" in message


def test_no_store_can_be_made_on_a_full_disk_and_what_is_left_does_no_harm(project, disk):
    flow = project.write("one", "Flow", "steps: {a: {start: true, value: 1}}")
    for spare in 0, 1, 2, 4, 8, 12, 16, 24:
        project.env["STEPKEEP_STORE"] = str(disk.folder / f"{spare}/store.db")
        with disk.full(spare):
            assert is_clear(project.run("run", flow, "--id", "r", status=2))
        assert project.run("run", flow, "--id", "r")["output"] == 1


def test_commands_that_run_out_of_space_at_any_commit_lose_and_repeat_nothing(project, work, disk):
    chance, broken_off, refused = random.Random(SEED), 0, 0
    while broken_off < 10 or not refused:
        work.add(4 - len(work.unfinished()))
        chore, entries = chance.choice(work.chores(resuming=True)), work.tables.entries()
        # With the last connection closed there is no write-ahead log, so every commit needs new space.
        project.run("workers")
        with disk.full(chance.randrange(80)):
            command = work.spawn(*chore.command)
            status = work.outlast(command)
        if not ended_well(status, command.said()):
            assert status in (1, 2) and is_clear(command.said()), command.said()
            assert status == 1 or work.tables.entries() == entries, "it was refused, and yet changed something"
            broken_off, refused = broken_off + (status == 1), refused + (status == 2)
    work.finish(project.serve())
    work.check()


def test_a_server_says_so_still_answers_reads_and_goes_on_when_there_is_space(project, outside, work, disk):
    """Many runs get their answers at once, so that they share the transactions that fail."""
    server, release = project.serve(), threading.Event()
    outside.api = lambda request: release.wait(60) and work.api(request)
    work.add(15)
    for chore in work.chores():
        assert work.send(server, chore).status == 201
    until(lambda: len(outside.hits("/pay")) >= 8)
    with disk.full():
        release.set()

        # The write-ahead log may have room of its own for a while.
        def refusal():
            work.add(1)
            answer = work.send(server, work.start(list(work.flows)[-1]))
            return answer.status != 201 and answer

        answer = until(refusal)
        assert problem(answer) == 503 and is_clear(answer.json["detail"]), answer.text
        until(lambda: logged(server.process, "broke off"))
        # Long enough for a worker to try several times.
        time.sleep(4)
        for path in "/v1/runs", "/v1/gates", "/v1/runs/r0", "/metrics":
            assert server.send(path).status == 200, path
    work.finish(server)
    work.check()
    assert not logged(server.process, "aside")
    unclear = {line["error"] for line in server.process.log() if "error" in line and not is_clear(line["error"])}
    assert not unclear


def test_a_server_does_not_buy_an_answer_again_and_again_that_it_has_no_room_for(project, outside, disk):
    """Small commits still fit, so the run can be claimed and its call begun each time."""
    server, essay = serve(project, talker=TALKER), "word " * 200_000
    outside.model = lambda messages: says(essay)
    with disk.full(spare_pages=128):
        run = start(server, "talker", input={"message": "hi"})
        until(lambda: any(is_clear(line.get("error", "")) for line in server.process.log()))
        time.sleep(5)
        bought = len(outside.requests)
    assert server.reaches(run, "completed")["output"] == essay
    assert bought <= 3
