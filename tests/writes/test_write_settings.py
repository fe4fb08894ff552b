"""What `check` says of settings that cannot work."""

import pytest
from writes import flow, post

OTHERS = [post("write"), post("undone", "undo: {tool: write}"), '{type: http, name: read, endpoint: "${API}/read"}']


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        (post("t", "verify: {tool: write, if: output}"), "must be a read"),
        (post("t", "verify: {tool: read}"), "`if` is missing"),
        (post("t", "verify: {tool: read, if: output, else: retry}"), "one of ask, resend"),
        (post("t", "undo: {tool: wirte}"), "there is no tool `wirte`"),
        (post("t", "undo: {tool: undone}"), "has an `undo` itself"),
        (post("t", "undo: {tool: t}"), "has an `undo` itself"),
        (post("t", "undo: write"), "expected a map"),
        (post("t", "undo: {tool: write, args: '{{ state.x }}'}"), "no name `state`"),
        (post("t", "once: invoice"), "needs a template"),
        (post("t", "effect: read, once: '{{ args.n }}'"), "no effect"),
        (post("t", "rate_limit: fast"), "a rate such as 5/s"),
        (post("t", "rate_limit: 0/s"), "a rate such as 5/s"),
        (post("t", "max_concurrency: 0"), "1 or more"),
        (post("t", "remind: [{tool: write}]"), "`after` is missing"),
        ("{type: chain, name: t, calls: [{id: a, tool: write}], once: '{{ args.n }}'}", "tools inside"),
    ],
)
def test_check_refuses(project, tool, said):
    [checked] = project.run("check", flow(project, [*OTHERS, tool], ["a: {start: true}"]), status=2)
    assert [fault["line"] for fault in checked["diagnostics"] if said in fault["message"]] == [4], checked


def test_an_agent_file_with_another_runtimes_fields_still_loads(project):
    tool = post("t", "rate_limit: {requests_per_minute: 60}, verify: false, once: true")
    [checked] = project.run("check", project.write("agent", "Agent", f"role: a\ntools: [{tool}]"))
    assert [fault["level"] for fault in checked["diagnostics"]] == ["warning"] * 3
