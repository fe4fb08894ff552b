"""A call that its server turns into a task is a durable wait."""

import pytest
from harness import until
from hosted import text

FORGOTTEN = {"error": {"code": -32602, "message": "no such task"}}


def task(status, **fields):
    times = {"createdAt": "2026-08-01T00:00:00Z", "lastUpdatedAt": "2026-08-01T00:00:00Z"}
    return {"taskId": "t1", "status": status, "ttlMs": None, "pollIntervalMs": 1, **times, **fields}


@pytest.fixture(autouse=True)
def slow(bank):
    bank.answers["tools/call"] = lambda _: task("working", resultType="task")
    bank.answers["tasks/get"] = lambda _: task("working")


def test_a_wait_survives_a_kill_and_the_tool_is_called_once(project, bank):
    process = project.spawn("run", "pay.yaml", "--id", "r")
    until(lambda: bank.got("tasks/get"))
    process.kill()
    process.wait()
    bank.answers["tasks/get"] = lambda _: task("completed", result=text("paid"))
    assert (project.run("resume", "r")["output"], len(bank.got("tools/call"))) == ("paid", 1)
    assert project.run("replay", "r")["same"]


def test_a_write_whose_task_is_forgotten_is_in_doubt(project, bank):
    bank.answers["tasks/get"] = lambda _: FORGOTTEN
    [gate] = project.run("run", "pay.yaml", "--id", "r", status=3)["gates"]
    assert (gate["kind"], len(bank.got("tools/call"))) == ("in_doubt", 1)
    bank.answers["tasks/get"] = lambda _: task("completed", result=text("paid"))
    assert (project.run("approve", "r")["output"], len(bank.got("tools/call"))) == ("paid", 2)


def test_a_read_whose_task_is_forgotten_is_sent_again(project, bank):
    bank.tool["annotations"] = {"readOnlyHint": True}
    bank.answers["tasks/get"] = lambda _: (
        FORGOTTEN if len(bank.got("tools/call")) == 1 else task("completed", result=text("paid"))
    )
    assert (project.run("run", "pay.yaml")["output"], len(bank.got("tools/call"))) == ("paid", 2)


def test_a_write_whose_task_has_failed_is_not_made_again_by_a_retry(project, bank):
    bank.answers["tasks/get"] = lambda _: task("failed", error={"code": -32603, "message": "no funds"})
    flow = """
    tools: [{type: mcp, name: bank, endpoint: "${API}/mcp", retry: 2}]
    steps: {pay: {start: true, tool: pay, retry: 2}}
    """
    error = project.run("run", project.write("pay", "Flow", flow), status=1)["error"]
    assert "no funds" in error["message"] and len(bank.got("tools/call")) == 1


def test_a_question_from_a_task_is_one_gate(project, bank):
    schema = {"type": "object", "properties": {"account": {"type": "string"}}}
    asked = {"q": {"method": "elicitation/create", "params": {"message": "From where?", "requestedSchema": schema}}}
    bank.answers["tasks/update"] = lambda _: {}
    # It goes on asking for a while after the answer has been sent.
    bank.answers["tasks/get"] = lambda _: (
        task("input_required", inputRequests=asked)
        if len(bank.got("tasks/get")) < 3
        else task("completed", result=text("paid"))
    )
    [gate] = project.run("run", "pay.yaml", "--id", "r", status=3)["gates"]
    assert (gate["kind"], gate["prompt"]) == ("question", "`pay` asks: From where?")
    assert project.run("answer", "r", "--value", '{"account": "savings"}')["output"] == "paid"
    assert bank.got("tasks/update")[0]["inputResponses"] == {
        "q": {"action": "accept", "content": {"account": "savings"}}
    }
    assert len(bank.got("tools/call")) == 1


def test_the_result_of_a_task_is_what_its_key_and_its_undo_get(project, outside, bank):
    bank.answers["tasks/get"] = lambda _: task("completed", result=text("paid"))
    flow = """
    tools:
      - {type: mcp, name: bank, endpoint: "${API}/mcp", once: "{{ run.user }}",
         undo: {tool: note, args: {was: "{{ output }}"}}}
      - {type: command, name: note, command: [tee, undone.json]}
    steps: {pay: {start: true, tool: pay}, again: {listen: pay, tool: pay}, ok: {listen: again, approve: "{{ last }}"}}
    """
    assert project.run("run", project.write("pay", "Flow", flow), "--id", "r", status=3)["gates"][0]["prompt"] == "paid"
    assert len(project.run("cancel", "r")["undone"]) == len(bank.got("tools/call")) == 1
    assert "paid" in (project.folder / "undone.json").read_text()
