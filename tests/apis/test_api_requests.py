"""Where a call's arguments go, and that none of them can change the request's shape."""

import email
import email.policy
import json
from xml.etree import ElementTree

import pytest
from wire import flow, http


def test_arguments_that_nothing_else_reads_go_in_the_query_or_the_body(project, api):
    tool = http(endpoint="${API}/orders/{{ args.id }}", headers={"X-Shop": "{{ args.shop }}"})
    for method in ["DELETE", "POST"]:
        project.run("run", flow(project, tool | {"method": method}, args={"id": "a/b?", "shop": "s", "why": "x&y"}))
    deleted, posted = api.requests
    assert (deleted.target, deleted.headers["x-shop"], deleted.body) == ("/orders/a%2Fb%3F?why=x%26y", "s", b"")
    assert (posted.target, json.loads(posted.body)) == ("/orders/a%2Fb%3F", {"why": "x&y"})


def test_an_argument_that_is_only_sliced_is_sent_too(project, api):
    project.run("run", flow(project, http(method="POST", endpoint="${API}/{{ args.id[:2] }}"), args={"id": "eu-7"}))
    assert [(request.target, json.loads(request.body)) for request in api.requests] == [("/eu", {"id": "eu-7"})]


def test_a_field_that_slices_an_argument_does_not_stand_for_it(project, api):
    body = {"region": "{{ args.id[:2] }}", "note": "{{ (args.note | default('none'))[:9] }}"}
    project.run("run", flow(project, http(method="DELETE", body=body), args={"id": "eu-7"}))
    [request] = api.requests
    assert (request.target, json.loads(request.body)) == ("/call?id=eu-7", {"region": "eu", "note": "none"})


@pytest.mark.parametrize(
    ("args", "cause"), [({"id": ".."}, "`..`"), ({"id": ""}, "empty"), ({"id": 1, "owner": "you"}, "fixed")]
)
def test_no_argument_changes_the_path_or_a_fixed_parameter(project, api, args, cause):
    run = project.run("run", flow(project, http(endpoint="${API}/a/{{ args.id }}/b?owner=me"), args=args), status=1)
    assert cause in run["error"]["message"]
    assert api.requests == []


def test_a_written_body_keeps_types_and_leaves_out_a_missing_argument(project, api):
    body = {"order": {"count": "{{ args.count }}", "note": "{{ args.note }}"}, "text": "Hi {{ args.name }}"}
    project.run("run", flow(project, http(method="POST", body=body), args={"count": 2, "name": '", "admin": "1'}))
    assert json.loads(api.requests[0].body) == {"order": {"count": 2}, "text": 'Hi ", "admin": "1'}


@pytest.mark.parametrize("header", [{"Idempotency-Key": "{{ args.id }}"}, {"X-Trace": "order-{{ args.id }}"}])
def test_a_header_that_is_only_made_from_an_argument_leaves_it_in_the_body(project, api, header):
    project.run("run", flow(project, http(method="POST", headers=header), args={"id": 7}))
    assert json.loads(api.requests[0].body) == {"id": 7}


def test_a_body_does_not_follow_a_redirect_to_another_origin(project, api, stranger):
    api.answer = lambda request: (307, "", {"location": f"{stranger.url}/call"})
    project.run("run", flow(project, http(body={"query": "private"})))
    assert b"private" in api.requests[0].body and [request.body for request in stranger.requests] == [b""]


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-ndjson"}])
def test_json_written_as_text_is_refused(project, api, headers):
    tool = http(method="POST", headers=headers, body='{"name": "{{ args.name }}"}')
    assert "cannot be written as text" in project.run("run", flow(project, tool, args={"name": "a"}), status=2)


def test_a_form_repeats_lists_brackets_maps_and_leaves_out_null(project, api):
    args = {"to": "+1 &=é", "tag": ["a", "b"], "card": {"year": 2030}, "note": None}
    project.run("run", flow(project, http(method="POST", body_format="form"), args=args))
    assert api.requests[0].headers["content-type"] == "application/x-www-form-urlencoded"
    assert api.requests[0].form == [("to", "+1 &=é"), ("tag", "a"), ("tag", "b"), ("card[year]", "2030")]


def test_multipart_sends_a_file_as_a_file_and_another_map_as_json(project, api):
    args = {"count": 2, "meta": {"a": 1}, "scan": {"filename": "s.png", "base64": "AP+A", "media_type": "image/png"}}
    project.run("run", flow(project, http(method="POST", body_format="multipart"), args=args))
    [request] = api.requests
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body, policy=email.policy.HTTP).iter_parts()
    assert [(part.get_filename(), part.get_content_type(), part.get_payload(decode=True)) for part in parts] == [
        (None, "text/plain", b"2"),
        (None, "application/json", b'{"a":1}'),
        ("s.png", "image/png", b"\x00\xff\x80"),
    ]


def test_a_value_is_escaped_in_xml_and_not_in_other_text(project, api):
    name = """</name><admin a='1'>"Ås" &amp; ]]>"""
    body = """<user a="{{ args.name }}" b='{{ args.name }}'><name>{{ args.name }}</name></user>"""
    for media_type in ["application/soap+xml; charset=utf-8", "text/plain"]:
        tool = http(method="POST", headers={"Content-Type": media_type}, body=body)
        project.run("run", flow(project, tool, args={"name": name}))
        assert api.requests[-1].headers.get_all("content-type") == [media_type]
    user = ElementTree.fromstring(api.requests[0].body)
    assert (user.attrib, [child.text for child in user]) == ({"a": name, "b": name}, [name])
    assert api.requests[1].body.decode() == body.replace("{{ args.name }}", name)
