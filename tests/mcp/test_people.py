"""A server whose settings read a run's context and secrets."""

from hosted import text
from people import KEY, customer, stored
from served import serve, start
from test_mcp import PYTHONS, SERVER


def test_each_user_reaches_the_server_with_their_own_key(project, outside, bank):
    project.env["STEPKEEP_SECRET_KEY"] = KEY
    bank.answers["tools/call"] = lambda _: text(f"paid with {outside.requests[-1].headers['x-key']}")
    tool = "{type: mcp, name: bank, endpoint: '${API}/mcp/{{ context.id }}', headers: {x-key: '{{ secrets.key }}'}}"
    server = serve(project, pay=f"tools: [{tool}]\nsteps: {{pay: {{start: true, tool: pay}}}}")
    for name in "cy", "dee", "cy":
        caller = customer(server, name, "pay", context={"id": name}, secrets={"key": f"key-of-{name}"})
        assert caller.reaches(start(caller, "pay"), "completed")["output"].startswith("paid with")
    assert {(request.path, request.headers["x-key"]) for request in outside.requests} == {
        ("/mcp/cy", "key-of-cy"),
        ("/mcp/dee", "key-of-dee"),
    }
    assert b"key-of" not in stored(project)


def test_each_environment_has_its_own_process(project):
    command = f"[{PYTHONS['2026-07-28']}, {SERVER}]"
    tool = f"{{type: mcp, name: own, command: {command}, env: {{WHO: '{{{{ run.user }}}}'}}}}"
    server = serve(project, pid=f"tools: [{tool}]\nsteps: {{pid: {{start: true, tool: pid}}}}")
    first, other, again = (server.reaches(start(server, "pid", user=user), "completed")["output"] for user in "aba")
    assert first == again != other
    with open(f"/proc/{other}/environ") as environment:
        assert "WHO=b" in environment.read().split("\0")
