"""Times a shell's command that does nothing, with the sandbox and without."""

import json
import tempfile
from pathlib import Path
from statistics import median

from measure import BINARY, timed
from results import expect

CALLS = 300
ROUNDS = 7

# In memory, so that no wait for the disk hides the difference.
PLACE = "/dev/shm"


def per_call(folder: Path, sandbox: bool) -> float:
    step = {"start": True, "for_each": "{{ input }}", "concurrency": 1, "tool": "shell", "args": {"command": "true"}}
    spec = {"tools": [{"type": "shell", "sandbox": sandbox}], "steps": {"run": step}}
    (folder / "flow.yaml").write_text(json.dumps({"apiVersion": "stepkeep/v1", "kind": "Flow", "spec": spec}))

    def seconds(calls: int) -> float:
        run = timed([BINARY, "run", "flow.yaml", "--input", json.dumps([0] * calls), "--json"], folder)
        expect([result["exit"] for result in json.loads(run.output)["output"]], [0] * calls)
        return run.seconds

    return (seconds(CALLS + 1) - seconds(1)) / CALLS


def main() -> None:
    with tempfile.TemporaryDirectory(dir=PLACE) as scratch:
        rounds = [(per_call(Path(scratch), False), per_call(Path(scratch), True)) for _ in range(ROUNDS)]
    plain, confined = map(median, zip(*rounds, strict=True))
    print(f"plain: {plain * 1000:.2f} ms; sandboxed: {confined * 1000:.2f} ms, {confined / plain:.2f} times")


if __name__ == "__main__":
    main()
