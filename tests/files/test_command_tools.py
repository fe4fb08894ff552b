"""What a command's exit codes mean, and how long it lives."""

import os
import signal
from pathlib import Path

import pytest
from harness import until

CODES = "exit_codes: {unknown: [2], try_later: [75]}"
COMMAND = "command: [sh, -c, 'echo >> tries; exit $(cat code)']"
AS_STEP = f"steps: {{a: {{start: true, {COMMAND}, {CODES}}}}}"
AS_TOOL = f"tools: [{{type: command, name: pay, {COMMAND}, {CODES}}}]\nsteps: {{a: {{start: true, tool: pay}}}}"


@pytest.mark.parametrize("spec", [AS_STEP, AS_TOOL], ids=["step", "tool"])
@pytest.mark.parametrize(("code", "status", "tries"), [(2, 3, 1), (75, 1, 3), (1, 1, 1)])
def test_an_exit_code_can_mean_unknown_or_try_later(project, spec, code, status, tries):
    (project.folder / "code").write_text(str(code))
    run = project.run("run", project.write("flow", "Flow", spec), status=status)
    assert [gate["kind"] for gate in run["gates"]] == (["in_doubt"] if code == 2 else [])
    assert len((project.folder / "tries").read_text()) == tries


@pytest.mark.parametrize(("codes", "fault"), [("unknown: [256]", "1 to 255"), ("unknown: [2], try_later: [2]", "also")])
def test_an_exit_code_that_makes_no_sense_is_refused(project, codes, fault):
    flow = project.write("flow", "Flow", f"steps: {{a: {{start: true, command: [x], exit_codes: {{{codes}}}}}}}")
    [checked] = project.run("check", flow, status=2)
    assert fault in checked["diagnostics"][0]["message"]


def background_child(project, rest):
    script = f"sleep 600 >/dev/null 2>&1 & echo $! > new; mv new pid; {rest}"
    process = project.spawn(
        "run", project.write("flow", "Flow", f"steps: {{a: {{start: true, command: [sh, -c, '{script}']}}}}")
    )
    until((project.folder / "pid").exists)
    return process, int((project.folder / "pid").read_text())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_command_and_its_children_end_with_a_killed_parent(project):
    process, child = background_child(project, "wait")
    process.kill()
    until(lambda: not is_running(child))


def test_what_a_finished_command_has_left_running_stays(project):
    process, child = background_child(project, "true")
    assert process.wait() == 0
    project.run("runs")
    assert is_running(child)
    os.kill(child, signal.SIGKILL)
