"""SIGKILL at random moments. FAULT_KILLS and FAULT_SEED make it longer, or another; -s shows figures.

The seed fixes the choices, but not how far a process has come by then.
"""

import http.client
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness import Service
from workload import SEED, ended_well

KILLS, AT_ONCE = int(os.environ.get("FAULT_KILLS", 30)), 8


class Killer:
    def __init__(self, work):
        self.work, self.chance, self.kills, self.misses = work, random.Random(SEED), Counter(), 0

    def let_work(self, process):
        """Counts entries and not time, so that a slow machine does not spend all its kills on start-up."""
        tables, began = self.work.tables, time.monotonic()
        idle_since = began
        goal = tables.entries() + self.chance.randrange(self.chance.choice([10, 40, 120]))
        patience = self.chance.choice([0, 0.5, 0.5, 0.5, 0.5, 0.5])
        while process.poll() is None and time.monotonic() < idle_since + patience:
            assert time.monotonic() < began + 120, "it holds a run, and does nothing"
            if tables.in_hand(process):
                if tables.entries() >= goal:
                    break
                idle_since, patience = time.monotonic(), 0.1
            time.sleep(0.003)
        time.sleep(self.chance.uniform(0, 0.01))

    def kill(self, *processes):
        for process in processes:
            self.let_work(process)
            process.kill()
            assert process.wait() == -signal.SIGKILL or ended_well(process.returncode, process.said()), process.said()
            if process.returncode == -signal.SIGKILL and self.work.tables.in_hand(process):
                self.kills[process.args[1]] += 1
            else:
                self.misses += 1
        for process in processes:
            self.work.outlast(process)

    def commands(self):
        chores = self.work.chores(resuming=True)
        self.kill(*[self.work.spawn(*chore.command) for chore in self.chance.sample(chores, min(3, len(chores)))])

    def workers(self):
        """Where there are two, the second takes over from the first, until its own turn comes."""
        chores = [chore for chore in self.work.chores() if chore.command[0] != "resume"]
        commands = [self.work.project.spawn(*chore.command, "--detach") for chore in chores]
        for chore, command in zip(chores, commands, strict=True):
            assert ended_well(command.wait(60), command.said()), command.said()
            self.work.acknowledged.update([chore.run] if command.returncode != 2 else [])
        self.kill(*[self.work.spawn("worker") for _ in range(self.chance.randint(1, 2))])

    def server(self):
        chores, process = self.work.chores(), self.work.spawn("serve", ".", "--listen", "127.0.0.1:0")
        server = Service(process)

        def send():
            with suppress(OSError, http.client.HTTPException):
                for chore in chores:
                    answer = self.work.send(server, chore)
                    assert answer.status in (200, 201, 202, 409), answer.text

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            self.kill(process)
        sending.result()


def test_random_kills_lose_nothing_and_repeat_no_write(project, work):
    killer, idle = Killer(work), 0
    while (before := killer.kills.total()) < KILLS:
        work.add(AT_ONCE - len(work.unfinished()))
        killer.chance.choice([killer.commands, killer.workers, killer.server])()
        idle = idle + 1 if killer.kills.total() == before else 0
        assert idle < 100, f"these runs are stuck: {work.unfinished()}"
    work.finish(project.serve())
    figures = work.check()
    print(f"\n{killer.kills.total()} kills {dict(killer.kills)}, besides {killer.misses} that met no work\n{figures}")
    assert figures["run_recovered"]
