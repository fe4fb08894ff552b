"""`stepkeep test`, with scripted models."""

import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml
from cases import CLERK, PAY, PAYS, flow, play, problems, write
from harness import ROOT
from manual import typed

PAID = {"input": "Pay.", "model": PAYS, "tools": {"pay": {"result": "ok"}}, "gates": ["approve"]}


@pytest.fixture
def clerk(project):
    return project.write("clerk", "Agent", CLERK)


def test_each_expectation_can_pass_and_can_fail(project, outside):
    steps = "a: {start: true, tool: look, args: {id: 1, full: true}, set: {n: 2}}, "
    steps += "b: {listen: a, tool: pay, args: {sum: 5}, on_error: c}, c: {value: 0}"
    file = flow(project, steps, more="state: {n: 0}")
    pairs = [
        ({"status": "completed"}, {"status": "failed"}),
        ({"output": {"equals": {"id": "p1", "sum": 5}}}, {"output": {"equals": {"id": "p1"}}}),
        ({"output": {"contains": ["p1", {"sum": 5}]}}, {"output": {"contains": ["p1", "p2"]}}),
        ({"output": {"excludes": "p2"}}, {"output": {"excludes": ["p2", "p1"]}}),
        ({"output": {"schema": {"required": ["id"]}}}, {"output": {"schema": {"required": ["name"]}}}),
        ({"state": {"equals": {"n": 2}}}, {"state": {"contains": {"n": 0}}}),
        ({"calls": [{"tool": "look", "args": {"id": 1}}, {"tool": "pay"}]}, {"calls": [{"tool": "look"}]}),
        (
            {"calls": [{"tool": "pay"}, {"tool": "look"}], "any_order": True},
            {"calls": [{"tool": "pay"}, {"tool": "look"}]},
        ),
        ({"called": ["pay"]}, {"called": [{"tool": "pay", "args": {"sum": 6}}]}),
        ({"not_called": [{"tool": "pay", "args": {"sum": 6}}]}, {"not_called": ["pay"]}),
        ({}, {"error": {"excludes": "anything"}}),
        ({"visited": ["a", "b"]}, {"visited": "c"}),
        ({"not_visited": "c"}, {"not_visited": "b"}),
    ]
    tools = {"look": {"result": 1}, "pay": {"result": {"id": "p1", "sum": 5}}}
    reports = play(project, file, *({"expect": each} for pair in pairs for each in pair), tools=tools, status=1)
    assert [report["status"] for report in reports] == ["passed", "failed"] * len(pairs)
    assert not outside.requests and not (project.folder / ".stepkeep").exists()


def test_a_call_is_expected_as_its_approver_has_edited_it(project, clerk):
    edited = PAID | {"gates": [{"approve": True, "args": {"sum": 2}}]}
    cases = [edited | {"expect": {"called": [{"tool": "pay", "args": {"sum": sum}}]}} for sum in (2, 5)]
    assert [report["status"] for report in play(project, clerk, *cases, status=1)] == ["passed", "failed"]


def test_each_expected_call_needs_a_call_of_its_own(project):
    steps = "a: {start: true, tool: look, args: {id: 1, n: 2}}, b: {listen: a, tool: look, args: {id: 1, n: 3}}, "
    file = flow(project, steps + "c: {listen: b, tool: pay}")
    either, first = {"tool": "look", "args": {"id": 1}}, {"tool": "look", "args": {"n": 2}}
    # `either` fits both calls of `look`, and must leave the first one to `first`.
    passing = [{"called": ["look", "look"]}, {"called": [either, first]}]
    passing.append({"calls": [either, first, "pay"], "any_order": True})
    failing = [{"called": ["pay", "pay"]}, {"called": [first, first]}, {"called": ["look", either, first]}]
    tools = {"look": {"result": 1}, "pay": {"result": 1}}
    play(project, file, *({"expect": each} for each in passing), tools=tools)
    found = problems(play(project, file, *({"expect": each} for each in failing), tools=tools, status=1))
    assert all(problem and "not made often enough" in problem for problem in found), found


def test_a_model_can_fail_for_one_try_or_for_good(project, clerk):
    once = {"input": "Hi", "model": [{"error": "busy"}, {"say": "Hello."}]}
    failed = {"status": "failed", "error": {"contains": "bad key"}}
    play(project, clerk, once, {"input": "Hi", "model": [{"error": "bad key", "transient": False}], "expect": failed})


def test_cost_and_calls_of_models_are_counted(project, clerk):
    limits = [{"max_model_calls": 2}, {"max_model_calls": 1}, {"max_cost_usd": 1}, {"max_cost_usd": 0.000001}]
    (project.folder / "stepkeep.toml").write_text('[prices."openai:m"]\ninput = 1\noutput = 1')
    reports = play(project, clerk, *(PAID | {"expect": limit} for limit in limits), status=1)
    assert [report["status"] for report in reports] == ["passed", "failed"] * 2
    (project.folder / "stepkeep.toml").unlink()
    assert "no price" in problems(play(project, clerk, PAID | {"expect": limits[2]}, status=1))[0]


def test_a_script_that_does_not_fit_its_run_fails(project, outside, clerk):
    changes = {
        "has no stand-in": {"tools": {}},
        "none of its stand-ins fits": {"tools": {"pay": {"args": {"sum": 6}, "result": 1}}},
        "no reply left": {"model": PAYS[:1]},
        "never asked for reply 3": {"model": [*PAYS, {"say": "More."}]},
        "say under `gates`": {"gates": []},
        "ended without waiting": {"gates": ["approve", "approve"]},
        "fits no open gate": {"gates": [{"approve": True, "tool": "look"}]},
        "is refused": {"gates": [{"answer": 1}]},
    }
    found = problems(play(project, clerk, *(PAID | change for change in changes.values()), status=1))
    assert all(words in problem for words, problem in zip(changes, found, strict=True)), found
    assert not outside.requests


def test_only_a_live_tool_is_really_called(project, outside):
    file = flow(project, "a: {start: true, tool: look}, b: {listen: a, command: [touch, made]}")
    play(project, file, {"live": ["look"], "tools": {"b": {"result": ""}}})
    assert "no stand-in" in problems(play(project, file, {"live": ["look"]}, status=1))[0]
    assert len(outside.hits("/look")) == 2 and not (project.folder / "made").exists()


def test_stand_ins_fail_are_lost_and_choose_by_arguments(project):
    looks = "a: {start: true, for_each: [1, 2], tool: look, args: {id: '{{ item }}'}, on_error: continue}"
    file = flow(
        project,
        looks + ", b: {listen: a, tool: pay}",
        more="output: '{{ [steps.a[0], steps.a[1].error.status, steps.b] }}'",
    )
    look = [
        {"error": "busy", "status": 503, "times": 1},
        {"args": {"id": 1}, "result": "one"},
        {"error": "none", "status": 404},
    ]
    case = {"tools": {"look": look, "pay": {"no_answer": True}}}
    settled = {"gates": [{"answer": "paid"}], "expect": {"output": {"equals": ["one", 404, "paid"]}}}
    play(project, file, case | settled, case | {"expect": {"status": "waiting"}}, options=["--crashes"])


def test_a_notice_can_leave_gates_out(project):
    steps = "ok: {start: true, approve: Pay?}, hear: {listen: ok, wait: {event: paid}}"
    notice = "on_gate: {tool: look, if: gate.kind != 'event', args: {kind: '{{ gate.kind }}'}}"
    case = {
        "gates": ["approve", {"signal": "paid"}],
        "expect": {"calls": [{"tool": "look", "args": {"kind": "approval"}}]},
    }
    play(project, flow(project, steps, more=notice), case, tools={"look": {"result": 1}})


def test_the_clock_skips_to_timers_reminders_and_deadlines(project):
    steps = """nap: {start: true, wait: {for: 30d}},
      ok: {listen: nap, approve: Pay?, timeout: 3d, remind: [{after: 1d, tool: look}]},
      hear: {listen: ok, wait: {event: paid}}"""
    file, signal = flow(project, steps), {"signal": "paid", "value": 7}
    play(
        project,
        file,
        {"gates": ["approve", signal], "expect": {"calls": [], "output": {"equals": 7}}},
        {"gates": [signal, "approve"], "expect": {"output": {"equals": 7}}},
        {"gates": [{"wait": "32d"}, "approve", signal], "expect": {"calls": [{"tool": "look"}]}},
        {"expect": {"status": "failed", "error": {"contains": {"step": "ok", "kind": "timeout"}}}},
        {"gates": ["approve", "cancel"], "expect": {"status": "cancelled"}},
        tools={"look": {"result": 1}},
        options=["--crashes"],
    )


def test_approvers_undos_and_business_keys_are_the_real_ones(project):
    pay = PAY.replace("name: pay", "name: pay, once: '{{ args.id }}', undo: {tool: back}")
    steps = """a: {start: true, tool: pay, args: {id: 1}, approvers: {count: 2}},
      b: {listen: a, approve: Keep?}"""
    file = flow(project, steps, [pay, PAY.replace("name: pay", "name: back")])
    votes = [{"approve": True, "by": name} for name in ("ann", "bob")]
    first = {"gates": [*votes, "approve"], "expect": {"calls": [{"tool": "pay"}]}}
    play(
        project,
        file,
        {"gates": [*votes, "reject"], "expect": {"status": "failed", "calls": [{"tool": "pay"}, {"tool": "back"}]}},
        {"gates": votes[:1], "expect": {"status": "waiting", "calls": []}},
        {"turns": [first, {"gates": ["approve"], "expect": {"calls": []}}]},
        tools={"pay": {"result": 1}, "back": {"result": 1}},
        options=["--crashes"],
    )


def test_turns_are_one_conversation(project, outside, clerk):
    play(project, clerk, {"turns": [{"input": "I am Cy.", "model": [{"say": "Hello."}]}, {"input": "Who am I?"}]})
    [asked] = outside.requests
    assert [message["content"] for message in asked.json["messages"][1:]] == ["I am Cy.", "Hello.", "Who am I?"]


def test_replies_find_their_agents_among_parallel_steps(project):
    steps = """a: {start: true, for_each: [x, y], agent: w, prompt: 'About {{ item }}'},
      b: {start: true, agent: w, prompt: Hi}"""
    file = flow(project, steps, more="agents: {w: {role: w}}\noutput: '{{ steps.a + [steps.b] }}'")
    model = [{"say": "B", "step": "b"}, {"say": "Y", "when": "About y"}, {"say": "X", "task": 1}]
    play(project, file, {"model": model, "expect": {"output": {"equals": ["X", "Y", "B"]}}}, options=["--crashes"])


def test_a_failure_shows_its_line_a_diff_and_the_timeline(project, clerk):
    wrong = PAID | {"expect": {"calls": [{"tool": "pay", "args": {"sum": 50}}]}}
    file = write(project, clerk, PAID, wrong)
    said = typed(project, f"stepkeep test {file} --junit results.xml", status=1)
    for part in f"--> {file}:", '-      "sum": 50', '+      "sum": 5\n', "gate g1 (approval)", "1 passed, 1 failed":
        assert part in said
    suite = ElementTree.parse(project.folder / "results.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1") and "sum" in suite.findtext(".//failure")
    assert project.run("test", file, "--only", "case 0")["passed"] == 1


def test_every_fault_of_a_file_is_reported_at_its_line(project, clerk):
    lines = {
        "- name: a": None,
        "  input: Hi": None,
        "  expct: {}": "did you mean `expect`",
        "  tools: {pya: {result: 1}}": "no tool `pya`",
        "  gates: [aprove]": "approve",
        "  expect:": None,
        "    visited: nowhere": "no step `nowhere`",
        "    output: {}": "checks nothing",
        "    state: {contains: ''}": "checks nothing",
        "    called: []": "checks nothing",
        "    calls: [payy]": "no tool `payy`",
        "    not_called: [{tool: pay, args: {sun: 5}}]": "did you mean `sum`",
        "  pass_rate: 0": "above 0",
    }
    file = project.write("bad.test", "Test", "\n".join(["file: clerk.yaml", "cases:", *lines]))
    [checked] = project.run("check", file, status=2)
    found = {fault["line"]: f"{fault['message']} {fault['help']}" for fault in checked["diagnostics"]}
    wanted = {number: words for number, words in enumerate(lines.values(), 6) if words}
    assert found.keys() == wanted.keys() and all(wanted[number] in found[number] for number in found), found
    assert project.attempt("test", file).returncode == 2


def test_nothing_to_test_is_no_pass(project, clerk):
    assert "no test file" in typed(project, "stepkeep test .", status=2)
    assert "no `cases`" in typed(project, f"stepkeep test {write(project, clerk)}", status=2)
    assert "no case has" in typed(project, f"stepkeep test {write(project, clerk, PAID)} --only other", status=2)
    assert "kind: Test" in typed(project, f"stepkeep test {clerk}", status=2)


def test_a_server_passes_over_test_files(project, clerk):
    write(project, clerk, PAID)
    served = project.serve().send("/v1/flows").text
    assert "clerk" in served and "cases.test" not in served


def test_the_schema_for_editors_takes_the_examples_and_refuses_a_typo(project):
    schema = project.run("schema")
    for path in ROOT.glob("examples/*/*.test.yaml"):
        file = yaml.safe_load(path.read_text())
        jsonschema.validate(file, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(json.dumps(file).replace('"expect"', '"expekt"')), schema)


# The cases of these are run as their READMEs say, in tests/examples and tests/python.
FOLLOWED = ["accounts-payable", "coder", "python", "support"]


@pytest.mark.parametrize(
    "example", [path.name for path in sorted(ROOT.glob("examples/*/")) if path.name not in FOLLOWED]
)
def test_an_example_passes_its_cases_through_every_crash(project, example):
    project.env = {}
    reports = project.run("test", ROOT / "examples" / example, "--crashes")["cases"]
    assert all(report["crashes"] for report in reports)
