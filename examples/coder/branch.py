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
        git("apply", "--cached", text=diff)
        tree = git("write-tree")
        # After a crash the branch may be there already. Any other of that name is left alone, and this fails.
        if git("for-each-ref", "--format=%(tree) %(parent)", f"refs/heads/{branch}") != f"{tree} {base}":
            author = ["-c", "user.name=Coder", "-c", "user.email=coder@example.com"]
            git("branch", branch, git(*author, "commit-tree", tree, "-p", base, text=message))


if __name__ == "__main__":
    make_branch(sys.argv[1], **json.load(sys.stdin))
