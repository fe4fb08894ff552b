"""The Python pages of the manual and their examples: run, typed, and shown in a notebook."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from harness import ROOT, calls, says, until
from manual import blocks

EXAMPLES = ROOT / "examples/python"


def files(page):
    return dict(
        re.fullmatch(r"(?s)# (\S+\.py)\n(.*)", code).groups() for code in blocks(page, "python") if code[0] == "#"
    )


def model(messages):
    system, last = messages[0]["content"], messages[-1]
    if "analyst" in system:
        return says(f'{{"trends": ["Costs are falling"], "confidence": {0.9 if "bears" in last["content"] else 0.5}}}')
    if last["role"] != "tool":
        return calls(look_up={"order": "A-1042"})
    return says('{"amount": "25.00", "reason": "Both broke."}')


@pytest.fixture
def shell(project, outside):
    outside.model = model
    env = project.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return lambda line: subprocess.Popen(["bash", "-c", line], cwd=project.folder, env=env, **options)


def test_the_tutorial_shows_the_examples_as_they_are():
    shown = files("docs/tutorials/python-flows.md")
    assert sorted(shown) == sorted(path.name for path in EXAMPLES.glob("*.py"))
    for name, code in shown.items():
        assert (EXAMPLES / name).read_text().split("\n", 2)[2] == code, name


def test_a_step_runs_again_as_the_page_says(reader):
    reader.follow("docs/explanation/python-steps.md", "")


def test_the_web_application_pays_once_across_a_kill(project, shell):
    shutil.copytree(EXAMPLES, project.folder, dirs_exist_ok=True)

    def started():
        project.processes.append(server := shell("exec uvicorn web:app --port 0"))
        return server, until(lambda: re.search(r"http://\S+", server.stdout.readline()))[0] + "/refunds/A-1042"

    server, url = started()
    for _ in range(2):
        assert httpx.put(url, trust_env=False, timeout=60).json()["questions"] == [
            "Refund 25.00 for A-1042? Both broke."
        ]
    server.kill()
    server, url = started()
    assert httpx.post(f"{url}/approval?by=ann", trust_env=False, timeout=60).json() == "Paid 25.00 for A-1042."
    server.terminate()
    assert "Traceback" not in server.communicate(timeout=60)[0]
    assert (project.folder / "ledger.txt").read_text() == "A-1042 25.00\n"


def test_a_notebook_draws_awaits_and_blocks(project, outside):
    from jupyter_client.manager import KernelManager

    outside.model = model
    kernel = KernelManager()
    kernel.start_kernel(cwd=project.folder, env=project.env)
    client = kernel.client()
    client.start_channels()

    def cell(code):
        shown = []
        reply = client.execute_interactive(code, output_hook=lambda sent: shown.append(sent["content"]), timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return next((content["data"] for content in shown if "data" in content), None)

    try:
        client.wait_for_ready(timeout=120)
        cell((EXAMPLES / "report.py").read_text().split("if __name__")[0])
        assert "widen" in cell("Report")["image/svg+xml"]
        for run in "await Report().run({'subject': 'x'})", "Report().kickoff({'subject': 'x'})":
            assert cell(run)["text/plain"] == "'- Costs are falling'"
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


TYPED = """
from collections.abc import Coroutine
from typing import Any
from typing_extensions import assert_type
from refund import Owed, clerk, look_up, pay, refund
from report import Notes, Report
from stepkeep import Flow, Runtime, Task, ask, flow, sync

@flow(retry=2)
def count(text: str) -> int: ...

async def check(runtime: Runtime, plain: Flow, blocking: sync.Runtime) -> None:
    assert_type(await clerk.run("", output=Owed), Owed)
    assert_type(await clerk.run("", output=list[Owed]), list[Owed])
    assert_type(await clerk.run(""), str)
    assert_type(clerk.kickoff("", output=float), float)
    assert_type(Task("", agent="", output=Owed).kickoff(), Owed)
    assert_type(await Task("", agent=clerk).run(), str)
    assert_type(look_up("A"), str)
    assert_type(await ask("", int), int)
    assert_type(await refund("A"), str)
    assert_type(count("A"), int)
    assert_type(await (await runtime.start(refund)).output(), str)
    assert_type(blocking.start(count).output(), int)
    assert_type(Report().state, Notes)
    assert_type(plain.state, dict[str, Any])
    await pay("A", amount="1")  # type: ignore[arg-type]
    await refund(order=1)  # type: ignore[arg-type]
"""


def test_a_type_checker_infers_results_and_sees_wrong_arguments(project):
    shutil.copytree(EXAMPLES, project.folder, dirs_exist_ok=True)
    (project.folder / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--disable-error-code", "empty-body", "typed.py"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
