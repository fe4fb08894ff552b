"""Times `stepkeep test` on few scripted cases and on many."""

import json
import tempfile
from pathlib import Path
from statistics import median

from measure import BINARY, HERE, timed
from results import expect

FEW, MANY = 100, 1_000
ROUNDS = 5


def case(number: int) -> dict[str, object]:
    refund = {"order": f"A-{number}", "amount": 25}
    return {
        "name": f"case {number}",
        "input": "Refund it.",
        "model": [{"call": "refund", "args": refund}, {"say": "Done."}],
        "tools": {"refund": {"result": "Refunded"}},
        "gates": ["approve"],
        "expect": {"calls": [{"tool": "refund", "args": refund}]},
    }


def seconds(folder: Path, count: int) -> float:
    spec = {"file": str(HERE.parent / "examples/refund/agent.yaml"), "cases": [case(at) for at in range(count)]}
    (folder / "cases.yaml").write_text(
        json.dumps({"apiVersion": "stepkeep/v1", "kind": "Test", "spec": spec}, indent=1)
    )
    runs = [timed([BINARY, "test", "cases.yaml", "--json"], folder) for _ in range(ROUNDS)]
    expect({json.loads(run.output)["passed"] for run in runs}, {count})
    return median(run.seconds for run in runs)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (seconds(Path(scratch), count) for count in (FEW, MANY))
    print(f"{FEW} cases: {few * 1000:.0f} ms; {MANY} cases: {many * 1000:.0f} ms, {many / few:.1f} times")


if __name__ == "__main__":
    main()
