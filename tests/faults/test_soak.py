"""A server under a steady mixed load holds on to nothing. SOAK_SECONDS=1200 is the real length; -s shows figures."""

import os
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path
from statistics import median

import pytest
from harness import calls, says, until
from served import ASK, DEPLOYER, ECHO, EVENT, TALKER, begin, decide, follow, serve, start, streams
from tables import Tables

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

SECONDS, ROUNDS_A_SECOND = float(os.environ.get("SOAK_SECONDS", 4)), 3
# Before this, caches are still filling and idle threads have not ended.
LONG_ENOUGH = 300
MIB, SECRET = 2**20, "a-secret-for-hooks"

FILES = {
    "talker": TALKER,
    "deployer": DEPLOYER,
    "ask": ASK,
    "event": EVENT,
    "echo": ECHO,
    "tick": "triggers: [{every: 1s}]\n" + ECHO,
    "hooked": "triggers: [{webhook: push, secret: '${HOOK_SECRET}'}]\n" + ECHO,
    "follower": "triggers: [{after: hooked}]\n" + ECHO,
    "late": ASK.replace("}}", ", timeout: 100ms}}"),
    "stuck": """
        tools: [{type: http, name: hang, endpoint: '${API}/hang'}]
        steps: {hang: {start: true, tool: hang}}
    """,
    "chores": """
        tools: [{type: http, name: look, endpoint: '${API}/look'}]
        steps:
          look: {start: true, for_each: [1, 2, 3], tool: look}
          nap: {listen: look, wait: {for: 100ms}}
          copy: {listen: nap, command: [cat], args: {text: '{{ input.text }}'}}
          child: {listen: copy, flow: echo.yaml, input: '{{ last }}'}
    """,
}


def model(messages):
    if messages[0]["content"] == "You deploy.":
        return says("deployed") if messages[-1]["role"] == "tool" else calls(deploy={})
    return streams("re: ", messages[-1]["content"])


def endless():
    while True:
        time.sleep(0.05)
        yield "more"


def reach(server, run, event):
    """Leaves the stream midway, unless that event is its last."""
    return next(found["data"] for found in follow(server, run) if found["event"] == event)


def one_round(server, number, forever):
    """Each id, key, topic and text is new, so that whatever is kept by one of them grows."""
    text, topic = f"{number} " * 600, f"t{number}"
    chores, late, stuck = (start(server, flow, input={"text": text}) for flow in ("chores", "late", "stuck"))
    deployer, ask, event = (start(server, flow, input={"message": text}) for flow in ("deployer", "ask", "event"))
    turns = [start(server, "talker", input={"message": said}, topic=topic) for said in ("hi", text)]
    hook = server.send("/hooks/push", {"n": number}, {"authorization": f"Bearer {SECRET}", "idempotency-key": topic})

    assert len(list(islice(follow(server, forever), 2))) == 2
    for run in deployer, ask, event:
        reach(server, run, "gate_opened")
    assert decide(server, deployer, "approve" if number % 2 else "reject").status == 200
    assert server.send(f"/v1/runs/{event}/signals/go", number).status < 300
    reach(server, stuck, "effect_requested")
    for run in ask, stuck:
        assert server.send(f"/v1/runs/{run}/cancel", {}).json["status"] == "cancelled"

    chat = {"model": "talker", "messages": [{"role": "user", "content": topic}]}
    assert server.send("/v1/chat/completions", chat).json["choices"][0]["message"]["content"] == f"re: {topic}"
    assert server.send("/v1/chat/completions", chat | {"stream": True}).text.endswith("[DONE]\n\n")

    for run, output in {
        chores: {"text": text},
        deployer: "deployed",
        event: number,
        turns[1]: f"re: {text}",
        hook.json["id"]: {"n": number},
    }.items():
        assert reach(server, run, "run_completed")["output"] == output
    assert reach(server, late, "run_failed")["error"]["kind"] == "timeout"

    lists = ["runs?limit=10", "summaries", "gates", "flows", "workers", f"conversations?topic={topic}"]
    for path in "/metrics", *(f"/v1/{path}" for path in [*lists, f"runs/{chores}/graph", f"runs/{chores}/state?seq=3"]):
        assert server.send(path).status == 200, path
    assert server.send(f"/v1/runs/none-{number}").status == 404
    begin(server, "POST /v1/runs", "content-length: 100").close()


class Gauges:
    def __init__(self, project, server):
        self.process, self.wal = Path(f"/proc/{server.process.pid}"), Path(f"{Tables(project).path}-wal")

    def handles(self):
        return len(os.listdir(self.process / "fd"))

    def wal_restarts(self):
        with self.wal.open("rb") as wal:
            return int.from_bytes(wal.read(16)[12:], "big")

    def processor_seconds(self):
        fields = (self.process / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def sample(self):
        status = dict(line.split(":", 1) for line in (self.process / "status").read_text().splitlines())
        resident, heap = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "RssAnon"))
        sizes = {"resident MiB": resident, "heap MiB": heap, "WAL MiB": self.wal.stat().st_size / MIB}
        return sizes | {"handles": self.handles(), "threads": int(status["Threads"])}


def test_memory_handles_threads_and_the_write_ahead_log_stay_flat(project, outside):
    outside.requests, outside.model = deque(maxlen=0), model
    outside.api = lambda request: endless() if request.path == "/hang" else "ok"
    project.env["HOOK_SECRET"] = SECRET
    server = serve(project, **FILES)
    gauges, numbers, samples = Gauges(project, server), count(), []
    forever = server.reaches(start(server, "event"), "waiting")["id"]

    # The log has reached its full size once it has been begun anew.
    until(lambda: one_round(server, next(numbers), forever) or gauges.wal_restarts(), 120)
    at_rest, first, restarts = gauges.handles(), gauges.sample(), gauges.wal_restarts()
    began, worked, over = time.monotonic(), gauges.processor_seconds(), threading.Event()

    def is_over():
        # However slow the machine, a log that is never begun anew has doubled by then.
        has_turned = gauges.wal_restarts() > restarts + 1 or gauges.sample()["WAL MiB"] > 2 * first["WAL MiB"]
        return over.is_set() or (time.monotonic() - began > SECONDS and has_turned)

    def load():
        try:
            while not is_over():
                number = next(numbers)
                time.sleep(max(0, began + number / ROUNDS_A_SECOND - time.monotonic()))
                one_round(server, number, forever)
        finally:
            over.set()

    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load) for _ in range(3)]
        while not over.wait(max(0.05, SECONDS / 2000)):
            samples.append(gauges.sample())
    for done in loads:
        done.result()

    took, tenth = time.monotonic() - began, len(samples) // 10
    tenths = {
        name: [median(one[name] for one in samples[part * tenth :][:tenth]) for part in range(10)] for name in first
    }
    print(f"\n{took:.0f} s, {next(numbers)} rounds, {server.send('/v1/summaries?limit=1').json['next']} runs")
    print(f"{(gauges.processor_seconds() - worked) / took:.0%} of a core; {gauges.wal_restarts()} restarts of the WAL")
    for name, medians in tenths.items():
        print(f"{name:12}", *(f"{value:5.1f}" for value in medians), f" most {max(one[name] for one in samples):.1f}")

    assert [line for line in server.process.log() if line["level"] == "error"] == []
    assert all(server.send(f"/v1/summaries?flow={flow}").json["runs"] for flow in ("tick", "follower"))
    until(lambda: gauges.handles() <= at_rest + 2)
    assert max(one["WAL MiB"] for one in samples) < 1.5 * first["WAL MiB"]
    if SECONDS >= LONG_ENOUGH:
        for name, allowed in {"resident MiB": 2, "heap MiB": 2, "handles": 4, "threads": 2}.items():
            assert tenths[name][-1] <= tenths[name][2] + allowed, name
