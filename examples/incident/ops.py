"""A service's monitoring and deploys, over the files in data/. What it reports depends on the live version."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

LIVE = Path("work/live-version")


def table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path("data", name).read_text().splitlines()))


def live() -> str:
    return LIVE.read_text() if LIVE.exists() else table("deploys.csv")[-1]["version"]


def metrics() -> dict[str, Any]:
    minutes = [row for row in table("metrics.csv") if row["version"] == live()]
    errors, requests = (sum(int(row[column]) for row in minutes) for column in ("errors", "requests"))
    return {
        "version": live(),
        "error_percent": round(100 * errors / requests, 1),
        "p95_ms": max(int(row["p95_ms"]) for row in minutes),
    }


def logs() -> dict[str, Any]:
    lines = Path("data/checkout.log").read_text().splitlines()
    return {"logs": [line for line in lines if " INFO " not in line][-20:]}


def deploys() -> dict[str, Any]:
    return {"deploys": table("deploys.csv")}


def traces() -> dict[str, Any]:
    try:
        return {"traces": [json.loads(line) for line in Path("data/traces.jsonl").read_text().splitlines()]}
    except json.JSONDecodeError:
        sys.exit("the export of traces is cut short")


def deploy(version: str) -> dict[str, Any]:
    if version not in (row["version"] for row in table("deploys.csv")):
        sys.exit(f"{version} was never deployed")
    LIVE.parent.mkdir(exist_ok=True)
    LIVE.write_text(version)
    return {"live": version}


if __name__ == "__main__":
    sources = {"metrics": metrics, "logs": logs, "deploys": deploys, "traces": traces}
    print(json.dumps(deploy(sys.argv[2]) if sys.argv[1] == "deploy" else sources[sys.argv[1]]()))
