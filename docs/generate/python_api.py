"""Every public name of the Python package, from its source."""

from collections.abc import Iterator
from pathlib import Path

import griffe
from markup import code, table

MODULES = ["stepkeep", "stepkeep.testing", "stepkeep.hooks", "stepkeep.model", "stepkeep.sync"]
STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
WIDTH = 100
# Users get these, and do not make them.
HANDED_OUT = {"FunctionFlow", "Manifest", "Run", "Tool", "Waiting"}


def signature(name: str, function: griffe.Function) -> str:
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        if parameter.kind is griffe.ParameterKind.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        star = STARS.get(parameter.kind, "") if parameter.kind else ""
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default and not star else ""
        parts.append(f"{star}{parameter.name}{annotation}{default}")
    start = f"async {name}" if "async" in function.labels else name
    result = f" -> {function.returns}" if function.returns and function.name != "__init__" else ""
    line = f"{start}({', '.join(parts)}){result}"
    return line if len(line) <= WIDTH else f"{start}(\n" + "".join(f"    {part},\n" for part in parts) + f"){result}"


def described(thing: griffe.Object | griffe.Alias) -> Iterator[str]:
    for section in (
        thing.docstring.parse("google", warnings=False, ignore_init_summary=False) if thing.docstring else []
    ):
        if section.kind is griffe.DocstringSectionKind.parameters:
            yield table(["Parameter", "Meaning"], ([f"`{it.name}`", it.description] for it in section.value))
        elif section.kind is griffe.DocstringSectionKind.raises:
            yield from (f"Raises `{it.annotation}`: {it.description}" for it in section.value)
        elif section.kind is griffe.DocstringSectionKind.text:
            yield section.value
        else:
            raise ValueError(f"{thing.path} has a section of the kind {section.kind}, which no page shows")


def members(name: str, cls: griffe.Class) -> Iterator[str]:
    found = {key: it.final_target if isinstance(it, griffe.Alias) else it for key, it in cls.all_members.items()}
    constructor = found.get("__init__")
    if isinstance(constructor, griffe.Function) and name not in HANDED_OUT and "dataclass" not in cls.labels:
        yield code("text", signature(name, constructor))
        yield from described(constructor)
    public = {key: member for key, member in found.items() if not key.startswith("_")}
    rows = [
        [f"`{key}`", f"`{member.annotation}`" if member.annotation else "", " ".join(described(member))]
        for key, member in public.items()
        if isinstance(member, griffe.Attribute) and (member.docstring or member.annotation)
    ]
    yield table(["Attribute", "Type", "Meaning"], rows)
    for key, member in public.items():
        if isinstance(member, griffe.Function):
            yield f"#### {name}.{key}"
            yield code("text", signature(key, member))
            yield from described(member)


def page(source: Path) -> Iterator[str]:
    package = griffe.load("stepkeep", search_paths=[source], allow_inspection=False)
    yield "# Python API"
    yield "Each public name, with its signature and its docstring. [Python](python.md) shows how they fit together."
    for path in MODULES:
        module = package.modules_collection[path]
        yield f"## {path}"
        yield from described(module)
        if path == "stepkeep.sync":
            yield "It has " + ", ".join(f"`{name}`" for name in module.exports) + "."
            continue
        for name in module.exports:
            thing = module[name]
            if name.startswith("_") or thing.is_module:
                continue
            yield f"### {name}"
            if thing.is_function:
                yield code("text", signature(name, thing))
            yield from described(thing)
            if thing.is_class:
                yield from members(name, thing)
