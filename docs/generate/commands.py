"""The help of every command."""

import re
import subprocess
from collections.abc import Iterator

from markup import code


def help_of(binary: str, *words: str) -> str:
    text = subprocess.check_output(["stepkeep", *words, "--help"], executable=binary, env={}, text=True)
    # The options for every command are left out, since the first page lists them.
    return re.sub(r"Options for every command:\n(.+\n)+\n?", "", re.sub(r"(?m) +$", "", text))


def page(binary: str) -> Iterator[str]:
    yield "# Commands"
    yield "This is what `--help` prints. [Command line](cli.md) explains gates, JSON output and settings."
    first = help_of(binary)
    yield code("text", first)
    for command in re.findall(r"(?m)^  ([a-z]+)  ", first):
        yield f"## {command}"
        yield code("text", help_of(binary, command))
        if command == "tokens":
            yield code("text", help_of(binary, command, "create"))
