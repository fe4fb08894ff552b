"""The ways in which people save a file. Each takes a clean file's text and returns the bytes to write."""

import codecs
import json
import re

import yaml


def comments(text):
    return "# Café: {not, a: field}\n" + text.replace("\n", "  # note: 'a'\n\n# more\n")


def quoted_numbers(text):
    """A JSON Schema is passed on as it stands, so its numbers are left alone."""
    return re.sub(r"\b(model_calls|maxTokens|temperature|timeout|retry|max_output): ([\d.]+)", r'\1: "\2"', text)


def letter_case(text):
    return re.sub(r"\b(provider|method): (\w+)", lambda found: f"{found[1]}: {found[2].swapcase()}", text)


def merge_keys(text):
    """Every mapping gets its fields from an anchor."""
    anchors = []

    def refer(value):
        if isinstance(value, list):
            return f"[{', '.join(map(refer, value))}]"
        if not isinstance(value, dict):
            return json.dumps(value)
        fields = ", ".join(f"{json.dumps(key)}: {refer(inner)}" for key, inner in value.items())
        anchors.append(f"  - &a{len(anchors)} {{{fields}}}\n")
        return f"{{<<: *a{len(anchors) - 1}}}"

    fields = [f"{key}: {refer(value)}\n" for key, value in yaml.safe_load(text).items()]
    return "".join(["x-anchors:\n", *anchors, *fields])


def in_utf8(change):
    return lambda text: change(text).encode()


ANY_FILE = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf16le": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf16be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": in_utf8(lambda text: text.replace("\n", "\r\n")),
}
COMMENTED = ANY_FILE | {"comments": in_utf8(comments)}
MARKED = COMMENTED | {"dashes": in_utf8(lambda text: f"---\n{text}")}
YAML = MARKED | {
    "merge_keys": in_utf8(merge_keys),
    "json": in_utf8(lambda text: json.dumps(yaml.safe_load(text), indent="\t")),
    "quoted_numbers": in_utf8(quoted_numbers),
    "letter_case": in_utf8(letter_case),
}


def save(path, text, way):
    assert way(text) != text.encode(), "this way changes nothing"
    path.write_bytes(way(text))
