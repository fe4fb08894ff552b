"""One picture of the speeds, each as a multiple of LangGraph's."""

from collections.abc import Iterator

from report import APIS, BARE, NAMES, PYTHON, Report

TITLES = {
    "chain": "A chain of durable steps",
    "many": "Many runs at once",
    "fan-out": "A fan-out",
    "turns": "An agent's turns",
    "growth": "A state that grows",
    "cold": "A cold start",
}
# In pixels. The panels stand in two columns.
WIDTH, HEIGHT, ROW, LABEL, BAR = 410, 175, 19, 150, 195
OURS, THEIRS = "#1f6feb", "#aab1ba"


def multiple(speed: float) -> str:
    if speed >= 10:
        return f"{speed:.0f}×"
    return f"{speed:.1f}×" if speed >= 0.1 else f"{speed:.2f}×"


def panel(title: str, speeds: dict[str, float]) -> Iterator[str]:
    yield f'<text x="12" y="20" font-weight="bold">{title}</text>'
    for row, (who, speed) in enumerate(speeds.items()):
        top, length = 30 + row * ROW, max(1, BAR * speed / max(speeds.values()))
        is_ours = who in (*APIS, PYTHON)
        name = f"Stepkeep, {NAMES[who]}" if is_ours else NAMES[who]
        yield f'<text x="{LABEL - 6}" y="{top + 11}" text-anchor="end">{name}</text>'
        yield f'<rect x="{LABEL}" y="{top}" width="{length:.0f}" height="14" fill="{OURS if is_ours else THEIRS}"/>'
        yield f'<text x="{LABEL + length + 5:.0f}" y="{top + 11}">{multiple(speed)}</text>'


def svg(report: Report) -> str:
    runners = [who for who in NAMES if who != BARE]
    panels: list[str] = []
    for workload, title in TITLES.items():
        found = report.found(workload, runners)
        if "langgraph" in found:
            speeds = {who: found["langgraph"].seconds / sample.seconds for who, sample in found.items()}
            row, column = divmod(len(panels), 2)
            parts = "\n".join(panel(title, speeds))
            panels.append(f'<g transform="translate({column * WIDTH} {row * HEIGHT})">\n{parts}\n</g>\n')
    size = f'width="{2 * WIDTH}" height="{(len(panels) + 1) // 2 * HEIGHT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">\n'
    return f'{head}<rect {size} fill="white"/>\n{"".join(panels)}</svg>\n'
