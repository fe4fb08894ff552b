"""Images and PDFs reach a model from every source, and a bad one costs nothing."""

import io
import json
import os
import random
import resource
import subprocess
import sys
import zlib

import pytest
from harness import calls, says
from media import encoded, form, pdf, png, png_of, stream
from people import customer, named, stored
from PIL import Image
from served import AUTH, SECRET, hooked, problem, runs, serve, start
from work import agent, chats, mcp_server, put, replays, results, script

SCAN, INVOICE = png(), pdf("Invoice 17: 90 euros")
READER = "role: You read."


def has(outside, file, at=-1):
    return encoded(file) in outside.hits("/v1/chat")[at].text


def picture(format):
    file = io.BytesIO()
    Image.open(io.BytesIO(png(64))).save(file, format)
    return file.getvalue()


def step(project, attachments):
    spec = f"""
    agents: {{reader: {{role: You read.}}}}
    steps: {{read: {{start: true, agent: reader, prompt: Read it., attachments: {attachments}}}}}
    """
    return project.write("flow", "Flow", spec)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP", "PDF"])
def test_a_file_is_known_by_its_bytes_and_comes_back_whole(project, outside, format):
    file = picture(format)
    put(project, {"scan.txt": file})
    run = project.run("run", agent(project), "Read it.", "--attach", "scan.txt")["id"]
    media_type = "application/pdf" if format == "PDF" else f"image/{format.lower()}"
    assert f"data:{media_type};base64,{encoded(file)}" in outside.requests[0].text
    assert "[Attached: scan.txt]" in outside.requests[0].text
    command = [project.binary, "attachment", run, "scan.txt"]
    assert subprocess.run(command, cwd=project.folder, capture_output=True, check=True).stdout == file
    assert "did you mean `scan.txt`" in project.run("attachment", run, "scan.text", status=2)


def test_a_file_is_stored_once_and_goes_with_the_last_that_has_it(project, outside):
    large, outside.model = png(400), lambda messages: says("read")
    put(project, {"a.png": large, "b.png": large})
    first, second = (project.run("run", agent(project), "Read.", "--attach", it)["id"] for it in ("a.png", "b.png"))
    piece = encoded(large)[9000:9060].encode()
    assert piece.decode() not in json.dumps(project.events(first))
    project.run("rm", first)
    assert stored(project).count(piece) == 1
    project.run("rm", second)
    assert stored(project).count(piece) == 0


def test_a_conversation_keeps_its_files_when_its_runs_are_gone(project, outside, any_store):
    put(project, {"scan.png": SCAN})
    project.run("rm", project.run("run", agent(project), "Read.", "--attach", "scan.png", "--topic", "t")["id"])
    project.run("run", "agent.yaml", "Once more.", "--topic", "t")
    assert has(outside, SCAN)
    [conversation] = project.run("conversations", "show", "--topic", "t")
    assert [file["name"] for file in conversation["messages"][0]["attachments"]] == ["scan.png"]


def test_a_resume_and_a_replay_need_no_file(project, outside, any_store):
    put(project, {"in/scan.png": SCAN})
    outside.model = lambda messages: (401, {"error": {"message": "no key"}})
    run = project.run("run", step(project, "[in/scan.png]"), status=1)["id"]
    (project.folder / "in/scan.png").unlink()
    outside.model = lambda messages: says("read")
    assert project.run("resume", run)["output"] == "read" and has(outside, SCAN)
    assert replays(project, outside, run)


def test_a_budget_counts_pixels_and_pages_and_not_bytes(project, outside):
    put(project, {"scan.png": png(500), "long.pdf": pdf(*["a page"] * 5)})
    limited = agent(project, "limits: {tokens: 5000, on_exceed: fail}")
    project.run("run", limited, "Read.", "--attach", "scan.png")
    assert project.run("run", limited, "Read.", "--attach", "long.pdf", status=1)["error"]["kind"] == "limit"
    assert len(outside.requests) == 1


def packed_objects(count):
    """A small file whose structure would fill the memory."""
    content = b"900 0 [" + b"0 " * count + b"]"
    return stream(zlib.compress(content), b"/Type/ObjStm/N 1/First 6/Filter/FlateDecode")


BAD = {
    "empty": (lambda: b"", "is not a PNG, JPEG, GIF, WebP or PDF"),
    "text": (lambda: b"<svg onload='alert(1)'/>", "is not a PNG"),
    "tiff": (lambda: picture("TIFF"), "is not a PNG"),
    "cut png": (lambda: png(64)[:-2000], "is damaged"),
    "cut jpeg": (lambda: picture("JPEG")[:-500], "is damaged"),
    "cut gif": (lambda: picture("GIF")[:-1000], "is damaged"),
    "cut webp": (lambda: picture("WEBP")[:-500], "is damaged"),
    "cut pdf": (lambda: INVOICE[:100], "is damaged"),
    "cut update": (lambda: INVOICE + b"6 0 obj\n<<", "is damaged"),
    "large": (lambda: SCAN + bytes(20 << 20), "20 MiB"),
    "wide": (lambda: png_of(60_000, 60_000, 8, 2, b"\0"), "8000 pixels a side"),
    "long": (lambda: pdf(*["x"] * 1001), "1000 pages"),
    "packed": (lambda: pdf("x", extra=[packed_objects(4_000_000)] * 50), "too much memory"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_refused_by_name_in_little_memory_before_a_run_begins(project, outside, case):
    make, words = BAD[case]
    put(project, {"good.png": SCAN, "bad.png": make()})
    command = "run", agent(project), "Read.", "--attach", "good.png", "--attach", "bad.png"
    process = project.spawn(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (512 << 20,) * 2))
    assert process.wait(60) == 2
    assert "`bad.png`" in process.said() and words in process.said()
    assert (outside.requests, project.run("runs")) == ([], [])


def test_a_pdf_may_have_other_data_after_its_end(project):
    put(project, {"a.pdf": INVOICE + b"<html>" * 1000 + bytes(5000)})
    project.run("run", agent(project), "Read.", "--attach", "a.pdf")


def test_a_file_that_is_missing_or_endless_is_refused(project):
    assert "`none.png` cannot be read" in project.run("run", agent(project), "Hi", "--attach", "none.png", status=2)
    assert "20 MiB" in project.run("run", "agent.yaml", "Hi", "--attach", "/dev/zero", status=2)


def test_no_damage_to_a_file_harms_the_server(project, outside):
    server, noise = serve(project, reader=READER), random.Random(1)
    files, statuses = [INVOICE, *map(picture, ["PNG", "JPEG", "GIF", "WEBP", "PDF"])], set()
    for file in files * 15:
        file = bytearray(file)
        for _ in range(noise.choice([1, 5, 50])):
            file[noise.randrange(len(file))] = noise.randrange(256)
        files = [{"name": "f", "base64": encoded(file)}]
        statuses.add(
            server.send("/v1/runs", {"flow": "reader", "input": {"message": "Hi"}, "attachments": files}).status
        )
    assert statuses == {201, 422} and "panicked" not in server.process.said()


def test_a_step_takes_paths_values_and_what_a_tool_gave(project, outside):
    files = [png(seed=seed) for seed in range(4)]
    put(project, {"logo.png": files[0], "in/7.png": files[1], "given.png": files[2]})
    outside.api = lambda request: (200, files[3], {"content-type": "application/octet-stream"})
    spec = """
    tools: [{type: http, name: fetch, endpoint: '${API}/scan'}]
    agents: {reader: {role: You read.}}
    steps:
      fetch: {start: true, tool: fetch}
      read:
        listen: fetch
        agent: reader
        prompt: Read them.
        attachments: [logo.png, {file: 'in/{{ input.n }}.png'}, '{{ input.attachments }}', '{{ steps.fetch }}']
    """
    project.run("run", project.write("flow", "Flow", spec), "--input", '{"n": 7}', "--attach", "given.png")
    assert [has(outside, file) for file in files] == [True] * 4


def test_check_finds_a_missing_file_and_a_wrong_form(project):
    for attachments, status, words in ("[none.pdf]", 0, "no such file"), ("[{path: a.pdf}]", 2, "{file: TEMPLATE}"):
        assert words in project.run("check", step(project, attachments), status=status)[0]["diagnostics"][0]["message"]


def test_a_file_that_has_no_room_in_the_window_is_warned_of(project, outside):
    put(project, {"in/long.pdf": pdf(*["a page"] * 9)})
    script(outside, ("read_file", {"path": "long.pdf"}))
    run = project.run(
        "run", agent(project, "tools: [{type: files, root: in}]\nstate: {context_window: {max_tokens: 9000}}"), "Go."
    )
    assert "too large for your context" in run["output"] and "`long.pdf` has no room" in run["warnings"][0]


def test_no_input_names_a_file_outside_the_flows_folder(project, outside, tmp_path_factory):
    private = tmp_path_factory.mktemp("other") / "private.png"
    private.write_bytes(SCAN)
    (project.folder / "link.png").symlink_to(private)
    for path in str(private), os.path.relpath(private, project.folder), "link.png":
        for attachments in "[{file: '{{ input.path }}'}]", "['{{ input.path }}']":
            project.run("run", step(project, attachments), "--input", json.dumps({"path": path}), status=1)
    assert outside.requests == []


BLOCKS = [{"type": "text", "text": "The page:"}, {"type": "image", "mimeType": "image/png", "data": encoded(SCAN)}]
MCP_SERVER = f"answer = {{'content': {BLOCKS}}}" + mcp_server("look")

SOURCES = {
    "http": ("{type: http, name: look, endpoint: '${API}/scan.png'}", ("look", {})),
    "files": ("{type: files, root: in}", ("read_file", {"path": "scan.png"})),
    "mcp": (f"{{type: mcp, name: s, command: [{sys.executable}, server.py]}}", ("look", {})),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_tools_image_is_shown_to_the_model_and_stays_out_of_the_journal(project, outside, source):
    declaration, made = SOURCES[source]
    put(project, {"in/scan.png": SCAN, "server.py": MCP_SERVER})
    outside.api = lambda request: (200, SCAN, {"content-type": "image/png"})
    script(outside, made)
    run = project.run("run", agent(project, f"tools: [{declaration}]"), "Look.")
    assert "[Attached: " in run["output"] and f"data:image/png;base64,{encoded(SCAN)}" in outside.requests[-1].text
    assert encoded(SCAN) not in json.dumps(project.events(run["id"]))
    assert replays(project, outside, run["id"])


def test_a_tools_bad_image_is_a_note_and_the_run_goes_on(project, outside):
    outside.api = lambda request: (200, png(64)[:-2000], {"content-type": "image/png"})
    script(outside, ("look", {}))
    run = project.run("run", agent(project, f"tools: [{SOURCES['http'][0]}]"), "Look.")
    assert "is damaged" in run["output"] and "is damaged" in run["warnings"][0]


def text_only(messages):
    if any(isinstance(message["content"], list) for message in messages):
        return 400, {"error": {"message": "this model does not support image or file content"}}
    return says("read")


def test_a_model_that_takes_no_files_gets_a_pdfs_text_or_a_clear_error(project, outside):
    put(project, {"invoice.pdf": INVOICE, "scan.pdf": pdf(""), "scan.png": SCAN})
    outside.model = text_only
    run = project.run("run", agent(project), "Read.", "--attach", "invoice.pdf")
    assert "Invoice 17: 90 euros" in outside.requests[-1].text and "text of `invoice.pdf`" in run["warnings"][0]
    for name, words in ("scan.pdf", "it has no text"), ("scan.png", "name a model that does"):
        error = project.run("run", "agent.yaml", "Read.", "--attach", name, "--topic", "t", status=1)["error"]
        assert f"`{name}` cannot be sent" in error["message"] and words in error["message"]
    assert project.run("run", "agent.yaml", "Never mind.", "--topic", "t")["output"] == "read"


def test_uploads_come_as_json_or_as_a_form(project, outside, any_store):
    server, message = serve(project, reader=READER), {"message": "Read."}
    run = start(server, "reader", input=message, attachments=[{"name": "a.png", "base64": encoded(SCAN)}])
    server.reaches(run, "completed")
    assert has(outside, SCAN)

    body, headers = form({"b.pdf": INVOICE, "c.png": SCAN}, flow="reader", input=json.dumps(message))
    server.reaches(server.send("/v1/runs", body, AUTH | headers).json["id"], "completed")
    assert has(outside, INVOICE) and has(outside, SCAN)

    body, headers = form({"b.pdf": INVOICE, "notes.docx": b"PK"}, flow="reader", input=json.dumps(message))
    refused = server.send("/v1/runs", body, AUTH | headers)
    assert problem(refused) == 422 and "`notes.docx`" in refused.json["detail"] and len(runs(server)) == 2


def test_a_webhook_takes_a_file_or_a_form(project, outside):
    flow = """agents: {reader: {role: You read.}}
steps: {read: {start: true, agent: reader, prompt: '{{ input | tojson }}', attachments: '{{ input.attachments }}'}}"""
    server = hooked(project, "webhook: mail", flow=flow)
    secret = {"authorization": f"Bearer {SECRET}"}
    server.reaches(server.send("/hooks/mail", SCAN, secret).json["id"], "completed")
    assert has(outside, SCAN)
    body, headers = form({"invoice.pdf": INVOICE, "terms.docx": b"PK"}, subject="Your invoice")
    run = server.reaches(server.send("/hooks/mail", body, secret | headers).json["id"], "completed")
    assert has(outside, INVOICE) and "terms.docx" in run["output"] and "Your invoice" in run["output"]


def test_the_openai_endpoint_takes_data_uris_and_fetches_nothing(project, outside):
    server = serve(project, reader=READER)

    def ask(*parts):
        return server.send(
            "/v1/chat/completions", {"model": "reader", "messages": [{"role": "user", "content": parts}]}
        )

    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(SCAN)}"}}
    file = {
        "type": "file",
        "file": {"filename": "i.pdf", "file_data": f"data:application/pdf;base64,{encoded(INVOICE)}"},
    }
    assert ask({"type": "text", "text": "Read."}, image, file).status == 200
    assert has(outside, SCAN) and has(outside, INVOICE)
    assert ask({"type": "image_url", "image_url": {"url": f"{outside.url}/scan.png"}}).status == 422
    assert outside.hits("/scan.png") == []


def test_an_approver_sees_a_gates_files_and_no_other_user_does(project, outside, any_store):
    payer = "role: You pay.\ntools: [{type: http, name: pay, method: POST, endpoint: '${API}/pay'}]"
    outside.model = lambda messages: says("paid") if results(messages) else calls(pay={})
    server = serve(project, payer=payer)
    cy, di = customer(server, "cy", "payer"), customer(server, "di", "payer")
    run = start(cy, "payer", input={"message": "Pay."}, attachments=[{"name": "i.pdf", "base64": encoded(INVOICE)}])
    server.reaches(run, "waiting")
    ann = named(project, server, "ann", "approver")
    [file] = ann.send(f"/v1/runs/{run}/gates/g1").json["attachments"]
    assert (file["name"], file["pages"], file["size"]) == ("i.pdf", 1, len(INVOICE))

    path = f"/v1/runs/{run}/attachments/{file['$attachment']}"
    for reader in ann, cy:
        answer = reader.send(path)
        assert (answer.body, answer.headers["content-type"]) == (INVOICE, "application/pdf")
        assert answer.headers["x-content-type-options"] == "nosniff"
    assert problem(di.send(path)) == 404

    # Its hash is no key to it.
    before = len(chats(outside))
    other = start(di, "payer", input={"message": "Pay."}, attachments=[file])
    assert "is not stored for this user" in server.reaches(other, "failed")["error"]["message"]
    assert problem(di.send(path.replace(run, other))) == 404 and len(chats(outside)) == before
