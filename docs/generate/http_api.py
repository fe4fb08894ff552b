"""Every route's request and answer, from a server's OpenAPI document."""

import http.client
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markup import link, table

Json = dict[str, Any]

FLOW = "apiVersion: stepkeep/v1\nkind: Flow\nspec: {steps: {only: {start: true}}}"


def document(binary: str) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "flow.yaml").write_text(FLOW)
        command = [binary, "serve", ".", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=folder, env={}, stderr=subprocess.PIPE) as server:
            try:
                url = next(
                    line["url"] for line in map(json.loads, server.stderr or []) if line["message"] == "listening"
                )
                connection = http.client.HTTPConnection(url.removeprefix("http://"))
                connection.request("GET", "/openapi.json")
                return dict(json.load(connection.getresponse()))
            finally:
                server.kill()


def kind(schema: Json | bool) -> str:
    if isinstance(schema, bool):
        return "any"
    if "$ref" in schema:
        return link(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(kind, choices))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    types = schema.get("type", "any")
    names = {"array": f"list of {kind(schema.get('items', True))}"}
    return " or ".join(names.get(name, name) for name in ([types] if isinstance(types, str) else types))


def meaning(schema: Json | bool) -> str:
    return "" if isinstance(schema, bool) else str(schema.get("description", ""))


def body(message: Json) -> str:
    forms = message.get("content", {}).items()
    return " or ".join(kind(form["schema"]) if "schema" in form else f"`{media}`" for media, form in forms) or "no body"


def route(method: str, path: str, operation: Json) -> Iterator[str]:
    yield f"### {method.upper()} {path}"
    facts = [f"{operation['summary']}."]
    if roles := operation.get("x-roles"):
        facts.append(f"Roles: {', '.join(roles)}.")
    if "requestBody" in operation:
        facts.append(f"Request: {body(operation['requestBody'])}.")
    answers = [f"{status} with {body(answer)}" for status, answer in operation["responses"].items() if status.isdigit()]
    yield " ".join([*facts, f"Answer: {'; '.join(answers)}."])
    options = [parameter for parameter in operation.get("parameters", []) if parameter["in"] != "path"]
    rows = ([f"`{it['name']}`", it["in"], kind(it["schema"]), meaning(it["schema"]) or meaning(it)] for it in options)
    yield table(["Parameter", "In", "Type", "Meaning"], rows)


def shape(name: str, schema: Json) -> Iterator[str]:
    yield f"### {name}"
    yield meaning(schema)
    if "properties" not in schema:
        yield f"It is {kind(schema)}."
        return
    marks = dict.fromkeys(schema.get("required", []), " *")
    rows = (
        [f"`{key}`{marks.get(key, '')}", kind(field), meaning(field)] for key, field in schema["properties"].items()
    )
    yield table(["Field", "Type", "Meaning"], rows)


def page(binary: str) -> Iterator[str]:
    api = document(binary)
    yield "# HTTP requests and answers"
    yield (
        "This is the server's `/openapi.json`, as a page. [HTTP API](http.md) has the rules, and "
        "[Put an agent behind a web app](../how-to/web-app.md) has an example. "
        f"Any route can also answer with a {link('Problem')}."
    )
    yield "## Routes"
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            yield from route(method, path, operation)
    yield "## Objects"
    yield "A field with a star is always there, or must be given."
    for name, schema in sorted(api["components"]["schemas"].items()):
        yield from shape(name, schema)
