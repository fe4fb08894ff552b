"""What models write when they slip. Each such run also replays."""

import json

import pytest
from standin import Turn, calling, tool

AS_TEXT = '<tool_call>\n{"name": "look", "arguments": {"id": 1}}\n</tool_call>'
ORDER = {
    "type": "object",
    "required": ["count"],
    "properties": {
        "count": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "note": {"type": "string"},
        "speed": {"enum": ["Slow", "Fast"], "default": "Slow"},
    },
}


@pytest.fixture
def run(project, provider):
    def run_and_replay(*script, **options):
        run = provider.run("openai:m", *script, **options)
        sent = len(provider.outside.requests)
        assert project.run("replay", run["id"])["same"] and len(provider.outside.requests) == sent
        return run

    return run_and_replay


@pytest.mark.parametrize(("slip", "word"), [("", "empty"), (AS_TEXT, "as text")], ids=["empty", "call as text"])
def test_a_model_is_told_of_a_slip_once_and_a_second_is_returned_with_a_warning(run, provider, slip, word):
    mended = run(Turn(slip), Turn("better"), tools=[tool()])
    assert (mended["output"], mended["warnings"]) == ("better", [])
    assert word in provider.bodies[1]["messages"][-1]["content"]
    repeated = run(Turn(slip), Turn(slip), tools=[tool()])
    assert (repeated["output"], [word in warning for warning in repeated["warnings"]]) == (slip, [True])
    assert (len(provider.requests), provider.tool_calls) == (4, [])


def test_a_model_that_echoes_a_write_which_it_has_made_is_not_asked_to_make_it_again(run, provider):
    echoed = run(calling(look={"id": 1}), Turn(AS_TEXT), tools=[tool(effect="write")])
    assert ["as text" in warning for warning in echoed["warnings"]] == [True]
    assert (len(provider.requests), provider.tool_calls) == (2, [{"id": 1}])


def test_json_that_names_none_of_its_tools_is_an_answer(run):
    text = '{"name": "Ada", "arguments": {}}'
    assert run(Turn(text), tools=[tool()])["output"] == text


def test_thinking_at_the_start_is_no_part_of_the_answer(run):
    pieces = ["<thi", 'nk>Is it {"n": 2}?</th', "ink>\n\n", '{"n": 1}']
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    assert run(chunks, output_schema={"type": "object"})["output"] == {"n": 1}
    assert run(Turn("<think>Nothing to add.</think>"), Turn("better"))["output"] == "better"


@pytest.mark.parametrize(
    "text",
    ["Write <think>so</think>.", "End the block with\n</think>\nand then answer."],
    ids=["both tags", "closing tag"],
)
def test_claudes_answer_about_the_tags_is_kept_whole(provider, text):
    assert provider.run("anthropic:claude-opus-5-6", Turn(text))["output"] == text


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (
            ORDER,
            {"count": "5", "tags": '["a"]', "note": None, "speed": "fast"},
            {"count": 5, "tags": ["a"], "speed": "Fast"},
        ),
        (ORDER, json.dumps({"count": 5, "note": "5"}), {"count": 5, "note": "5", "speed": "Slow"}),
        (
            {"anyOf": [ORDER, {"type": "object", "required": ["all"]}]},
            {"count": "5", "speed": "Slow"},
            {"count": 5, "speed": "Slow"},
        ),
    ],
    ids=["types", "encoded twice", "in a branch"],
)
def test_arguments_with_one_reading_cost_no_turn(run, provider, schema, written, meant):
    run(calling(look=written), tools=[tool(parameters=schema)])
    assert (provider.tool_calls, len(provider.requests)) == ([meant], 2)


@pytest.mark.parametrize("count", ["1,000", "1.5", None])
def test_any_other_bad_argument_goes_back_to_the_model(run, provider, count):
    run(calling(look={"count": count}), tools=[tool(parameters=ORDER)])
    assert provider.tool_calls == [] and "count" in provider.bodies[1]["messages"][-1]["content"]


def test_an_approval_judges_and_shows_what_will_be_sent(project, run, provider):
    order = tool("order", ORDER, effect="write", approval="args.count > 100 and args.speed == 'Slow'")
    waiting = run(calling(order={"count": "5"}), calling(order={"count": "500"}), tools=[order], status=3)
    shown = {"count": 500, "speed": "Slow"}
    assert [gate["arguments"] for gate in waiting["gates"]] == [shown]
    project.run("approve", waiting["id"])
    assert provider.tool_calls == [{"count": 5, "speed": "Slow"}, shown]
    assert project.run("replay", waiting["id"])["same"]
