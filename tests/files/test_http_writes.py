"""What an HTTP write's answer says about whether it happened."""

import socket

import pytest
from harness import calls, says


def paying(project, method="POST"):
    spec = f"""
    tools: [{{type: http, name: pay, method: {method}, effect: write, endpoint: '${{API}}/pay', retry: 2}}]
    steps: {{pay: {{start: true, tool: pay, retry: {{attempts: 2, backoff: 1ms}}}}}}
    """
    return project.write("flow", "Flow", spec)


@pytest.mark.parametrize("status", [301, 302, 502, 504, 520, 524])
def test_a_write_with_no_definite_answer_is_in_doubt_and_not_sent_again(project, outside, status):
    outside.api = lambda request: (status, "", {"location": "/done"})
    assert [gate["kind"] for gate in project.run("run", paying(project), status=3)["gates"]] == ["in_doubt"]
    assert len(outside.requests) == 1


@pytest.mark.parametrize("status", [307, 401, 403, 429, 503])
def test_a_write_that_is_refused_has_failed(project, outside, status):
    outside.api = lambda request: (status, "")
    run = project.run("run", paying(project), status=1)
    assert (run["error"]["status"], run["in_doubt"]) == (status, [])


@pytest.mark.parametrize("is_reachable", [True, False])
def test_a_write_by_get_is_in_doubt_if_it_fails_after_a_redirect(project, outside, is_reachable):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        target = "/done" if is_reachable else f"http://127.0.0.1:{unheard.getsockname()[1]}/done"
        outside.api = lambda request: (302, "", {"location": target}) if request.path == "/pay" else (503, "")
        assert project.run("run", paying(project, "GET"), status=3)["gates"][0]["kind"] == "in_doubt"
    assert len(outside.hits("/pay")) == 1


@pytest.mark.parametrize(("method", "status", "warnings"), [("POST", 500, 1), ("POST", 400, 0), ("GET", 500, 0)])
def test_a_run_warns_if_its_model_could_repeat_a_failed_write(project, outside, method, status, warnings):
    outside.api = lambda request: (status, "")
    outside.model = lambda messages: calls(pay={}) if messages[-1]["role"] == "user" else says("sorry")
    tools = f"tools: [{{type: http, name: pay, method: {method}, endpoint: '${{API}}/pay', retry: 1}}]"
    run = project.run("run", project.write("agent", "Agent", f"role: clerk\n{tools}"), "go", "--mode", "auto")
    assert sum("may still have taken effect" in warning for warning in run["warnings"]) == warnings
