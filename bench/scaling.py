"""How time and storage grow when a loop, a fan-out or a waiting run is ten times the size."""

import json
import tempfile
from pathlib import Path
from statistics import median

from measure import BINARY, HERE, store_bytes, timed
from provider import serve
from results import expect

SIZE = 2000
ROUNDS = 5


def trial(workload: str, size: int, url: str) -> tuple[float, int]:
    """Returns the seconds taken and the bytes stored."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, waits = Path(scratch), workload == "wake_up"
        flow = HERE / "flows" / ("fan_out.yaml" if workload == "fan_out" else "loop.yaml")
        command = [BINARY, "run", str(flow), "--id", "r", "--json", "--input", json.dumps({"n": size, "wait": waits})]
        run = timed(command, folder, {"API": url}, 3 if waits else 0)
        if waits:
            run = timed([BINARY, "approve", "r", "--json"], folder)
        expect(json.loads(run.output)["output"], size)
        return run.seconds, store_bytes(folder)


def main() -> None:
    with serve() as url:
        for workload in "loop", "fan_out", "wake_up":
            rounds = [[trial(workload, size, url) for size in (SIZE, 10 * SIZE)] for _ in range(ROUNDS)]
            small, large = (median(pair[side][0] for pair in rounds) for side in (0, 1))
            (_, few), (_, many) = rounds[0]
            print(
                f"{workload:8} time {small:.3f} s -> {large:.3f} s ({large / small:.1f}x), "
                f"store {few / 1e6:.1f} MB -> {many / 1e6:.1f} MB ({many / few:.1f}x)"
            )


if __name__ == "__main__":
    main()
