"""Each thing that a sandboxed command cannot do, beside the same command without the sandbox.

Every target is a file, a server or a process that the test has made.
"""

import ctypes
import json
import os
import socket
import struct
import subprocess
import sys

import pytest
from work import call, mcp_server, put

# The interpreter itself, and not a virtual environment's link to it.
PYTHON, PYTHON_HOME = os.path.realpath(sys.executable), os.path.realpath(sys.base_prefix)
LIBC = "import ctypes; c = ctypes.CDLL(None); "


def python(code):
    return f"{PYTHON} -c '{code}'"


def shell(project, command, more=""):
    settings = more if "sandbox" in more or "readable" in more else f", readable: [{PYTHON_HOME}]{more}"
    return call(project, f"{{type: shell{settings}}}", "shell", {"command": command})["output"]


@pytest.fixture
def targets(project, outside, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    put(project, {"private.txt": "secret", ".env": "KEY=secret"})
    (other / "file").write_text("secret")
    (other / "program").write_text("#!/bin/sh\n")
    (other / "program").chmod(0o755)
    with (
        socket.create_server(str(other / "s"), family=socket.AF_UNIX),
        socket.create_server(f"\0{other}", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        subprocess.Popen(["sleep", "100"]) as process,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(str(other / "d"))
        ports = {"tcp": outside.server_port, "udp": udp.getsockname()[1]}
        yield {"project": project.folder, "other": other, "pid": process.pid, **ports}
        process.kill()


FORBIDDEN = {
    "read the project": "cat {project}/private.txt",
    "list the project": "ls {project}",
    "read the store": "head -c 1 {project}/.stepkeep/store.db",
    "read elsewhere": "cat {other}/file",
    "read through a link": "ln -s {other}/file link && cat link",
    "make a hard link": "ln {other}/file link",
    "run a program from elsewhere": "{other}/program",
    "make a file": "echo x > {other}/new",
    "make a file above its folder": "echo x > ../new",
    "change a file": "echo x >> {other}/file",
    "empty a file": python('import os; os.truncate("{other}/file", 0)'),
    "move a file": "mv {other}/file .",
    "remove a file": "rm {other}/file",
    "connect by TCP": "exec 3<> /dev/tcp/127.0.0.1/{tcp}",
    "send by UDP": "echo x > /dev/udp/127.0.0.1/{udp}",
    "listen": python('import socket; socket.create_server(("127.0.0.1", 0))'),
    "connect to a Unix socket": python('from socket import *; socket(AF_UNIX).connect("{other}/s")'),
    "connect to an abstract socket": python('from socket import *; socket(AF_UNIX).connect("\\0{other}")'),
    "send from a pair": python('from socket import *; socketpair(type=SOCK_DGRAM)[0].sendto(b"x", "{other}/d")'),
    "read a process's variables": "cat /proc/{pid}/environ",
    "read a process's arguments": "cat /proc/{pid}/cmdline",
    "change a process's limits": python("from resource import *; prlimit({pid}, RLIMIT_CORE, (0, 0))"),
    "be traced": python(LIBC + "assert c.ptrace(0, 0, 0, 0) == 0"),
    "share memory": python(LIBC + "assert c.shmctl(c.shmget(0, 1, 0o600), 0, 0) == 0"),
}


@pytest.mark.parametrize("deed", FORBIDDEN)
def test_a_command_cannot(project, targets, deed):
    command = FORBIDDEN[deed].format(**targets)
    confined = shell(project, command)
    assert confined["exit"] in (1, 2, 126), confined
    assert any(word in confined["stderr"] for word in ("denied", "not permitted", "Assertion", "cross-device")), (
        confined
    )
    assert (targets["other"] / "file").read_text() == "secret"
    assert shell(project, command, ", sandbox: false")["exit"] == 0


def landlock_version():
    create_ruleset, ask_for_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, 0, ask_for_version)


def test_a_command_signals_no_other_process_where_the_kernel_can_stop_that(project, targets):
    assert shell(project, f"kill -0 {targets['pid']}")["exit"] == (1 if landlock_version() >= 6 else 0)


def test_a_command_has_no_privilege_and_can_gain_none(project):
    header = "(ctypes.c_uint32 * 2)(0x20080522, 0)"
    code = f"{LIBC}sets = (ctypes.c_uint32 * 6)(); print(c.capget({header}, sets), sum(sets), c.prctl(39, 0, 0, 0, 0))"
    assert shell(project, python(code))["stdout"] == "0 0 1\n"
    assert "not permitted" in shell(project, "unshare --user true")["stderr"]


def test_ordinary_work_needs_nothing_more(project):
    command = f"""set -e
    mkdir -p a/b && echo 'echo hi' > a/b/run && chmod +x a/b/run && mv a/b/run a/ && a/run
    tar czf $TMPDIR/a.tgz a && tar tzf $TMPDIR/a.tgz | sort | tail -1; touch $(mktemp) ~/.cache; ls /usr > /dev/null
    {python("import asyncio, ssl; print(asyncio.run(asyncio.sleep(0, 7)))")}
    """
    assert shell(project, command) == {"exit": 0, "stdout": "hi\na/run\n7\n", "stderr": "", "timed_out": False}


def test_multiprocessing_works_with_shared_memory_granted(project):
    code = "import multiprocessing; print(multiprocessing.Pool(1).apply(abs, [-7]))"
    assert shell(project, python(code), ", writable: [/dev/shm]")["stdout"] == "7\n"


def test_the_network_is_opened_without_unix_sockets(project, targets):
    def status(deed):
        return shell(project, FORBIDDEN[deed].format(**targets), ", network: true")["exit"]

    assert [status("connect by TCP"), status("connect to a Unix socket"), status("read elsewhere")] == [0, 1, 1]


def test_a_granted_folder_opens_no_credentials_and_no_store(project, targets):
    def status(command, grant):
        return shell(project, f"cd ${grant.upper()} && {command}", f", sandbox: true, {grant}: [.]")["exit"]

    assert [status("cat private.txt", "readable"), status("echo x > private.txt", "readable")] == [0, 1]
    assert status("echo x > private.txt", "writable") == 0
    for command in (
        "cat .env",
        "echo x > .env",
        "rm .env",
        "mv .env e",
        "head -c 1 .stepkeep/store.db",
        "rm -r .stepkeep",
    ):
        assert status(command, "writable") == 1, command
    assert (project.folder / ".env").read_text() == "KEY=secret"
    assert "stays closed" in project.run("check", "call.yaml")[0]["diagnostics"][0]["message"]


PROBE = """
import json, socket, sys
def can(deed):
    try:
        return bool(deed())
    except OSError:
        return False
found = {
    "script": can(lambda: open("probe.py")),
    ".env": can(lambda: open(".env")),
    "write": can(lambda: open("made", "w")),
    "network": can(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[2])))),
}
if sys.argv[1] == "command":
    sys.exit(print(json.dumps(found)))
answer = {"content": [], "structuredContent": found}
"""


@pytest.mark.parametrize("kind", ["command", "mcp"])
def test_a_command_tool_and_an_mcp_server_can_ask_for_it(project, targets, kind):
    put(project, {"probe.py": PROBE + mcp_server("probe")})

    def probe(more):
        command = json.dumps([PYTHON, "probe.py", kind, str(targets["tcp"])])
        return call(project, f"{{type: {kind}, name: probe, command: {command}{more}}}", "probe", {})["output"]

    confined = probe(f", sandbox: true, readable: [{PYTHON_HOME}]")
    assert confined == {"script": True, ".env": False, "write": False, "network": False}
    assert all(probe("").values())


def remove_landlock():
    """For this process and its children, by a filter that answers its first call as an older kernel does."""
    load_number, jump_if_equal, answer, no_such_call, allow = 0x20, 0x15, 0x06, 0x50000 | 38, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, 444), (answer, 0, 0, no_such_call), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, no_new_privileges, set_filter = ctypes.CDLL(None), 38, 22
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_filter, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


def test_a_system_that_cannot_enforce_it_runs_nothing_unless_it_is_turned_off(project):
    def run(more):
        step = f"{{start: true, tool: shell, args: {{command: touch {project.folder}/made}}}}"
        flow = project.write("flow", "Flow", f"tools: [{{type: shell{more}}}]\nsteps: {{a: {step}}}")
        process = project.spawn("run", flow, preexec_fn=remove_landlock)
        return process.wait(60), (project.folder / "made").exists(), process.said()

    status, has_run, said = run("")
    assert (status, has_run) == (2, False) and "cannot enforce a sandbox" in said and "`sandbox: false`" in said
    assert run(", sandbox: false")[:2] == (0, True)


def test_a_path_with_an_unset_variable_is_reported_as_that_variable_alone(project):
    tools = "tools: [{type: shell, readable: ['${DATA}']}, {type: files, root: '${DATA}/notes'}]"
    [report] = project.run("check", project.write("agent", "Agent", f"role: r\n{tools}"))
    assert report["needs"] == ["the variable DATA is not set; set it in the environment or in .env"]
