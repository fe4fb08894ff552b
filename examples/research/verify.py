"""Keeps the findings whose quote is really in the file that they name."""

import json
import sys
from pathlib import Path


def plain(text: str) -> str:
    """Models do not keep a file's line breaks."""
    return " ".join(text.split())


def is_quoted(folder: Path, file: str, quote: str) -> bool:
    path = (folder / file).resolve()
    if not (plain(quote) and path.is_relative_to(folder) and path.is_file()):
        return False
    return plain(quote) in plain(path.read_text(errors="replace"))


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    result: dict[str, list[dict[str, str]]] = {"findings": [], "dropped": []}
    for finding in json.load(sys.stdin)["findings"]:
        result["findings" if is_quoted(folder, finding["file"], finding["quote"]) else "dropped"].append(finding)
    print(json.dumps(result))
