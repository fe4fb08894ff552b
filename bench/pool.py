"""A pool over endpoints of unequal speed, against round-robin over the same endpoints."""

import asyncio
import itertools
import json
import tempfile
import time
from pathlib import Path

from measure import BINARY, HERE, timed
from provider import Provider, completion, serve
from results import expect

CALLS = 1000
# For each endpoint: the seconds that a call takes, and how many it serves at once.
ENDPOINTS = [(0.1, 4), (0.2, 4), (0.4, 2)]

slots = [asyncio.Semaphore(count) for _, count in ENDPOINTS]
rotation = itertools.cycle(range(len(ENDPOINTS)))
served: list[tuple[int, float, float]] = []


class Endpoints(Provider):
    """`/N/…` is endpoint N, and `/any/…` passes calls round them all."""

    async def answer(self, path: str, body: bytes) -> object:
        name = path.split("/")[1]
        endpoint = next(rotation) if name == "any" else int(name)
        async with slots[endpoint]:
            began = time.perf_counter()
            await asyncio.sleep(ENDPOINTS[endpoint][0])
            served.append((endpoint, began, time.perf_counter()))
        return completion(content="ok")


def trial(title: str, endpoints: list[str]) -> float:
    served.clear()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "stepkeep.toml").write_text(f"[models.pool]\nendpoints = [{', '.join(endpoints)}]\n")
        flow = str(HERE / "flows/many_calls.yaml")
        run = timed([BINARY, "run", flow, "--model", "pool", "--input", json.dumps({"n": CALLS})], Path(scratch))
    expect((run.output, len(served)), (str(CALLS), CALLS))
    span = max(ended for _, _, ended in served) - min(began for _, began, _ in served)
    busy = [
        sum(ended - began for at, began, ended in served if at == endpoint) / (count * span)
        for endpoint, (_, count) in enumerate(ENDPOINTS)
    ]
    print(f"{title:12} {run.seconds:.1f} s, busy {', '.join(f'{share:.1%}' for share in busy)}")
    return run.seconds


def main() -> None:
    with serve(Endpoints()) as url:
        pooled = [
            f'{{model = "openai:m", base_url = "{url}/{at}", max_concurrency = {count}}}'
            for at, (_, count) in enumerate(ENDPOINTS)
        ]
        ours = trial("pool", pooled)
        theirs = trial("round-robin", [f'{{model = "openai:m", base_url = "{url}/any"}}'])
    print(f"ratio {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
