"""A whole process that does model, tool, model on a new store, against LangGraph's cold start."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import BINARY, HERE, expect, timed
from provider import serve

ROUNDS = 9


def main() -> None:
    ours: list[float] = []
    theirs: list[float] = []
    with serve() as url, tempfile.TemporaryDirectory() as scratch:
        env = {"OPENAI_BASE_URL": url, "API": url}
        for number in range(ROUNDS):
            command = [BINARY, "run", str(HERE / "flows/adder.yaml"), "1 + 2?", "--store", f"ours{number}.db"]
            run = timed(command, Path(scratch), env)
            peer = timed([sys.executable, str(HERE / "langgraph_cold_start.py"), f"peer{number}.db"], Path(scratch))
            expect((run.output, peer.output), ("The sum is 3.", "3"))
            ours.append(run.seconds)
            theirs.append(peer.seconds)
    print(f"Stepkeep {median(ours) * 1000:.1f} ms, LangGraph {median(theirs) * 1000:.0f} ms")
    print(f"ratio 1/{median(theirs) / median(ours):.0f}")


if __name__ == "__main__":
    main()
