"""Checks all manifests of FOLDER in one process, and shows how the time for a file grows with its size."""

import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median

from measure import BINARY, timed

ROUNDS = 3
CLASSES = 4
SIZES = 50, 500, 5000

# The kind of a file, the start of its `spec`, and the lines that it has for each number.
GENERATED: dict[str, tuple[str, str, Callable[[int], str]]] = {
    "tools": ("Agent", "tools:", lambda n: f"- {{type: command, name: t{n}, command: [echo]}}"),
    "unbound tools": ("Agent", "tools:", lambda n: f"- {{name: t.{n}}}"),
    "steps": ("Flow", "steps:\n    s0: {start: true, ask: Go?}", lambda n: f"s{n + 1}: {{listen: s{n}, ask: Go?}}"),
    "roles": ("Team", "roles:\n    r0: {role: Help.}", lambda n: f"r{n + 1}: {{role: Help., talks_to: [r{n}]}}"),
    "text": ("Agent", "role: |", lambda n: f"This is line {n} of a long prompt. " * 10),
    "variables": ("Agent", "role: |", lambda n: f"${{VARIABLE_{n}}}"),
    "unknown fields": ("Agent", "llm:", lambda n: f"field_{n}: {n}"),
    "protections": ("Agent", "safety:", lambda n: f"guard_{n}: true"),
}


def check(paths: list[Path], folder: Path, exit_status: int = 0) -> float:
    command = [BINARY, "check", *map(str, paths)]
    return median(timed(command, folder, exit_status=exit_status).seconds for _ in range(ROUNDS))


def generate(name: str, size: int, folder: Path) -> Path:
    kind, start, line = GENERATED[name]
    version, path = "ossa/v0.4" if kind == "Agent" else "stepkeep/v1", folder / f"{name} {size}.yaml"
    lines = "".join(f"    {line(number)}\n" for number in range(size))
    path.write_text(f"apiVersion: {version}\nkind: {kind}\nspec:\n  {start}\n{lines}")
    return path


def real_files(paths: list[Path], folder: Path) -> None:
    """A folder may hold files that are refused. An empty one among them makes the exit status the same for all."""
    empty = folder / "empty.yaml"
    empty.touch()
    print(f"{len(paths)} files in {check([empty, *paths], folder, 2):.3f} s")
    start = check([empty], folder, 2)
    for low, high in pairwise(len(paths) * part // CLASSES for part in range(CLASSES + 1)):
        if group := paths[low:high]:
            sizes = [path.stat().st_size for path in group]
            each = (check([empty, *group], folder, 2) - start) / sum(sizes)
            print(f"{len(group):4} of {sizes[0]:6} to {sizes[-1]:6} bytes: {each * 1e9:5.0f} ns a byte")


def generated_files(folder: Path) -> None:
    print(f"generated files of {SIZES} entries, process start included")
    for name in GENERATED:
        paths = [generate(name, size, folder) for size in SIZES]
        seconds = [check([path], folder) for path in paths]
        times = " -> ".join(f"{each * 1000:.1f}" for each in seconds)
        growth = paths[-1].stat().st_size / paths[-2].stat().st_size
        print(f"{name:15} {times} ms (last step: {seconds[-1] / seconds[-2]:.1f}x for {growth:.1f}x the bytes)")


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(f"usage: {sys.argv[0]} FOLDER")
    paths = [path for path in Path(sys.argv[1]).resolve().rglob("*") if path.suffix in (".yaml", ".yml", ".json")]
    with tempfile.TemporaryDirectory() as scratch:
        real_files(sorted(paths, key=lambda path: path.stat().st_size), Path(scratch))
        generated_files(Path(scratch))


if __name__ == "__main__":
    main()
