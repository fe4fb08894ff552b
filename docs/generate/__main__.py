"""Writes the reference pages that follow from the code: `python docs/generate STEPKEEP_BINARY [FOLDER]`."""

import sys
from pathlib import Path

import commands
import fields
import http_api
import python_api

ROOT = Path(__file__).resolve().parents[2]
NOTE = "<!-- Written by docs/generate. Change the code, and run that again. -->"


def main(binary: str, folder: Path) -> None:
    pages = {
        "commands.md": commands.page(binary),
        "fields.md": fields.page(binary),
        "http-api.md": http_api.page(binary),
        "python-api.md": python_api.page(ROOT / "python"),
    }
    for name, blocks in pages.items():
        (folder / name).write_text("\n\n".join([NOTE, *filter(None, blocks)]) + "\n")


main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]) if sys.argv[2:] else ROOT / "docs/reference")
