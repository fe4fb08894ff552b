"""`search` finds passages, follows its folder, and is recorded like any read."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from media import pdf
from served import serve, start
from work import agent, call, put, replays, script

HELP = {
    "help/login.md": "# Accounts\n## Resetting your Password\nChoose the link under the form.",
    "help/parcels.txt": "We never ask for your password when a parcel comes.",
    "help/deep/returns.html": "<style>p {color: teal}</style><h1>Returns</h1><p>Send it &amp; get a re<b>fund</b>.</p>",
    "help/terms.pdf": pdf("Who we are", "The warranty lasts two years"),
}
FLOW = """
tools: [{type: search, name: find, root: help}]
steps: {find: {start: true, tool: find, args: {query: '{{ input.query }}'}}}
"""
FUSED = ", embedding_model: 'openai:e'"


@pytest.fixture(autouse=True)
def documents(project):
    put(project, HELP)


def search(project, query, more="", status=0):
    return call(project, f"{{type: search, name: find, root: help{more}}}", "find", {"query": query}, status=status)


def files(run):
    return [passage["file"] for passage in run["output"]]


def served(server, query):
    return server.reaches(start(server, "find", input={"query": query}), "completed")


def embeddings(request):
    """Two meanings: money coming back, and all else."""
    about_money = [any(word in text for word in ("refund", "money")) for text in request.json["input"]]
    return {"data": [{"index": at, "embedding": [float(it), 0.1]} for at, it in reversed(list(enumerate(about_money)))]}


def embedded(outside):
    return [text for request in outside.hits("/v1/embeddings") for text in request.json["input"]]


def test_each_kind_of_document_gives_passages_that_say_where_they_are(project):
    first, second = search(project, "reset password")["output"]
    heading, text = "Accounts > Resetting your Password", "Choose the link under the form."
    assert (first, second["file"]) == ({"file": "login.md", "heading": heading, "text": text}, "parcels.txt")
    html = {"file": "deep/returns.html", "heading": "Returns", "text": "Send it & get a refund."}
    assert search(project, "REFUNDS teal")["output"] == [html]
    assert search(project, "warranty")["output"] == [
        {"file": "terms.pdf", "page": 2, "text": "The warranty lasts two years"}
    ]
    assert files(search(project, "password", ", passages: 1")) == ["login.md"]


def test_a_long_document_gives_the_passage_and_not_the_whole(project):
    put(project, {"help/long.md": "Nothing here.\n\n" * 5000 + "The zebra is striped.\n\n" + "Nor here.\n\n" * 5000})
    [passage] = search(project, "zebras")["output"]
    assert "The zebra is striped." in passage["text"] and len(passage["text"]) <= 1600


def test_words_are_stemmed_in_the_documents_language(project):
    put(project, {"help/de.md": "Die Rechnungen kommen monatlich."})
    assert files(search(project, "Rechnung")) == []
    assert files(search(project, "Rechnung", ", language: German")) == ["de.md"]


def test_any_text_is_a_query(project):
    server = serve(project, find=FLOW)
    for query in "", " ", "the", '"', "a:b AND (", "*", "-", "\0", "😀", "語", "x" * 500_000, "{{ 1 }}":
        assert served(server, query)["output"] == []
    assert files(served(server, 'NOT -warranty" OR [')) == ["terms.pdf"]


def test_a_server_finds_each_change_at_once(project):
    server, root = serve(project, find=FLOW), project.folder / "help"
    assert files(served(server, "zebra")) == []
    put(project, {"help/new/deeper/a.md": "A zebra."})
    assert files(served(server, "zebra")) == ["new/deeper/a.md"]
    put(project, {"help/new/deeper/a.md": "A tapir."})
    assert (files(served(server, "zebra")), files(served(server, "tapir"))) == ([], ["new/deeper/a.md"])
    (root / "new").rename(root / "moved")
    assert files(served(server, "tapir")) == ["moved/deeper/a.md"]
    shutil.rmtree(root / "moved")
    assert files(served(server, "tapir")) == []
    root.rename(project.folder / "old")
    put(project, {"help/b.md": "Another tapir."})
    assert files(served(server, "tapir password")) == ["b.md"]


def test_hidden_files_and_links_are_not_read_and_bad_files_are_named(project):
    put(
        project, {"help/.env.txt": "zebra", "private.txt": "zebra", "help/cut.pdf": b"%PDF-1", "help/scan.pdf": pdf("")}
    )
    (project.folder / "help/link.txt").symlink_to("../private.txt")
    (project.folder / "help/loop").symlink_to("..")
    run = search(project, "zebra warranty")
    assert files(run) == ["terms.pdf"]
    damaged, scan = sorted(run["warnings"])
    assert "`cut.pdf` is damaged" in damaged and "`scan.pdf` has no text" in scan


def test_a_damaged_index_is_made_anew(project):
    search(project, "warranty")
    for damage in (lambda data: data[: len(data) // 2]), (lambda data: bytes(len(data))):
        for file in project.folder.glob(".stepkeep/*/search/*/*"):
            file.write_bytes(damage(file.read_bytes()))
        assert files(search(project, "warranty")) == ["terms.pdf"]


def test_processes_share_one_index(project):
    put(project, {f"help/many/{n}.md": f"Item number{n}." for n in range(300)})
    flow = project.write("find", "Flow", FLOW)
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda n: project.run("run", flow, "--input", json.dumps({"query": f"number{n}"})), range(4))
        assert list(map(files, found)) == [[f"many/{n}.md"] for n in range(4)]


def test_meaning_is_fused_with_words_and_only_what_changes_is_embedded_again(project, outside):
    outside.api = embeddings
    assert files(search(project, "money")) == []
    assert files(search(project, "money", FUSED))[0] == "deep/returns.html"
    assert set(files(search(project, "money warranty", FUSED))[:2]) == {"deep/returns.html", "terms.pdf"}
    outside.requests.clear()
    put(project, {"help/parcels.txt": "Parcels come on Mondays."})
    search(project, "when", FUSED)
    assert embedded(outside) == ["when", "Parcels come on Mondays."]


def test_a_key_from_a_command_serves_all_embeddings_until_it_is_refused(project, outside):
    def takes_only_the_second_key(request):
        is_second = request.headers["authorization"] == "Bearer key-0123456789-2"
        return embeddings(request) if is_second else (401, {"error": {"message": "expired"}})

    outside.api = takes_only_the_second_key
    command = '["sh", "-c", "echo >> fetches; echo key-0123456789-$(($(wc -l < fetches)))"]'
    (project.folder / "stepkeep.toml").write_text(f"[providers.openai]\napi_key_command = {command}")
    assert files(search(project, "money", FUSED))[0] == "deep/returns.html"
    assert len(outside.hits("/v1/embeddings")) > 2


@pytest.mark.parametrize("answer", [(401, {"error": {"message": "no key"}}), {"data": []}, "nonsense"])
def test_a_failed_embedding_is_an_error_of_the_tool_and_spoils_no_index(project, outside, answer):
    outside.api = lambda request: answer if len(request.json["input"]) > 1 else embeddings(request)
    error = search(project, "money", FUSED, status=1)["error"]
    assert error["kind"] == "tool" and "the embedding model `openai:e` failed" in error["message"]
    outside.api = embeddings
    assert files(search(project, "money", FUSED))[0] == "deep/returns.html"


def test_a_replay_reads_what_the_run_read(project, outside):
    script(outside, ("find", {"query": "warranty"}))
    run = project.run("run", agent(project, "tools: [{type: search, name: find, root: help}]"), "How long?")
    assert "two years" in run["output"]
    shutil.rmtree(project.folder / "help")
    assert replays(project, outside, run["id"])
    assert "help" in project.run("run", "agent.yaml", "How long?", status=2)
