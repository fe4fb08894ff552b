"""Lays the manual out for the site's builder, with its settings: `python docs/site.py FOLDER`."""

import json
import posixpath
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONTENTS = "docs/README.md"
SOURCES = ["README.md", "CONTRIBUTING.md", "LICENSE-*", "deploy", "docs", "examples"]


def menu() -> list[object]:
    """The manual's own list of pages."""
    entries: list[object] = [{"Stepkeep": "README.md"}, {"Contents": CONTENTS}]
    for section in (ROOT / CONTENTS).read_text().split("\n## ")[1:]:
        links = re.findall(r"(?m)^\| \[(.*?)]\((.*?)\)", section)
        entries.append(
            {section.splitlines()[0]: [{title: posixpath.normpath(f"docs/{path}")} for title, path in links]}
        )
    return entries


def as_rustdoc_shows(example: re.Match[str]) -> str:
    return "```rust\n" + re.sub(r"(?m)^# .*\n", "", example[1])


def lay_out(folder: Path) -> None:
    """The files keep their places, so that each link works both in the repository and on the site."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *SOURCES]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        copy = folder / "pages" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
        if copy.suffix == ".md":
            copy.write_text(re.sub(r"(?ms)^```rust,no_run\n(.*?^```)", as_rustdoc_shows, copy.read_text()))
    settings = {
        "site_name": "Stepkeep",
        "docs_dir": "pages",
        "site_dir": "html",
        "nav": menu(),
        "theme": {"font": False, "features": ["content.code.copy", "navigation.footer", "search.highlight"]},
        "markdown_extensions": ["pymdownx.highlight", "pymdownx.superfences", "tables", {"toc": {"permalink": True}}],
    }
    (folder / "mkdocs.yml").write_text(json.dumps(settings))


if __name__ == "__main__":
    lay_out(Path(sys.argv[1]))
