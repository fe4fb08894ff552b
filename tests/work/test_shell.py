"""A shell has a folder that is its run's own."""

import json
import shutil

from harness import until
from work import agent, call, put, replays, script


def shell(project, command, more="", *options, status=0):
    return call(project, f"{{type: shell{more}}}", "shell", {"command": command}, *options, status=status)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def made(project, name):
    return list(project.folder.glob(f".stepkeep/*/runs/*/*/work/{name}"))


def test_however_a_command_ends_that_is_its_result(project):
    result = shell(project, r"printf 'a\xff'; echo b >&2; exit 4")["output"]
    assert result == {"exit": 4, "stdout": "a\ufffd", "stderr": "b\n", "timed_out": False}
    assert shell(project, "kill -9 $$")["output"]["exit"] == 137
    assert shell(project, "cat; nonesuch")["output"]["exit"] == 127
    assert project.spawn("run", "call.yaml", "--input", '{"command": "false"}').wait(60) == 0
    assert "exit 1" in project.processes[-1].said()


def test_a_time_out_is_a_result_and_no_process_outlives_its_command(project):
    run = shell(project, "sleep 100 & echo $!; sleep 100", ", timeout: 1s")
    assert (run["output"]["timed_out"], run["output"]["exit"], run["in_doubt"]) == (True, None, [])
    for result in run["output"], shell(project, "sleep 100 & echo $!")["output"]:
        until(lambda result=result: not is_running(int(result["stdout"])))


def test_endless_output_keeps_its_ends(project):
    stdout = shell(project, "echo first; yes | head -c 200000000; echo last")["output"]["stdout"]
    assert stdout.startswith("first\n") and stdout.endswith("y\nlast") and len(stdout) < 9 << 20


def test_a_command_that_cannot_be_started_is_an_error_and_no_doubt(project):
    run = shell(project, "a\0b", status=1)
    assert (run["error"]["kind"], run["in_doubt"]) == ("tool", [])
    put(project, {"long.json": json.dumps({"command": "x" * 200_000})})
    assert "128 KiB" in project.run("run", "call.yaml", "--input", "@long.json", status=1)["error"]["message"]


def test_it_has_the_variables_that_it_is_given_and_no_key(project):
    project.env |= {"OPENAI_API_KEY": "not-for-commands", "COLOUR": "teal"}
    stdout = shell(project, "env", ", env: {SHADE: '${COLOUR}'}")["output"]["stdout"]
    assert "SHADE=teal" in stdout and "not-for-commands" not in stdout and "STEPKEEP_TOKEN" not in stdout


def test_the_file_tools_share_its_folder_and_a_replay_runs_nothing(project, outside):
    script(
        outside,
        ("write_file", {"path": "in.txt", "content": "teal"}),
        ("shell", {"command": "tr a-z A-Z < in.txt > out.txt"}),
        ("read_file", {"path": "out.txt"}),
    )
    tools = "tools: [{type: shell}, {type: files, root: '{{ run.folder }}'}]"
    run = project.run("run", agent(project, tools), "Go.", "--mode", "auto")
    assert run["output"] == "TEAL"
    made(project, "out.txt")[0].unlink()
    assert replays(project, outside, run["id"]) and made(project, "out.txt") == []


def test_a_link_made_in_the_shell_leads_the_file_tools_nowhere(project, outside):
    put(project, {"private.txt": "not for models"})
    script(
        outside,
        ("shell", {"command": f"ln -s {project.folder} up; ln -s {project.folder}/private.txt link; mkfifo pipe"}),
        *[("read_file", {"path": path}) for path in ("link", "up/private.txt", "pipe")],
        *[("write_file", {"path": path, "content": "changed"}) for path in ("link", "up/private.txt", "up/new.txt")],
    )
    tools = "tools: [{type: shell}, {type: files, root: '{{ run.folder }}'}]"
    project.run("run", agent(project, tools), "Go.", "--mode", "auto")
    assert "not for models" not in outside.requests[-1].text
    assert (project.folder / "private.txt").read_text() == "not for models"
    assert not (project.folder / "new.txt").exists()


def test_each_run_has_its_own_folder_which_goes_with_it(project):
    first = shell(project, "echo a > one; mkdir -p shut/in; chmod 0 shut; pwd", "", "--id", "r")
    second = shell(project, f"ls; cat {first['output']['stdout'].strip()}/one; echo b > two", "", "--user", "cy")
    assert second["output"]["stdout"] == "" and "Permission denied" in second["output"]["stderr"]
    project.run("rm", "r")
    assert (made(project, "one"), len(made(project, "two"))) == ([], 1)
    project.run("forget", "--user", "cy")
    assert list(project.folder.glob(".stepkeep/*/runs/*")) == []


WAITS = """
tools: [{type: shell}]
steps:
  make: {start: true, tool: shell, args: {command: echo kept > note}}
  ask: {listen: make, ask: Go on?}
  read: {listen: ask, tool: shell, args: {command: cat note}}
"""


def test_its_files_wait_with_the_run(project):
    run = project.run("run", project.write("waits", "Flow", WAITS), status=3)["id"]
    assert project.run("approve", run)["output"] == {"exit": 0, "stdout": "kept\n", "stderr": "", "timed_out": False}


def test_a_second_machine_has_an_empty_folder_and_says_so(project, db, tmp_path_factory):
    project.env["STEPKEEP_DATA_FOLDER"] = str(tmp_path_factory.mktemp("first"))
    run = project.run("run", project.write("waits", "Flow", WAITS), status=3)["id"]
    project.env["STEPKEEP_DATA_FOLDER"] = str(tmp_path_factory.mktemp("second"))
    moved = project.run("approve", run)
    assert moved["output"]["exit"] == 1 and "moved to another machine" in moved["output"]["stderr"]
    assert "moved to another machine" in moved["warnings"][0]


def test_a_lost_folder_is_noticed(project):
    run = project.run("run", project.write("waits", "Flow", WAITS), status=3)["id"]
    shutil.rmtree(next(project.folder.glob(".stepkeep/*/runs")))
    assert "may be missing" in project.run("approve", run)["output"]["stderr"]


def test_a_command_that_a_crash_cuts_off_is_not_run_again(project, outside):
    # The watchdog hears of a program only just after it has started.
    script(outside, ("shell", {"command": "sleep 1; echo $$ >> pids; sleep 100"}))
    process = project.spawn("run", agent(project, "tools: [{type: shell}]"), "Go.", "--id", "r")
    [pids] = until(lambda: [file for file in made(project, "pids") if file.read_text()])
    process.kill()
    process.wait()
    until(lambda: not is_running(int(pids.read_text())))
    assert "look before you repeat it" in json.loads(project.run("resume", "r")["output"])["stderr"]
    assert len(pids.read_text().split()) == 1


def test_only_a_shell_that_can_reach_beyond_its_folder_needs_approval(project, outside):
    (project.folder / "out").mkdir()
    script(outside, ("shell", {"command": "true"}))
    project.run("run", agent(project, "tools: [{type: shell}]"), "Go.")
    for more in "network: true", "writable: [out]", "sandbox: false":
        run = project.run("run", agent(project, f"tools: [{{type: shell, {more}}}]"), "Go.", status=3)
        assert run["gates"][0]["kind"] == "approval"
