"""How long `upgrade` takes for few waiting runs, and for ten times as many."""

import json
import tempfile
from pathlib import Path
from statistics import median

from live_server import fill, serving
from measure import BINARY, HERE, timed
from results import expect

SIZES = 1_000, 10_000
ROUNDS = 5


def trial(size: int) -> float:
    """Each round moves every run to a new text, in which its gate stays open."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, times = Path(scratch), []
        with serving(folder) as server:
            fill(server, size)
        for number in range(ROUNDS):
            step = f"    ship: {{listen: ask, value: {number}}}\n"
            (folder / "new.yaml").write_text((HERE / "flows/waiting.yaml").read_text() + step)
            done = timed([BINARY, "upgrade", "--file", "new.yaml", "--json"], folder)
            expect(len(json.loads(done.output)["upgraded"]), size)
            times.append(done.seconds)
        expect(timed([BINARY, "approve", f"r{size - 1}", "g1"], folder).output, str(ROUNDS - 1))
        return median(times)


if __name__ == "__main__":
    few, many = map(trial, SIZES)
    print(f"{SIZES[0]:,} runs: {few:.2f} s; {SIZES[1]:,} runs: {many:.2f} s ({many / few:.1f}x)")
