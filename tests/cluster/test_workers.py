"""What holds across the workers of one PostgreSQL."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import says, until

SLOW = """
tools: [{type: http, name: slow, method: POST, endpoint: "${API}/slow", idempotent: true}]
steps: {slow: {start: true, tool: slow}}
"""


def completed(project, count):
    until(lambda: len(project.run("runs", "--status", "completed")) == count)


def holders(project):
    return {run: worker["name"] for worker in project.run("workers") for run in worker["runs"]}


def test_many_processes_set_a_new_store_up_at_once(project, db):
    flow = project.write("one", "Flow", "steps: {a: {start: true, value: 1}}")
    with ThreadPoolExecutor(8) as pool:
        assert [run["output"] for run in pool.map(lambda _: project.run("run", flow), range(8))] == [1] * 8
    assert db.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == "0"


def test_a_long_call_keeps_its_lease_and_sigterm_hands_it_back(project, outside, db):
    answer = threading.Event()
    outside.api = lambda request: answer.wait(60)
    project.run("run", project.write("slow", "Flow", SLOW), "--id", "r", "--detach")
    first = project.spawn("worker", "--lease", "2s")
    until(lambda: outside.hits("/slow"))
    project.spawn("worker", "--lease", "1h")
    time.sleep(5)
    assert f"-{first.pid}-" in holders(project)["r"] and len(outside.hits("/slow")) == 1
    first.terminate()
    assert first.wait(30) == 0
    until(lambda: len(outside.hits("/slow")) == 2)
    assert len(project.run("workers")) == 1
    assert project.run("cancel", "r")["status"] == "cancelled"
    answer.set()


def test_a_run_that_kills_its_worker_fails_alone(project, outside, db):
    answer = threading.Event()
    outside.api = lambda request: answer.wait(60)
    poison = "steps: {a: {start: true, effect: read, command: [sh, -c, 'sleep 0.3; kill -9 $PPID']}}"
    project.run("run", project.write("poison", "Flow", poison), "--id", "poison", "--detach")
    project.run("run", project.write("slow", "Flow", SLOW), "--id", "bystander", "--detach")
    for deaths in range(3):
        if deaths == 2:
            outside.api = lambda request: "ok"
        assert project.spawn("worker", "--lease", "1s").wait(60) == -9
    project.spawn("worker", "--lease", "1s")
    completed(project, 1)
    assert until(lambda: project.run("show", "poison")["error"])["kind"] == "crash"
    answer.set()


def test_turns_ticks_and_daily_budgets_hold_across_workers(project, outside, db):
    outside.model = lambda messages: time.sleep(0.05) or says("ok")
    agent = project.write("a", "Agent", "role: r\nllm: {maxTokens: 10}\nconstraints: {cost: {maxTokensPerDay: 150}}")
    for number in range(8):
        project.run("run", agent, f"m{number}", "--topic", "t", "--id", f"r{number}", "--detach")
    tick = project.write("tick", "Flow", "triggers: [{every: 1s}]\nsteps: {a: {start: true, value: 1}}")
    began = time.monotonic()
    servers = [project.serve(tick) for _ in range(3)]
    assert servers[0].reaches("r7", "failed")["error"]["kind"] == "limit"
    told = [[said["content"] for said in hit.json["messages"] if said["role"] == "user"] for hit in outside.hits("/v1")]
    assert 3 <= len(told) < 8 and told == [[f"m{number}" for number in range(turn + 1)] for turn in range(len(told))]
    ticks = until(lambda: len(runs := servers[1].send("/v1/runs?flow=tick").json["runs"]) >= 3 and runs)
    assert len(ticks) <= time.monotonic() - began


class Busy:
    """A model that counts how many calls it has at once."""

    def __init__(self):
        self.now, self.most, self.lock = 0, 0, threading.Lock()

    def __call__(self, messages):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(0.2)
        with self.lock:
            self.now -= 1
        return says("ok")


def test_the_limits_of_a_pool_hold_for_all_processes_together(project, outside, db):
    outside.model = Busy()
    limits = "max_concurrency = 2, requests_per_minute = 10"
    (project.folder / "stepkeep.toml").write_text(f'[models.few]\nendpoints = [{{model = "openai:m", {limits}}}]')
    agent = project.write("a", "Agent", "role: r")
    for _ in range(12):
        project.run("run", agent, "go", "--model", "few", "--detach")
    for _ in range(4):
        project.spawn("worker", "--concurrency", "3")
    completed(project, 10)
    time.sleep(1)
    assert (outside.model.most, len(outside.hits("/v1"))) == (2, 10)


def test_a_call_moves_on_when_its_node_dies_and_leaves_no_row(project, outside, db):
    answer = threading.Event()
    outside.model = lambda messages: answer.wait(60) and says("from a node")
    (project.folder / "stepkeep.toml").write_text('[models.gpu]\nendpoints = [{model = "openai:big"}]')
    first = project.spawn("worker", "--serves", "gpu", "--lease", "2s")
    until(lambda: [worker["serves"] for worker in project.run("workers")] == [["gpu"]])
    address = project.env.pop("OPENAI_BASE_URL")
    agent = project.write("a", "Agent", "role: r")
    caller = project.spawn("run", agent, "go", "--model", "nodes:gpu", "--id", "r")
    until(lambda: outside.hits("/v1"))
    project.env["OPENAI_BASE_URL"] = address
    second = project.spawn("worker", "--serves", "gpu")
    until(lambda: len(project.run("workers")) == 3)
    first.kill()
    until(lambda: len(outside.hits("/v1")) == 2)
    answer.set()
    assert caller.wait(30) == 0
    run = project.run("show", "r")
    assert (run["output"], run["usage"]["input_tokens"], run["usage"]["model_calls"]) == ("from a node", 10, 1)
    until(lambda: db.sql("SELECT count(*) FROM stepkeep.calls") == "0")

    second.terminate()
    second.wait(30)
    once = project.write("once", "Agent", "role: r\nerrorHandling: {retries: 0}")
    assert "no node serves `gpu`" in project.run("run", once, "--model", "nodes:gpu", status=1)["error"]["message"]


def test_a_worker_that_was_paused_over_its_intent_does_not_send(project, outside, db):
    flow = project.write("pay", "Flow", SLOW.replace(", idempotent: true", ""))
    project.run("run", flow, "--id", "r", "--detach")
    db.sql("""
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.6); RETURN NEW; END';
        CREATE TRIGGER linger BEFORE INSERT ON stepkeep.journal
        FOR EACH ROW WHEN (NEW.entry LIKE '%effect_started%') EXECUTE FUNCTION linger()
    """)
    paused = project.spawn("worker", "--lease", "2s")
    db.sql("""
        DO 'BEGIN WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = ''PgSleep''
        AND application_name = ''stepkeep'')
        LOOP PERFORM pg_sleep(0.01), pg_stat_clear_snapshot(); END LOOP; END'
    """)
    paused.send_signal(signal.SIGSTOP)
    project.spawn("worker")
    assert until(lambda: project.run("gates"))[0]["kind"] == "in_doubt"
    project.run("approve", "r", "--detach")
    completed(project, 1)
    paused.send_signal(signal.SIGCONT)
    until(lambda: [line for line in paused.log() if line["message"] == "lost a run"])
    assert len(outside.hits("/slow")) == 1


def test_a_run_that_the_store_keeps_refusing_is_set_aside_until_it_is_resumed(project, outside, db):
    project.run("run", project.write("slow", "Flow", SLOW), "--id", "r", "--detach")
    db.sql("ALTER TABLE stepkeep.journal ADD CONSTRAINT picky CHECK (entry NOT LIKE '%effect_finished%')")
    worker = project.spawn("worker")
    until(lambda: db.sql("SELECT status FROM stepkeep.runs") == "failed")
    assert len(outside.hits("/slow")) == 3 and "picky" in str(worker.log())
    db.sql("ALTER TABLE stepkeep.journal DROP CONSTRAINT picky")
    assert project.run("resume", "r")["status"] == "completed"


def test_a_crash_of_one_backend_gives_each_lease_a_full_term(project, db):
    project.run("runs")
    db.sql("INSERT INTO stepkeep.uptime DEFAULT VALUES; INSERT INTO stepkeep.owners VALUES ('slow', '1s', now())")
    until(lambda: not project.run("workers"))
    os.kill(int(db.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")), signal.SIGKILL)
    until(lambda: (db.folder / "log").read_text().count("ready to accept") == 2)
    assert [worker["name"] for worker in project.run("workers")] == ["slow"]


def test_detach_succeeds_however_soon_a_worker_takes_the_run(project, db):
    flow = project.write("ask", "Flow", "steps: {ask: {start: true, ask: Go?}, end: {listen: ask, route: {fail: no}}}")
    project.spawn("worker")
    until(lambda: project.run("workers"))
    for _ in range(10):
        run = project.run("run", flow, "--detach")["id"]
        until(lambda: project.run("gates"))
        project.run("approve", run, "--detach")


def test_removing_a_run_removes_its_inbox(project, db):
    project.run("run", project.write("ask", "Flow", "steps: {ask: {start: true, ask: Go?}}"), "--id", "r", status=3)
    project.run("approve", "r", "--detach")
    db.sql("UPDATE stepkeep.journal SET entry = '{'")
    project.attempt("cancel", "r")
    assert db.sql("SELECT count(*) FROM stepkeep.inbox") == "2"
    project.run("rm", "r")
    assert db.sql("SELECT count(*) FROM stepkeep.inbox") == "0"
