"""Follows a page as a reader would: saves its files, makes its edits, types its commands, and looks for what it shows.

| Block | What is done |
|---|---|
| One that begins with `# NAME.EXT` | It is saved under that name |
| `diff` | The edit is made to the file after `---` |
| `console` | Each `$` line is typed. The lines below it must be printed, by it or by a job in the background |

In those lines `…` stands for any text. They must come in that order, unless a job in the background may mix its own in.
A command must exit with 0 or 3, unless it ends with `# exits with N`.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import ROOT

TIMEOUT_SECONDS = 90
# A reader sees that a run is not there yet, and looks again.
LOOKS = ("cat ", "stepkeep show ", "stepkeep gates")
# What the tests' environment has done already.
SET_UP = ("pip install ", "export STEPKEEP_MODEL=")
DATABASE = "postgres://stepkeep@db.example.com/app"


def free_ports(count):
    with ExitStack() as stack:
        return [str(stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]) for _ in range(count)]


class Reader:
    def __init__(self, project, log):
        self.folder, self.log = project.folder, log
        self.has_background_job = False
        self.addresses = dict(zip(["7420", "8000"], free_ports(2), strict=True))
        env = project.env | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "1",
            **{f"GIT_{who}_{what}": "reader" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
        }
        with log.open("a") as output:
            self.shell = subprocess.Popen(
                ["bash"],
                cwd=self.folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                text=True,
                start_new_session=True,
            )

    def url(self, port):
        return f"http://127.0.0.1:{self.addresses[port]}"

    def local(self, text):
        """With the addresses of this test in place of the page's."""
        for shown, real in self.addresses.items():
            text = re.sub(rf"(?<=[: =]){re.escape(shown)}\b", real, text)
        return text

    def follow(self, page, section=None):
        text = (ROOT / page).read_text()
        if section is not None:
            # The empty name is that of the page's opening.
            text = f"\n## \n{text}".split(f"\n## {section}\n")[1].split("\n## ")[0]
        for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
            if named := re.match(r"# (\S+\.\w+)\n", block):
                (path := self.folder / named[1]).parent.mkdir(exist_ok=True)
                path.write_text(self.local(block))
            elif language == "diff":
                self.edit(self.local(block))
            elif language == "console":
                for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
                    self.type(line, *shown.splitlines())
            elif language != "json":
                assert all(line.startswith(SET_UP) for line in block.splitlines()), f"nothing runs this:\n{block}"

    def edit(self, diff):
        head, *lines = diff.splitlines(keepends=True)
        path = self.folder / head.removeprefix("--- ").strip()
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        assert path.read_text().count(old) == 1, diff
        path.write_text(path.read_text().replace(old, new))

    def type(self, line, *shown):
        """Returns what has been printed since."""
        line = self.local(re.sub(r"^stepkeep serve \S+", r"\g<0> --listen 127.0.0.1:7420", line))
        line, _, status = line.partition("    # exits with ")
        patterns = [".*".join(map(re.escape, self.local(text).strip().split("…"))) for text in shown]
        self.has_background_job |= line.rstrip().endswith("&")
        if not self.has_background_job:
            patterns = ["(?s:.*?)".join(patterns)]
        start, deadline = self.log.stat().st_size, time.monotonic() + TIMEOUT_SECONDS

        def wait_for(condition):
            while not condition():
                assert time.monotonic() < deadline, f"$ {line}\nexpected {shown}, and got:\n{self.printed(start)}"
                time.sleep(0.05)

        def enter():
            sent = self.log.stat().st_size
            print(f'{{ {line}\n}} </dev/null; echo "[exit $?]"', file=self.shell.stdin, flush=True)
            wait_for(lambda: re.search(r"\[exit \d+]", self.printed(sent)))
            return re.search(r"\[exit (\d+)]", self.printed(sent))[1]

        def is_shown():
            return all(re.search(pattern, self.printed(start)) for pattern in patterns)

        if line.startswith(LOOKS):
            wait_for(lambda: enter() in ("0", "3") and is_shown())
        else:
            assert enter() in ([status] if status else ["0", "3"]), f"$ {line}\n{self.printed(start)}"
            wait_for(is_shown)
        return self.printed(start)

    def printed(self, start=0):
        return self.log.read_bytes()[start:].decode(errors="replace")

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()
