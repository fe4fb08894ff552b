"""One call reads a whole list, and each page is a recorded call."""

import json
import threading

import pytest
from harness import until
from wire import flow, http, told

ITEMS = ["1a", "1b", "2a", "2b", "3a", "3b"]
PAGES = ["/call", "/call?page=2", "/call?page=3"]


def linked(request):
    page = int(request.query.get("page", 1))
    links = '</call?page=1>; rel="first"' + (f', </call?page={page + 1}>; rel="next"' if page < 3 else "")
    return 200, [f"{page}a", f"{page}b"], {"link": links}


def test_links_are_followed_with_the_credential_and_a_failed_page_alone_is_retried(project, api):
    project.env["SHOP_TOKEN"] = "token-of-the-shop"
    api.answer = lambda request: (503, "") if len(api.requests) in (2, 4) else linked(request)
    tool = http(paging="link", auth={"credentials": "SHOP_TOKEN"}, retry={"attempts": 2, "backoff": "1ms"})
    assert project.run("run", flow(project, tool))["output"] == ITEMS
    assert api.targets() == [PAGES[0], PAGES[1], PAGES[1], PAGES[2], PAGES[2]]
    assert {request.headers["authorization"] for request in api.requests} == {"Bearer token-of-the-shop"}


def test_a_pages_items_may_be_a_slice_of_it(project, api):
    api.answer = lambda request: (200, linked(request)[1][::-1], linked(request)[2])
    assert project.run("run", flow(project, http(paging={"items": "{{ body[1:] }}"})))["output"] == ITEMS[::2]


def test_a_cursor_joins_the_arguments_while_its_condition_holds(project, api):
    pages = {None: {"data": [{"id": 1}, {"id": 2}], "more": True}, "2": {"data": [{"id": 3}], "more": False}}
    api.answer = lambda request: pages[request.query.get("after")]
    paging = {"items": "{{ body.data }}", "next": {"after": "{{ body.data[-1].id }}"}, "if": "body.more"}
    run = project.run("run", flow(project, http(paging=paging), args={"state": "open"}))
    assert run["output"] == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert api.targets() == ["/call?state=open", "/call?state=open&after=2"]


@pytest.mark.parametrize("end", [{}, {"cursor": None}, {"cursor": ""}], ids=["missing", "null", "empty"])
def test_a_list_ends_with_its_cursor(project, api, end):
    api.answer = lambda request: {"data": [2], **end} if request.query else {"data": [1], "cursor": "c"}
    paging = {"items": "{{ body.data }}", "next": {"cursor": "{{ body.cursor }}"}}
    run = project.run("run", flow(project, http(paging=paging)))
    assert (run["output"], run["warnings"]) == ([1, 2], [])


def test_a_list_ends_where_its_last_item_has_no_cursor(project, api):
    api.answer = lambda request: [{"id": 2}] if request.query else [{"id": 1, "cursor": "c"}]
    run = project.run("run", flow(project, http(paging={"next": {"after": "{{ body[-1].cursor | default(none) }}"}})))
    assert [item["id"] for item in run["output"]] == [1, 2]


def test_a_counter_ends_at_an_empty_page_and_stays_in_the_body_of_a_post(project, api):
    api.answer = lambda request: {1: ["a"], 2: ["b"]}.get(json.loads(request.body)["page"], [])
    tool = http(method="POST", effect="read", paging={"next": {"page": "{{ args.page + 1 }}"}})
    assert project.run("run", flow(project, tool, args={"page": 1}))["output"] == ["a", "b"]
    assert api.targets() == ["/call"] * 3


def test_a_link_is_not_given_the_endpoints_own_query(project, api):
    link = {"link": '</call?cursor=c>; rel="next"'}
    api.answer = lambda request: [2] if "cursor" in request.query else (200, [1], link)
    assert project.run("run", flow(project, http(endpoint="${API}/call?state=open", paging="link")))["output"] == [1, 2]
    assert api.targets() == ["/call?state=open", "/call?cursor=c"]


def test_a_link_may_repeat_the_key_in_the_endpoint(project, api):
    project.env["SHOP_KEY"] = "key-of-the-shop"
    link = {"link": '</call?key=key-of-the-shop&page=2>; rel="next"'}
    api.answer = lambda request: [2] if "page" in request.query else (200, [1], link)
    run = project.run("run", flow(project, http(endpoint="${API}/call?key=${SHOP_KEY}", paging="link")))
    assert api.requests[1].query == {"key": "key-of-the-shop", "page": "2"}
    assert (run["output"], run["warnings"]) == ([1, 2], [])


@pytest.mark.parametrize(
    ("limit", "settings"),
    [("max_pages", {"paging": {"max_pages": 2}}), ("max_output", {"paging": "link", "max_output": 15})],
)
def test_a_limit_ends_the_list_with_a_warning(project, api, limit, settings):
    api.answer = linked
    run = project.run("run", flow(project, http(**settings)))
    assert (run["output"], api.targets()) == (ITEMS[:4], PAGES[:2])
    assert limit in run["warnings"][0]


def test_a_model_learns_that_a_list_is_not_whole(project, api, outside):
    api.answer = linked
    said = told(project, outside, http(paging={"max_pages": 2}))
    assert "2b" in said and "more items" in said


def test_a_page_at_another_origin_is_refused(project, api, stranger):
    api.answer = lambda request: (200, [1], {"link": f'<{stranger.url}/call>; rel="next"'})
    assert "origin" in project.run("run", flow(project, http(paging="link")), status=1)["error"]["message"]
    assert stranger.requests == []


def test_an_answer_that_is_no_list_is_passed_on(project, api):
    api.answer = lambda request: {"id": 1}
    assert project.run("run", flow(project, http(paging="link")))["output"] == {"id": 1}


def test_a_write_is_not_paged(project, api):
    api.answer = linked
    assert "`paging` has no effect" in project.run("run", flow(project, http(method="POST", paging="link")), status=2)
    assert api.requests == []


def test_a_killed_run_goes_on_from_the_page_that_it_had_reached(project, api):
    killed = threading.Event()
    api.answer = lambda request: (request.target != PAGES[2] or killed.wait(60)) and linked(request)
    process = project.spawn("run", flow(project, http(paging="link")), "--id", "r1")
    until(lambda: PAGES[2] in api.targets())
    process.kill()
    process.wait()
    killed.set()
    assert project.run("resume", "r1")["output"] == ITEMS
    assert api.targets() == [*PAGES, PAGES[2]]


def test_a_paged_run_replays_with_no_request(project, api):
    api.answer = linked
    run = project.run("run", flow(project, http(paging="link")))["id"]
    assert project.run("replay", run)["same"]
    fewer = flow(project, http(paging={"max_pages": 2}))
    assert not project.run("replay", run, "--file", fewer, status=1)["same"]
    assert api.targets() == PAGES
