"""Three workers under seeded faults. FAULT_RUNS and FAULT_SEED make it longer, or another."""

import os
import random
import signal
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from harness import until
from payments import PAY, echo, parts, verdict

RUNS, SEED = int(os.environ.get("FAULT_RUNS", 120)), int(os.environ.get("FAULT_SEED", 1))
RUNS_A_SECOND = 12


class Wire:
    """Passes connections on to the database, and can cut them just as it answers."""

    def __init__(self, port):
        self.listener, self.answers_to_lose = socket.create_server(("127.0.0.1", 0)), 0
        self.url = f"postgres://postgres@127.0.0.1:{self.listener.getsockname()[1]}/postgres"
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        while True:
            near, _ = self.listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", port))
            except OSError:
                near.close()
                continue
            for ends in (near, far, False), (far, near, True):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink, is_answer):
        with source, suppress(OSError):
            while data := source.recv(65536):
                if is_answer and self.answers_to_lose > 0:
                    self.answers_to_lose -= 1
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def test_no_run_is_lost_and_no_write_is_sent_twice(project, outside, db):
    chance, wire, faults = random.Random(SEED), Wire(db.port), Counter()
    outside.api = lambda request: time.sleep(random.random() / 5) or echo(request)
    project.env["STEPKEEP_STORE"] = wire.url
    front = project.serve(project.write("pay", "Flow", PAY), "--concurrency", "0")
    workers = [project.spawn("worker", "--lease", "2s") for _ in range(3)]

    def submit():
        for number in range(RUNS):
            until(lambda number=number: front.send("/v1/runs", {"flow": "pay", "id": f"r{number}"}).status < 300)
            time.sleep(1 / RUNS_A_SECOND)

    submitting = threading.Thread(target=submit, daemon=True)
    submitting.start()
    while submitting.is_alive():
        for fault in chance.sample(["kill", "kill", "pause", "cut", "cut", "crash"], 6):
            time.sleep(chance.uniform(0.3, 1.2))
            victim = chance.randrange(3)
            faults[fault] += 1
            if fault == "kill":
                workers[victim].kill()
                workers[victim] = project.spawn("worker", "--lease", "2s")
            elif fault == "pause":
                workers[victim].send_signal(signal.SIGSTOP)
                time.sleep(3)
                workers[victim].send_signal(signal.SIGCONT)
            elif fault == "cut":
                wire.answers_to_lose = 6
            else:
                db.crash()
                db.start()
    wire.answers_to_lose = 0
    assert [worker.poll() for worker in workers] == [None] * 3

    def paid():
        return Counter(request.json["for"] for request in outside.hits("/pay"))

    def settle():
        until(lambda: db.sql("SELECT count(*) FROM stepkeep.runs WHERE status IN ('queued', 'running')") == "0", 120)
        received = paid()
        for gate in front.send("/v1/gates?limit=500").json["gates"]:
            faults["in doubt"] += 1
            assert front.send(f"/v1/runs/{gate['run']}/gates/{gate['id']}", verdict(gate, received)).status == 200
        for run in front.send("/v1/runs?status=failed").json["runs"]:
            assert run["error"]["kind"] == "crash"
            faults["died three times"] += 1
            front.send(f"/v1/runs/{run['id']}/resume", {})
        return db.sql("SELECT count(*) FROM stepkeep.runs WHERE status = 'completed'") == str(RUNS)

    until(settle, 300)
    wanted = {f"r{number}": parts(f"r{number}") for number in range(RUNS)}
    assert {run["id"]: run["output"] for run in project.run("runs")} == wanted
    assert paid() == Counter(what for output in wanted.values() for what in output)
    faults["taken over"] = int(db.sql("SELECT count(*) FROM stepkeep.journal WHERE entry LIKE '%run_recovered%'"))
    print(dict(faults))
    assert faults["taken over"], "no fault met a run"
