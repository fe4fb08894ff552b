"""Little room: few open files, little memory, and clients that do not read."""

import json
import resource
import socket
import time
from pathlib import Path

import pytest
from harness import TOKEN, says, until


def limited(kind, soft, hard=None):
    return lambda: resource.setrlimit(kind, (soft, hard or soft))


def test_the_soft_limit_of_open_files_is_raised(project):
    flow = project.write("flow", "Flow", "steps: {a: {start: true, command: [sh, -c, ulimit -n]}}")
    project.spawn("run", flow, "--id", "r", preexec_fn=limited(resource.RLIMIT_NOFILE, 256, 2048)).wait()
    assert project.run("show", "r")["output"] == 2048


@pytest.mark.parametrize("action", ["command: [sleep, '0.1']", "tool: pay", "agent: a, prompt: go"])
def test_calls_wait_for_room_under_a_hard_limit(project, outside, action):
    outside.api = lambda request: time.sleep(0.3)
    outside.model = lambda messages: time.sleep(0.3) or says("ok")
    spec = f"""
    limits: {{model_calls: 300}}
    agents: {{a: {{role: a, llm: {{retry_config: {{max_attempts: 1}}}}}}}}
    tools: [{{type: http, name: pay, method: POST, endpoint: "${{API}}/pay"}}]
    steps: {{a: {{start: true, for_each: "{{{{ range(300) | list }}}}", concurrency: 300, {action}}}}}
    """
    process = project.spawn("run", project.write("flow", "Flow", spec), preexec_fn=limited(resource.RLIMIT_NOFILE, 256))
    assert process.wait() == 0, process.said()


def test_an_input_with_too_many_values_is_refused(project):
    (project.folder / "in.json").write_text(json.dumps({"rows": [0] * 10_000_000}))
    flow = project.write("flow", "Flow", "steps: {a: {start: true}}")
    process = project.spawn("run", flow, "--input", "@in.json", preexec_fn=limited(resource.RLIMIT_DATA, 10**9))
    assert process.wait() == 2 and "limit of 1000000 values" in process.said()


@pytest.mark.parametrize(("item", "count", "stays_text"), [("0", 7_000_000, True), ('{"a":0}', 499_000, False)])
def test_a_large_answer_fits_in_a_gigabyte(project, item, count, stays_text):
    (project.folder / "answer.json").write_text(f"[{','.join([item] * count)}]")
    steps = "steps: {a: {start: true, command: [cat, answer.json]}}\noutput: '{{ last is string }}'"
    limit = limited(resource.RLIMIT_DATA, 10**9)
    process = project.spawn("run", project.write("flow", "Flow", steps), "--id", "r", preexec_fn=limit)
    assert process.wait() == 0, process.said()
    assert ("stays text" in process.said()) == stays_text


def test_a_client_that_stops_reading_loses_its_connection(project):
    flow = project.write("flow", "Flow", """steps: {a: {start: true, value: "{{ 'x' * 8000000 }}"}}""")
    project.run("run", flow, "--id", "r")
    server = project.serve()

    def sockets():
        return sum("socket" in str(file.resolve()) for file in Path(f"/proc/{server.process.pid}/fd").iterdir())

    idle = sockets()
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
        client.sendall(f"GET /v1/runs/r/events HTTP/1.1\r\nhost: h\r\nauthorization: Bearer {TOKEN}\r\n\r\n".encode())
        until(lambda: sockets() > idle)
        until(lambda: sockets() == idle)
