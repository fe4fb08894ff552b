"""Installs the peers, builds Stepkeep, runs them in turn, checks each result and prints the medians in Markdown."""

import argparse
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from chart import svg
from http2 import in_front_of
from measure import BINARY, HERE, PEERS, TARGET, WORKLOADS, python_package, python_peer, timed
from provider import Holding, Provider, serve
from report import APIS, BARE, CROWDS, NAMES, PYTHON, PYTHON_PEERS, Case, Report, Sample
from results import expect

SIZES = {"chain": 2000, "many": 500, "growth": 1000, "fan-out": 1000, "cold": 3, "turns": 50}
SIZES |= dict.fromkeys(CROWDS, 1000)
ALL_PEERS = [*PYTHON_PEERS, "adk-graph", "pydantic_ai"]
# What a workload's program calls it, where that is another name.
RUN_AS = {"cold": "chain", "crowd-h2": "crowd"}
ADK_GRAPH = PEERS / "adk-graph/release/adk-graph-workloads"
SPARE_FILES = 256
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}


def cases(workload: str, size: int, peers: list[str], tenfold: bool) -> Iterator[Case]:
    """In the order of a round. The bare commits come between Rust and YAML, so that both see the same disk."""
    rivals = ["langgraph", "pydantic_ai"] if workload == "turns" else [*PYTHON_PEERS, "adk-graph"]
    bare = [BARE] if workload == "chain" else []
    python = [PYTHON]
    if workload in CROWDS:
        rivals, python = [], []
    for who in "rust", *bare, "yaml", *python, *(peer for peer in rivals if peer in peers):
        yield Case(workload, who, size)
    # The crowd's own target is at the larger size.
    if workload in CROWDS or (tenfold and workload != "cold"):
        yield from (Case(workload, api, 10 * size) for api in [*APIS, *python])


def cargo_build(*arguments: str) -> None:
    if subprocess.run(["cargo", "build", "--release", "--locked", *arguments], cwd=HERE.parent, check=False).returncode:
        raise SystemExit("the build failed")


def install(who: str, builds: bool) -> list[str]:
    """Returns the start of its command."""
    if who in APIS:
        return [WORKLOADS]
    if who == PYTHON:
        return python_package(builds)
    if who == BARE:
        return [sys.executable, str(HERE / "peers/bare.py")]
    if who == "adk-graph":
        cargo_build("--manifest-path", "bench/peers/adk-graph/Cargo.toml", "--target-dir", str(ADK_GRAPH.parents[1]))
        return [str(ADK_GRAPH)]
    return python_peer(who)


def allow_open_files(wanted: int) -> None:
    """Both the provider and Stepkeep, which inherits the limit, hold a socket for each call in flight."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < wanted:
        raise SystemExit(f"the crowd needs {wanted} open files, but the hard limit (ulimit -Hn) is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def stored_bytes(store: Path) -> int:
    """With the write-ahead log folded in."""
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=rw", uri=True)) as connection:
        expect(connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0], 0)
    return store.stat().st_size


class Bench:
    def __init__(self, programs: dict[str, list[str]], stores: Path) -> None:
        self.programs, self.stores = programs, stores
        # A child's ru_maxrss starts from its parent's, so a parent as small as GNU time has to read it.
        self.time = shutil.which("time") or sys.exit("GNU time is missing; Debian calls the package `time`")

    def command(self, case: Case, store: Path) -> list[str]:
        if (case.workload, case.who) == ("cold", "yaml"):
            given = json.dumps({"steps": case.size})
            return [BINARY, "run", str(HERE / "flows/chain.yaml"), "--input", given, "--store", str(store)]
        api = [case.who] if case.who in APIS else []
        workload = RUN_AS.get(case.workload, case.workload)
        return [*self.programs[case.who], str(store), *api, workload, str(case.size)]

    def sending_seconds(self, lengths: list[int], folder: Path, env: dict[str, str]) -> float:
        """How long a bare socket takes over requests of the same lengths."""
        (folder / "lengths").write_text(json.dumps(lengths))
        return timed([*self.programs[BARE], "lengths", "send", str(len(lengths))], folder, env).reported_seconds()

    def trial(self, case: Case) -> Sample:
        provider = Holding(case.size) if case.workload in CROWDS else Provider()
        # What the last trial wrote and deleted must not be flushed at this one's cost.
        os.sync()
        with tempfile.TemporaryDirectory(dir=self.stores) as scratch, serve(provider) as url, ExitStack() as stack:
            folder, store, memory = Path(scratch), Path(scratch, "store.db"), Path(scratch, "memory")
            env = {
                "HOME": scratch,
                "PYTHONPATH": f"{HERE}:{HERE}/peers",
                "OPENAI_BASE_URL": url,
                "OPENAI_API_KEY": "unused",
            }
            if case.workload == "crowd-h2":
                env |= stack.enter_context(in_front_of(url, folder))
            run = timed([self.time, "-f%M", f"-o{memory}", *self.command(case, store)], folder, env | NO_TELEMETRY)
            lengths = provider.request_bytes.copy()
            expect(len(lengths), 2 * case.size if case.workload in ("turns", *CROWDS) else 0)
            if isinstance(provider, Holding) and provider.peaks != [case.size] * 2:
                raise SystemExit(f"{case} had only {min(provider.peaks[:2])} calls in flight at once")
            if (case.workload, case.who) == ("cold", "yaml"):
                expect(run.output, str(case.size))
            return Sample(
                seconds=run.seconds if case.workload == "cold" else run.reported_seconds(),
                memory=int(memory.read_text()) * 1024,
                stored=stored_bytes(store),
                sent=sum(lengths),
                sending=self.sending_seconds(lengths, folder, env) if case.workload == "turns" else 0,
            )


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=SIZES, default=list(SIZES), help="default: all")
    parser.add_argument("--peers", nargs="*", choices=ALL_PEERS, default=ALL_PEERS, help="default: all; may be empty")
    parser.add_argument("--runs", type=int, default=5, help="of each case (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes, for a quick try")
    parser.add_argument("--no-tenfold", action="store_true", help="leave out the runs at ten times the size")
    parser.add_argument("--no-build", action="store_true", help="take Stepkeep's programs as they were last built")
    parser.add_argument("--stores", type=Path, default=TARGET, help="a folder on the disk to measure (default: target)")
    parser.add_argument("--chart", type=Path, help="also draw the speeds, as SVG in this file")
    args = parser.parse_args()
    if args.runs < 1 or args.scale <= 0:
        parser.error("--runs and --scale must be positive")
    return args


def main() -> None:
    args = options()
    sizes = {
        workload: size if workload == "cold" else max(2, round(size * args.scale))
        for workload, size in SIZES.items()
        if workload in args.workloads
    }
    plan = [case for each in sizes for case in cases(each, sizes[each], args.peers, not args.no_tenfold)]
    for crowd in sizes.keys() & CROWDS:
        allow_open_files(10 * sizes[crowd] + SPARE_FILES)
    if not args.no_build:
        cargo_build("--bins", "--example", "workloads", "--target-dir", str(TARGET))
    args.stores.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        {who: install(who, not args.no_build) for who in {BARE, *(case.who for case in plan)}}, args.stores.resolve()
    )

    samples: dict[Case, list[Sample]] = defaultdict(list)
    began = time.monotonic()
    for number in range(1, args.runs + 1):
        for case in plan:
            samples[case].append(sample := bench.trial(case))
            name = f"{case.workload} {case.size}, {NAMES[case.who]}"
            print(f"{number}/{args.runs} {name}: {sample.seconds:.4f} s", file=sys.stderr)
    print(f"Medians of {args.runs}, taken in {(time.monotonic() - began) / 60:.1f} minutes.\n")
    report = Report(samples, sizes)
    print(report)
    if args.chart:
        args.chart.write_text(svg(report))


if __name__ == "__main__":
    main()
