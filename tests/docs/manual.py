"""The manual's blocks of code, and a shell to type them into."""

import os
import re
import subprocess
from pathlib import Path

from harness import BINARY, ROOT


def pages(*patterns):
    return [str(path.relative_to(ROOT)) for pattern in patterns for path in sorted(ROOT.glob(pattern))]


# A reader follows these from top to bottom, in tests/guides.
GUIDES = pages("docs/tutorials/*.md", "docs/how-to/*.md", "docs/explanation/how-it-works.md")
GENERATED = [f"docs/reference/{name}.md" for name in ("commands", "fields", "http-api", "python-api")]
PAGES = [page for page in pages("docs/*/*.md") if page not in GUIDES + GENERATED]


def blocks(page, language):
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", (ROOT / page).read_text())


def commands(page):
    """Each line that is typed, without its prompt or its comment."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    lines += [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]
    return [line.split("  #")[0].strip() for line in lines]


def typed(project, line, status=0, keys=""):
    env = project.env | {"PATH": f"{Path(BINARY).parent}{os.pathsep}{project.env['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", line], cwd=project.folder, env=env, input=keys, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def shown(project, page, name="shown.yaml"):
    """Writes the page's one whole file."""
    [text] = [block for block in blocks(page, "yaml") if block.startswith("apiVersion")]
    (project.folder / name).write_text(text)
    return name
