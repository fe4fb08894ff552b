"""The tables that `speed.py` prints: the figures, and each target with its verdict."""

import operator
from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import NamedTuple

# The two ways in which the program `workloads` runs Stepkeep.
APIS = ["rust", "yaml"]
# The Python package. It has targets of its own.
PYTHON = "python"
PYTHON_PEERS = ["langgraph", "dbos", "crewai"]
BARE = "bare"
# Over HTTP/1.1 and over HTTP/2, each with its limit in MiB.
CROWDS = {"crowd": 500, "crowd-h2": 250}
NAMES = {
    "rust": "Rust API",
    "yaml": "YAML",
    PYTHON: "Python",
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "crewai": "CrewAI",
    "adk-graph": "adk-graph",
    "pydantic_ai": "Pydantic AI on DBOS",
    BARE: "Bare SQLite",
}
MIB = 1 << 20
COMPARISONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}


class Case(NamedTuple):
    workload: str
    who: str
    size: int


class Sample(NamedTuple):
    seconds: float
    # In bytes: the process's peak, the store, and the bodies of all requests.
    memory: float
    stored: float
    sent: float
    # The seconds that a bare socket takes to send as much.
    sending: float


def millis(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"


def memory(sample: Sample, _: int) -> str:
    return f"{sample.memory / MIB:,.1f} MiB"


def duration(sample: Sample, _: int) -> str:
    return millis(sample.seconds)


FIGURES: list[tuple[str, str, Callable[[Sample, int], str]]] = [
    ("chain", "steps a second", lambda sample, size: f"{size / sample.seconds:,.0f}"),
    ("many", "steps a second", lambda sample, size: f"{10 * size / sample.seconds:,.0f}"),
    ("growth", "store", lambda sample, _: f"{sample.stored / 1e6:,.2f} MB"),
    ("growth", "time", duration),
    ("fan-out", "time", duration),
    ("cold", "time", duration),
    ("cold", "peak memory", memory),
    ("turns", "a turn", lambda sample, size: f"{sample.seconds / size * 1000:,.2f} ms"),
    ("turns", "sent", lambda sample, _: f"{sample.sent / 1e6:,.2f} MB"),
    ("crowd", "time", duration),
    ("crowd", "peak memory", memory),
    ("crowd-h2", "time", duration),
    ("crowd-h2", "peak memory", memory),
]


def verdict(value: float, comparison: str, limit: float, unit: str = "×") -> str:
    return f"{value:,.2f}{unit}, {'holds' if COMPARISONS[comparison](value, limit) else '**misses**'}"


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    return "".join([f"| {' | '.join(head)} |\n", "|---" * len(head), "|\n", *lines]) if lines else ""


class Report:
    def __init__(self, samples: dict[Case, list[Sample]], sizes: dict[str, int]) -> None:
        self.samples, self.sizes = samples, sizes
        self.medians = {case: Sample(*map(median, zip(*taken, strict=True))) for case, taken in samples.items()}
        self.columns = [who for who in NAMES if any(case.who == who for case in samples)]

    def found(self, workload: str, names: list[str], times: int = 1) -> dict[str, Sample]:
        cases = (Case(workload, who, times * self.sizes.get(workload, 0)) for who in names)
        return {case.who: self.medians[case] for case in cases if case in self.medians}

    def figures(self) -> Iterator[list[str]]:
        for workload, title, show in FIGURES:
            if found := self.found(workload, self.columns):
                size = self.sizes[workload]
                cells = (show(found[who], size) if who in found else "" for who in self.columns)
                yield [f"{workload} {size:,}: {title}", *cells]

    def beside(
        self,
        workload: str,
        peers: list[str],
        title: str,
        comparison: str,
        limit: float,
        field: str = "seconds",
        apis: list[str] = APIS,
    ) -> Iterator[list[str]]:
        """How many times less than the best of those peers that ran."""
        if theirs := {who: getattr(sample, field) for who, sample in self.found(workload, peers).items()}:
            best = min(theirs, key=theirs.__getitem__)
            ratios = (theirs[best] / getattr(ours, field) for ours in self.found(workload, apis).values())
            target = f"{comparison} {limit}× {title}" + (f" ({NAMES[best]})" if len(peers) > 1 else "")
            yield [workload, target, *(verdict(ratio, comparison, limit) for ratio in ratios)]

    def memory_under(self, workload: str, limit: int, times: int = 1) -> Iterator[list[str]]:
        if found := self.found(workload, APIS, times):
            cells = (verdict(ours.memory / MIB, "<", limit, " MiB") for ours in found.values())
            yield [workload, f"< {limit} MiB at size {times * self.sizes[workload]:,}", *cells]

    def targets(self) -> Iterator[list[str]]:
        peers, python = [*PYTHON_PEERS, "adk-graph"], "as fast as the best Python peer"
        yield from self.beside("chain", [BARE], "as fast as bare commits", "≥", 0.85)
        yield from self.beside("chain", peers, "as fast as the best peer", ">", 1)
        yield from self.beside("many", PYTHON_PEERS, python, "≥", 100)
        yield from self.beside("many", ["adk-graph"], "as fast as adk-graph", "≥", 5)
        yield from self.beside("growth", peers, "as small as the best peer's store", ">", 1, "stored")
        if found := self.found("growth", APIS):
            ratios = (ours.stored / (1024 * self.sizes["growth"]) for ours in found.values())
            yield ["growth", "≤ 1.8× the payload", *(verdict(ratio, "≤", 1.8) for ratio in ratios)]
        yield from self.beside("fan-out", PYTHON_PEERS, python, "≥", 30)
        yield from self.beside("cold", PYTHON_PEERS, python, "≥", 50)
        yield from self.memory_under("cold", 25)
        yield from self.beside("turns", ["langgraph"], "as fast as LangGraph", "≥", 10)
        for crowd, limit in CROWDS.items():
            yield from self.memory_under(crowd, limit, 10)

    def python_targets(self) -> Iterator[list[str]]:
        for workload, limit in {"chain": 2.5, "many": 15, "fan-out": 10, "cold": 8, "turns": 5}.items():
            title = "as fast as the best Python peer"
            yield from self.beside(workload, PYTHON_PEERS, title, "≥", limit, apis=[PYTHON])

    def tenfold(self) -> Iterator[list[str]]:
        for workload, size in self.sizes.items():
            for api, large in self.found(workload, [*APIS, PYTHON], 10).items():
                small = self.found(workload, [api])[api]
                time = verdict((large.seconds - large.sending) / (small.seconds - small.sending), "≤", 12)
                if small.sending:
                    time = f"{large.seconds / small.seconds:.2f}×; less the sending, {time}"
                yield [
                    f"{workload} {size:,} → {10 * size:,}",
                    NAMES[api],
                    f"{millis(small.seconds)} → {millis(large.seconds)}: {time}",
                    f"{memory(small, size)} → {memory(large, size)}: {verdict(large.memory / small.memory, '≤', 12)}",
                    f"{large.sent / small.sent:.1f}×" if small.sent else "",
                ]

    def notes(self) -> Iterator[str]:
        for case, taken in self.samples.items():
            if case.who == BARE:
                rates = [case.size / sample.seconds for sample in taken]
                yield f"The disk made between {min(rates):,.0f} and {max(rates):,.0f} bare commits a second.\n"
            elif (case.workload, case.who) == ("fan-out", "adk-graph"):
                yield "In the fan-out, adk-graph commits all items together, and records none by itself.\n"
            elif (case.workload, case.who) == ("growth", "adk-graph"):
                yield "In growth, adk-graph has a key of the state for each text, and not one list.\n"

    def __str__(self) -> str:
        tables = [
            table(["Workload", *(NAMES[who] for who in self.columns)], self.figures()),
            table(["Workload", "Target", *(NAMES[api] for api in APIS)], self.targets()),
            table(["Workload", "Target", NAMES[PYTHON]], self.python_targets()),
            table(["Ten times the size", "API", "Time, ≤ 12×", "Peak memory, ≤ 12×", "Bytes sent"], self.tenfold()),
        ]
        return "\n".join(filter(None, [*tables, *self.notes()])).rstrip()
