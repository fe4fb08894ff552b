"""Every field of every file, from the schema for editors."""

import json
import re
import subprocess
from collections.abc import Iterator
from typing import Any

from markup import link, table

Schema = dict[str, Any]

INTRODUCTION = """\
Every field of an [agent](agents.md), a [flow](flows.md), a [team](teams.md#teams) and a [test file](testing.md).
`stepkeep schema` gives the same to an editor.

A *template* is text in which `{{ }}` is [filled in](flows.md#expressions) as the run goes; in a list or a map,
each text is one. A *condition* is such an expression without the braces. Both can read only the names that are
listed, and `check` reports any other. A field with neither is the same for every run. `${VARIABLE}` works in any
field, except in a test file. A duration is written as `500ms`, `30s`, `5m`, `2h` or `3d`."""

VARIABLE = {"type": "string", "pattern": r"\$\{"}

NAMES = {
    "input": "The run's input. In a webhook, the request's body",
    "state": "The run's state",
    "steps, visits": "By step: its latest output, and how many of its visits have finished",
    "last": "The output of the visit that led here",
    "output": "The result of this step's action, or of the call that an `undo` or a `verify` is about",
    "run": "The run's `id`, `user` and `topic`",
    "context, secrets": "What the run was [given at its start](people.md#context-and-secrets)",
    "now": "When the visit began",
    "item, index": "The item and its position, in a step with `for_each`",
    "decisions": "Who has decided the step's gate",
    "args, idempotency_key": "The call's arguments, and its key",
    "gate": "The [gate](cli.md#json-output) that someone is told of",
    "link, approver": "Beside `link_for`: a [link to that gate](people.md#a-link-for-one-gate), and whom it is for",
    "body, headers": "Those of the page that has been read",
    "calls": "The results of a chain's earlier links, by their ids",
    "event": "The name of a webhook's event",
    "sender": "Who has sent a team the message",
}

# A map in one of these fields has a section of its own.
SECTIONS = {
    "agents": "Agent",
    "roles": "Agent",
    "steps": "Step",
    "tools": "Tool",
    "functions": "Tool",
    "triggers": "Trigger",
    "limits": "Limits",
    "on_gate": "Notice",
}
TEST_SECTIONS = {"cases": "Case", "turns": "Case", "tools": "Stand-in", "expect": "Expectations"}
TEST_SECTIONS |= dict.fromkeys(["output", "state", "error"], "Matcher")


def maps_in(schema: Schema) -> Iterator[Schema]:
    """The maps with named fields that a value can be, or can hold as its items."""
    if "properties" in schema:
        yield schema
    else:
        for inner in [*schema.get("anyOf", []), schema.get("items"), schema.get("additionalProperties")]:
            if isinstance(inner, dict):
                yield from maps_in(inner)


def kind(schema: Schema) -> str:
    types = schema.get("type")
    if "anyOf" in schema:
        return " or ".join(kind(choice) for choice in schema["anyOf"] if choice != VARIABLE)
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if "properties" in schema or types == "object":
        return "map"
    if "examples" in schema:
        return "duration"
    if not isinstance(types, list):
        return {"array": "list", "boolean": "flag", None: "any"}[types]
    unions = {
        "string,number,boolean": "text",
        "number,string": "number",
        "string,array": "text or list",
        "object,boolean": "JSON Schema",
    }
    return unions[",".join(types)]


class Sections:
    def __init__(self) -> None:
        self.rows: dict[str, dict[str, list[str]]] = {}

    def add(self, section: str, schema: Schema, own_sections: dict[str, str], prefix: str = "") -> None:
        rows = self.rows.setdefault(section, {})
        for name, field in schema["properties"].items():
            if "description" not in field or prefix + name in rows:
                continue
            meaning, _, expression = field["description"].partition("\n")
            sees = re.sub(r"A (\w+), which sees (.*)\.", lambda found: f"*{found[1]}*: {found[2]}", expression)
            inner = list(maps_in(field))
            other = own_sections.get(name) if inner else None
            rows[prefix + name] = [
                f"`{prefix}{name}`",
                kind(field),
                meaning + (f" See {link(other)}." if other else ""),
                sees,
            ]
            for held in inner:
                self.add(other or section, held, own_sections, "" if other else f"{prefix}{name}.")


def page(binary: str) -> Iterator[str]:
    files = json.loads(subprocess.check_output([binary, "schema"]))["allOf"]
    specs = {file["if"]["properties"]["kind"]["const"]: file["then"]["properties"]["spec"] for file in files[:4]}
    sections = Sections()
    for name in "Flow", "Agent", "Team":
        sections.add(name, specs[name], SECTIONS)
    sections.add("Test", specs["Test"], TEST_SECTIONS)

    yield "# Fields"
    yield INTRODUCTION
    yield table(["Name", "Is"], ([re.sub(r"\w+", r"`\g<0>`", names), meaning] for names, meaning in NAMES.items()))
    yield (
        "A file has `apiVersion`, `kind`, `metadata` with its `name`, and `spec`. The fields of "
        f"{link('Flow')}, {link('Agent')}, {link('Team')} and {link('Test')} stand under `spec`. "
        "`a.b` is the field `b` of `a`, or of each of its items."
    )
    for section, rows in sections.rows.items():
        has_expressions = any(sees for *_, sees in rows.values())
        head = ["Field", "Type", "Meaning", "Sees"][: 4 if has_expressions else 3]
        yield f"## {section}"
        yield table(head, (row[: len(head)] for row in rows.values()))
