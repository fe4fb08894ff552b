"""A real service is driven from its own /openapi.json, with no code between."""

import socket
import threading

import depot
import httpx
import pytest
import uvicorn
from harness import calls, says, until
from wire import offered

TOOLS = """
tools:
  - type: openapi
    spec: openapi.json
    endpoint: "${DEPOT}"
    auth: {type: oauth2, token_url: "${DEPOT}/token", client_id: desk, client_secret: "${DEPOT_SECRET}"}
    operations: {list_parcels: {paging: link}}
"""


@pytest.fixture
def service(project):
    app = depot.create()
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        until(lambda: server.started)
        (project.folder / "openapi.json").write_bytes(httpx.get(f"{url}/openapi.json", trust_env=False).content)
        project.env |= {"DEPOT": url, "DEPOT_SECRET": depot.SECRET}
        yield app.state
        server.should_exit = True
        thread.join()


def test_a_flow_signs_in_sends_each_kind_of_body_and_reads_all_pages(project, service):
    steps = """
steps:
  add: {start: true, tool: add_parcel, args: {to: {city: Tromsø}, grams: 250, speed: fast}}
  change: {listen: add, tool: change_parcel, args: {id: "{{ steps.add.id }}", grams: 300}}
  list: {listen: change, tool: list_parcels, args: {city: [Oslo, Tromsø]}}
  note: {listen: list, tool: add_note, args: {id: 5, text: "a&b=c ø", tags: [glass, up]}}
  papers:
    listen: note
    tool: add_papers
    args:
      id: 5
      title: customs
      label: {filename: label.png, base64: AP+A, media_type: image/png}
      others: [{filename: a.txt, text: én}, {filename: b.txt, text: to}]
output: "{{ steps.list | map(attribute='id') | list }}"
"""
    assert project.run("run", project.write("flow", "Flow", TOOLS + steps))["output"] == [0, 1, 2, 3, 4, 5]
    assert service.parcels[5] == {
        "id": 5,
        "to": {"city": "Tromsø"},
        "grams": 300,
        "speed": "fast",  # The PATCH did not send its default.
        "note": ["a&b=c ø", ["glass", "up"]],
        "customs": [
            ("label.png", "image/png", b"\x00\xff\x80"),
            ("a.txt", "text/plain", "én".encode()),
            ("b.txt", "text/plain", b"to"),
        ],
    }
    assert len(service.tokens) == 1


def test_an_agent_reads_freely_is_corrected_by_the_schema_and_writes_once_approved(project, outside, service):
    turns = [
        calls(list_parcels={"city": ["Oslo"]}),
        calls(add_parcel={"to": {"city": "Bodø"}, "grams": 0}),
        calls(add_papers={"id": 4, "title": "customs", "label": {"filename": "a.txt", "text": "books"}}),
        says("filed"),
    ]
    outside.model = lambda messages: turns[sum(message["role"] == "assistant" for message in messages)]
    run = project.run("run", project.write("agent", "Agent", f"role: clerk{TOOLS}"), "go", status=3)
    assert set(offered(outside)) == {"list_parcels", "add_parcel", "change_parcel", "add_note", "add_papers"}
    listed, refused = [one["content"] for one in outside.requests[-1].json["messages"] if one["role"] == "tool"]
    assert listed.count("Oslo") == 5
    assert "grams" in refused
    assert [gate["tool"] for gate in run["gates"]] == ["add_papers"]
    assert "customs" not in service.parcels[4]

    assert project.run("approve", run["id"])["output"] == "filed"
    assert service.parcels[4]["customs"] == [("a.txt", "text/plain", b"books")]
    assert len(service.parcels) == 5
