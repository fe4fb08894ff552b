import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, ROOT


class Example:
    """A copy of an example in the project's folder, as a fresh clone has it."""

    def __init__(self, project, name, file):
        self.project, self.source = project, ROOT / "examples" / name
        self.folder, self.file = project.folder / name, f"{name}/{file}"
        self.work = self.folder / "work"
        shutil.copytree(self.source, self.folder, ignore=shutil.ignore_patterns(".stepkeep"))
        self.git("init")
        self.git("clean", "-ffdX")
        self.git("add", "--all")
        # A version manager's python3 can take longer to start than a whole test.
        project.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.folder, env=self.project.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, *args, id="demo", status=0):
        return self.project.run("run", self.file, "--id", id, *args, status=status)

    def record(self, run="demo"):
        """Checks that the run's export replays. With REMAKE_RECORDINGS=1 it becomes the example's recording."""
        export = subprocess.check_output([BINARY, "export", run], cwd=self.project.folder, env=self.project.env)
        path = self.project.folder / "recording.jsonl"
        path.write_text(export.decode().replace(f"{self.folder.resolve()}/", ""))
        assert str(self.project.folder.resolve()) not in path.read_text()
        assert self.project.run("replay", path, "--file", self.file)["same"]
        if os.environ.get("REMAKE_RECORDINGS") == "1":
            shutil.copy(path, self.source)


@pytest.fixture
def example(project, request):
    """The one that the test's module names in EXAMPLE."""
    example = Example(project, *request.module.EXAMPLE.split("/"))
    yield example
    project.close()
    assert example.git("ls-files", "--modified", "--others", "--exclude-standard") == ""
