"""Runs agents through a pool of two real llama-server processes, and kills one of them midway.

Usage: llama_pool.py LLAMA_SERVER MODEL.gguf
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from measure import BINARY, HERE, free_port, timed
from results import expect

CALLS = 12


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit("gave up after two minutes")
        time.sleep(0.2)


def main(program: str, model: str) -> None:
    with ExitStack() as stack:
        folder, servers, endpoints = Path(stack.enter_context(tempfile.TemporaryDirectory())), [], []
        for name in "doomed", "survivor":
            port = free_port()
            options = ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "2", "-c", "1024"]
            servers.append(subprocess.Popen([program, "-m", model, *options], stderr=subprocess.DEVNULL))
            stack.callback(servers[-1].kill)
            endpoints.append(
                f'{{model = "llamacpp:{name}", base_url = "http://127.0.0.1:{port}/v1", max_concurrency = 2}}'
            )
        (folder / "stepkeep.toml").write_text(f"[models.pool]\nendpoints = [{', '.join(endpoints)}]\n")

        def read(*arguments: str) -> list[Any]:
            return [json.loads(line) for line in timed([BINARY, *arguments], folder).output.splitlines()]

        def answerers() -> list[str]:
            return [entry["output"]["model"] for entry in read("events", "r") if entry["type"] == "effect_finished"]

        wait_until(lambda: all(probed["ok"] for probed in read("models", "pool", "--json")[0]))
        flow = str(HERE / "flows/many_calls.yaml")
        read("run", flow, "--id", "r", "--model", "pool", "--input", json.dumps({"n": CALLS}), "--detach", "--json")
        with subprocess.Popen([BINARY, "resume", "r", "--json"], cwd=folder, env={}, stdout=subprocess.PIPE) as run:
            wait_until(lambda: answerers().count("llamacpp:doomed") >= 1)
            servers[0].kill()
            expect(json.loads(run.communicate()[0])["output"], CALLS)
        print({name: answerers().count(name) for name in sorted(set(answerers()))})
        print(timed([BINARY, "models", "pool"], folder).output)


if __name__ == "__main__":
    main(*sys.argv[1:])
