"""What an OpenAPI document offers, and what a faulty or hostile one cannot do."""

import json

import pytest
from harness import says
from wire import flow, offered

TOOL = {"type": "openapi", "spec": "api/shop.json", "endpoint": "${API}"}
TEXT = {"type": "string"}


def document(project, paths, **rest):
    file = project.folder / TOOL["spec"]
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"openapi": "3.1.0", "paths": {"/ping": {"get": {}}, **paths}, **rest}))
    return file


def taking(schema, media_type="application/json", **rest):
    return {"operationId": "add", "requestBody": {"content": {media_type: {"schema": schema}}}, **rest}


def fields(**properties):
    return {"type": "object", "properties": properties}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def check(project, tool=TOOL, status=0):
    """The operations that are offered, and all that is said about the others."""
    [report] = project.run("check", flow(project, tool, "get_ping"), status=status)
    return report["operations"], "\n".join(one["message"] for one in report["diagnostics"])


def test_check_lists_the_included_operations_with_their_names_and_effects(project):
    repos = {"get": {"operationId": "repos/get"}, "delete": {"operationId": "repos/delete"}, "put": {}}
    document(project, {"/repos/{id}": repos})
    assert check(project, TOOL | {"include": ["get_ping", "repos*"]})[0] == [
        "get_ping: GET /ping, read",
        "repos_get: GET /repos/{id}, read",
        "repos_delete: DELETE /repos/{id}, destructive",
    ]


def test_parameters_and_fields_stand_side_by_side_and_each_goes_to_its_place(project, api):
    places = {"id": "path", "dry": "query", "X-Trace": "header"}
    parameters = [{"name": name, "in": place, "schema": TEXT} for name, place in places.items()]
    paths = {"/a/{id}": {"post": taking(fields(id=TEXT, size={"default": 1}), parameters=parameters)}}
    document(project, paths, servers=[{"url": f"{api.url}/v2"}])
    args = {"id": "a/b", "dry": "yes", "X-Trace": "t", "body_id": "new"}
    project.run("run", flow(project, {"type": "openapi", "spec": TOOL["spec"]}, "add", args=args))
    [request] = api.requests
    assert (request.target, request.headers["x-trace"]) == ("/v2/a/a%2Fb?dry=yes", "t")
    assert json.loads(request.body) == {"id": "new"}


def test_a_field_that_is_a_file_by_ref_takes_a_file(project, api):
    paths = {"/a": {"post": taking(fields(scan=ref("File")), "multipart/form-data")}}
    document(project, paths, components={"schemas": {"File": TEXT | {"format": "binary"}}})
    project.run("run", flow(project, TOOL, "add", args={"scan": {"filename": "a.txt", "text": "a"}}))
    assert b'name="scan"; filename="a.txt"' in api.requests[0].body


def arguments(project, outside, tool=TOOL):
    outside.model = lambda messages: says("done")
    project.run("run", project.write("agent", "Agent", json.dumps({"role": "clerk", "tools": [tool]})), "go")
    return set(offered(outside)["add"]["properties"])


@pytest.mark.parametrize("id", [TEXT | {"readOnly": True}, ref("Id")], ids=["in place", "by $ref"])
def test_a_read_only_field_is_no_argument(project, outside, id):
    order = fields(id=id, name=TEXT) | {"required": ["id", "name"]}
    document(project, {"/a": {"post": taking(order)}}, components={"schemas": {"Id": TEXT | {"readOnly": True}}})
    assert arguments(project, outside) == {"name"}


@pytest.mark.parametrize("is_for_one", [False, True])
def test_what_the_declaration_sets_is_no_argument(project, outside, is_for_one):
    places = {"X-Shop": "header", "version": "query", "dry": "query"}
    parameters = [{"name": name, "in": place, "required": True, "schema": TEXT} for name, place in places.items()]
    document(project, {"/a": {"post": {"operationId": "add", "parameters": parameters}}})
    settings = {"endpoint": "${API}?version=2", "headers": {"x-shop": "s"}}
    tool = TOOL | ({"operations": {"add": settings}} if is_for_one else settings)
    assert arguments(project, outside, tool) == {"dry"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("shop.json", '{"openapi": "3.1.0",\n "paths": {\n  "/a": }}', "line 3"),
        ("shop.yaml", "openapi: 3.1.0\npaths:\n  /a: b: c\n", "line 3"),
        ("shop.json", '{"swagger": "2.0"}', "Swagger 2.0"),
        ("shop.json", "[]", "no OpenAPI document"),
    ],
    ids=["json", "yaml", "swagger", "list"],
)
def test_a_broken_document_is_named_with_its_fault(project, name, text, cause):
    (project.folder / name).write_text(text)
    _, said = check(project, TOOL | {"spec": name}, status=2)
    assert name in said and cause in said


def test_a_bad_operation_is_named_and_spares_the_others(project, api):
    bad = {
        "leads nowhere": taking(ref("Gone")),
        "circle": taking(ref("Self")),
        "image/png": taking(TEXT, "image/png"),
        "no `name`": {"parameters": [{"in": "query"}]},
        "cannot be compiled": taking(fields(a={"type": "float"})),
    }
    paths = {f"/bad{at}": {"post": operation} for at, operation in enumerate(bad.values())}
    document(project, paths, components={"schemas": {"Self": ref("Self")}})
    operations, said = check(project)
    assert operations == ["get_ping: GET /ping, read"]
    for path, cause in zip(paths, bad, strict=True):
        assert any(f"POST {path}" in line and cause in line for line in said.splitlines()), cause
    assert project.run("run", "flow.yaml")["output"] == "ok"


def test_nothing_in_a_document_is_fetched(project, api, stranger):
    url = f"{stranger.url}/order.json"
    paths = {
        "/whole": {"post": taking({"$ref": url})},
        "/field": {"post": taking(fields(a={"$ref": url.removeprefix("http:")}))},
        "/item": {"$ref": url},
        "/dynamic": {"post": taking(fields(a={"$dynamicRef": url}))},
        "/dialect": {"post": taking(fields(a={"$schema": url, "$id": url}))},
    }
    document(project, paths)
    assert check(project)[1].count("is not fetched") == 3
    project.run("run", "flow.yaml")
    assert "is not fetched" in check(project, TOOL | {"spec": url}, status=2)[1]
    assert stranger.requests == []


def test_a_ref_reads_files_in_the_folder_of_its_document_and_no_others(project):
    private = project.folder / "private.json"
    targets = ["own.yaml#/Order", "../private.json", "%2E%2E/private.json", str(private), "link.json"]
    folder = document(project, {f"/{at}": {"post": taking({"$ref": to})} for at, to in enumerate(targets)}).parent
    private.write_text(json.dumps(fields(a=TEXT)))
    (folder / "link.json").symlink_to(private)
    (folder / "own.yaml").write_text("Order: {properties: {name: {type: string}}}")
    operations, said = check(project)
    assert operations == ["get_ping: GET /ping, read", "add: POST /0, destructive"]
    assert said.count("in the document's folder") == 4


def test_a_recursive_schema_is_checked_at_each_depth(project, api):
    node = fields(size={"type": "integer"}, parts={"type": "array", "items": ref("Node")})
    document(project, {"/a": {"post": taking(ref("Node"))}}, components={"schemas": {"Node": node}})
    good, bad = ({"parts": [{"parts": [{"parts": [{"size": size}]}]}]} for size in [1, "large"])
    project.run("run", flow(project, TOOL, "add", args=good))
    assert "large" in project.run("run", flow(project, TOOL, "add", args=bad), status=1)["error"]["message"]
    assert [json.loads(request.body) for request in api.requests] == [good]


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_waiting_run_keeps_the_operations_that_it_was_offered(project, api, is_removed):
    file = document(project, {"/old": {"post": taking(fields(name=TEXT))}})
    tool = TOOL | {"operations": {"add": {"approval": "always"}}}
    run = project.run("run", flow(project, tool, "add", args={"name": "a"}), status=3)["id"]
    document(project, {"/new": {"put": taking(fields(title=TEXT))}})
    if is_removed:
        file.unlink()
    assert project.run("approve", run)["output"] == "ok"
    assert [(request.method, request.target) for request in api.requests] == [("POST", "/old")]


def test_settings_for_several_operations_give_way_to_narrower_ones(project):
    repos = {"get": {"operationId": "repos/get"}, "post": {"operationId": "repos/find"}, "put": {"operationId": "set"}}
    document(project, {"/repos": repos})
    operations = {"repos*": {"effect": "read"}, "repos_get": {"enabled": False}}
    assert check(project, TOOL | {"operations": operations})[0] == [
        "get_ping: GET /ping, read",
        "repos_find: POST /repos, read",
        "set: PUT /repos, destructive",
    ]


def test_the_header_of_an_api_key_is_no_argument(project, outside):
    project.env["SHOP_KEY"] = "key-of-the-shop"
    parameters = [{"name": name, "in": "header", "schema": TEXT} for name in ("X-API-Key", "X-Trace")]
    document(project, {"/a": {"post": {"operationId": "add", "parameters": parameters}}})
    assert arguments(project, outside, TOOL | {"auth": {"type": "apikey", "credentials": "SHOP_KEY"}}) == {"X-Trace"}
