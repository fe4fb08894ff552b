"""Commits a diff as a new branch of the repository that is named, and leaves its working tree alone."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def make_branch(repository: str, base: str, diff: str, message: str, branch: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"GIT_INDEX_FILE": str(Path(scratch, "index"))}

        def git(*args: str, text: str = "") -> str:
            return subprocess.check_output(["git", "-C", repository, *args], input=text, env=env, text=True).strip()

        git("read-tree", base)
        # A step's output comes without its last newline.
        git("apply", "--cached", text=f"{diff}\n")
        author = ["-c", "user.name=Coder", "-c", "user.email=coder@example.com"]
        commit = git(*author, "commit-tree", git("write-tree"), "-p", base, text=message)
        git("branch", "--force", branch, commit)


if __name__ == "__main__":
    make_branch(sys.argv[1], **json.load(sys.stdin))
