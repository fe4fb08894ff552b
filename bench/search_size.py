"""Times a search of few files and of many."""

import argparse
import json
import random
import tempfile
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median

from live_server import Server, send, serving
from measure import BINARY, HERE, seconds, timed
from results import expect

# Their frequencies follow Zipf's law, as those of a language do.
WORDS = [f"w{rank}" for rank in range(1, 50_001)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
WORDS_PER_FILE = 200
FILES_PER_FOLDER = 100
QUERIES = 200
ROUNDS = 9


def text(source: random.Random, words: int) -> str:
    return " ".join(source.choices(WORDS, cum_weights=WEIGHTS, k=words))


def fill(root: Path, files: int) -> None:
    source = random.Random(1)
    for number in range(files):
        path = root / f"{number // FILES_PER_FOLDER}/{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {text(source, 4)}\n{text(source, WORDS_PER_FILE)}")


def ask(server: Server, queries: list[str]) -> None:
    run = send(server.connection, "/v1/runs", {"flow": "search", "input": {"queries": queries}}, 201)["id"]
    # The stream ends with the run.
    send(server.connection, f"/v1/runs/{run}/events")
    expect([len(found) for found in send(server.connection, f"/v1/runs/{run}")["output"]], [5] * len(queries))


def trial(files: int) -> dict[str, float]:
    source = random.Random(2)
    queries = [text(source, 6) for _ in range(QUERIES)]
    with tempfile.TemporaryDirectory() as scratch:
        folder, root = Path(scratch), Path(scratch, "documents")
        fill(root, files)
        env = {"DOCUMENTS": str(root)}
        command = [BINARY, "run", str(HERE / "flows/search.yaml"), "--input", json.dumps({"queries": queries[:1]})]
        times = {"the first, which indexes all": timed(command, folder, env).seconds}
        times["a whole process of one query"] = median(timed(command, folder, env).seconds for _ in range(ROUNDS))
        with serving(folder, HERE / "flows/search.yaml", env) as server:
            times["a query in a server"] = (
                median(seconds(partial(ask, server, queries)) for _ in range(ROUNDS)) / QUERIES
            )
            after_changes = []
            for _ in range(ROUNDS):
                (root / "0/0.md").write_text(text(source, WORDS_PER_FILE))
                after_changes.append(seconds(partial(ask, server, queries[:1])))
        return times | {"the next after a change": median(after_changes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("few", type=int, nargs="?", default=2_000)
    parser.add_argument("many", type=int, nargs="?", default=20_000)
    args = parser.parse_args()
    few, many = trial(args.few), trial(args.many)
    for name in few:
        print(f"{name}: {few[name] * 1000:.2f} ms and {many[name] * 1000:.2f} ms, {many[name] / few[name]:.1f} times")


if __name__ == "__main__":
    main()
