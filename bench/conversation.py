"""How storage, and the time of one turn, grow when a conversation is ten times as long.

A turn is a whole process that does model, tool, model.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import BINARY, HERE, store_bytes, timed
from provider import serve
from results import expect

TURNS = int(sys.argv[1]) if len(sys.argv) > 1 else 100
LATEST = 15


def trial(turns: int, url: str) -> tuple[float, int]:
    """Returns the seconds that one of the latest turns took, and the bytes stored."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = Path(scratch), []
        for number in range(turns):
            command = [BINARY, "run", str(HERE / "flows/adder.yaml"), f"Question {number:04}: 1 + 2?", "--topic", "t"]
            run = timed(command, folder, {"OPENAI_BASE_URL": url, "API": url})
            expect(run.output, "The sum is 3.")
            seconds.append(run.seconds)
        stored = store_bytes(folder)
        expect(timed([BINARY, "conversations", "show"], folder).output.count("The sum is 3."), turns)
        return median(seconds[-LATEST:]), stored


def main() -> None:
    with serve() as url:
        (early, few), (late, many) = (trial(turns, url) for turns in (TURNS, 10 * TURNS))
    print(f"{TURNS} -> {10 * TURNS} turns")
    print(f"store {few / 1e6:.2f} MB -> {many / 1e6:.2f} MB ({many / few:.1f}x)")
    print(f"one turn at the end {early * 1000:.1f} ms -> {late * 1000:.1f} ms ({late / early:.1f}x)")


if __name__ == "__main__":
    main()
