"""Git and the tests, in one run's clone under work/. Each command is safe to repeat."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

SAMPLE = Path("sample.git").resolve()
GIT = ["git", "-c", "user.name=Stepkeep", "-c", "user.email=stepkeep@example.com", "-c", "commit.gpgsign=false"]


def git(*args: str | Path) -> str:
    done = subprocess.run([*GIT, *args], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout.removesuffix("\n")


def sample() -> Path:
    """One repository cannot be committed inside another, so this one is made from project/."""
    if not SAMPLE.exists():
        with tempfile.TemporaryDirectory(dir="work") as scratch:
            new = Path(scratch, "sample.git")
            git("init", "--bare", "--initial-branch=main", new)
            git(f"--git-dir={new}", "--work-tree=project", "add", "--all")
            git(f"--git-dir={new}", "--work-tree=project", "commit", "--message=Split bills")
            with suppress(OSError):  # Another run made it first.
                new.rename(SAMPLE)
    return SAMPLE


class Clone:
    def __init__(self, run: str) -> None:
        self.folder, self.branch = Path("work", f"run-{run}"), f"fix/{run}"

    def git(self, *args: str) -> str:
        # Named outright, or git would fall back to a repository around this folder.
        return git("-C", self.folder, "--git-dir=.git", *args)

    def make(self, repository: str) -> str:
        git("check-ref-format", "--branch", self.branch)
        shutil.rmtree(self.folder, ignore_errors=True)
        git("clone", "--no-hardlinks", "--", repository or sample(), self.folder)
        self.git("update-ref", "refs/base", "HEAD")
        return self.folder.name

    def test(self, command: list[str]) -> dict[str, Any]:
        done = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        # The model's tools take paths from work/.
        log = done.stdout.decode(errors="replace").replace(f"{self.folder.parent.resolve()}/", "")
        return {"passed": done.returncode == 0, "log": log[-4000:]}

    def commit(self, message: str) -> dict[str, Any]:
        """One commit on the base, however many rounds it took."""
        self.git("add", "--all")
        commit = self.git("commit-tree", self.git("write-tree"), "-p", "refs/base", "-m", message)
        return {"commit": commit, "diff": self.git("diff", "--no-color", "--no-ext-diff", "refs/base", commit)}

    def push(self, commit: str) -> str:
        self.git("push", "origin", f"{commit}:refs/heads/{self.branch}")
        return self.branch


if __name__ == "__main__":
    args, action, clone = json.load(sys.stdin), sys.argv[1], Clone(sys.argv[2])
    if action == "clone":
        print(clone.make(args["repository"]))
    elif action == "test":
        print(json.dumps(clone.test(args["command"])))
    elif action == "commit":
        print(json.dumps(clone.commit(args["message"])))
    else:
        print(clone.push(args["commit"]))
