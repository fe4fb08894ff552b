"""What a docstring says of a function, and of each parameter. It may be in the style of Google, NumPy or Sphinx."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection

HEADING = re.compile(r"(Args|Arguments|Parameters|Params):?")


def read_docstring(docstring: str | None, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """Returns the text without its parameters, and the description of each of those."""
    text: list[str] = []
    described: dict[str, list[str]] = {}
    # The description that deeper lines continue, and the indent of its first line.
    current: list[str] | None = None
    indent, is_in_section = 0, False
    for line in inspect.cleandoc(docstring or "").splitlines():
        stripped, depth = line.strip(), len(line) - len(line.lstrip())
        sphinx = re.fullmatch(r":param (?:.+ )?(\w+):(.*)", stripped)
        google = re.fullmatch(r"(\w+)(?: ?\(.*?\))?:(.*)", stripped) if is_in_section else None
        numpy = re.fullmatch(r"(\w+)(?: : .*)?()", stripped) if is_in_section else None
        found = sphinx or google or numpy
        if current is not None and stripped and depth > indent:
            current.append(stripped)
        elif found and found[1] in parameters:
            current, indent = described.setdefault(found[1], [found[2].strip()]), depth
        elif HEADING.fullmatch(stripped):
            is_in_section = True
        elif not (is_in_section and set(stripped) <= {"-"}):
            current, is_in_section = None, False
            text.append(line)
    return "\n".join(text).strip(), {name: " ".join(lines).strip() for name, lines in described.items()}
