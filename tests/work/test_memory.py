"""What an agent remembers belongs to one agent and one user, and people can see and delete it."""

import json

import pytest
from people import KEY, customer, named, stored
from served import problem, serve, start
from work import agent, replays, script

MEMORY = "tools: [{type: memory}]"


@pytest.fixture
def use(project, outside):
    def use(tool, user="cy", name="agent", **arguments):
        script(outside, (tool, arguments))
        return project.run("run", agent(project, MEMORY, name), "Go.", "--user", user)

    return use


def texts(memories):
    return [memory["text"] for memory in memories]


def recalled(run):
    return texts(json.loads(run["output"]))


def test_a_memory_is_kept_found_and_forgotten(use, any_store):
    kept = json.loads(use("remember", text="Prefers deliveries on Tuesdays")["output"])
    assert json.loads(use("remember", text="Prefers deliveries on Tuesdays")["output"]) == kept
    use("remember", text="Has a dog\0")
    assert recalled(use("recall", query="delivery day")) == ["Prefers deliveries on Tuesdays", "Has a dog\0"]
    assert use("forget", **kept)["output"] == "Forgotten."
    assert recalled(use("recall", query='"(')) == ["Has a dog\0"]


def test_no_model_reaches_another_users_or_agents_memories(use, any_store):
    kept = json.loads(use("remember", text="Lives in Graz")["output"])
    for other in {"user": "di"}, {"name": "other"}:
        assert recalled(use("recall", query="Graz", **other)) == []
        assert use("forget", **kept, **other)["output"] == "There is no such memory."
    assert recalled(use("recall", query="Graz")) == ["Lives in Graz"]


def test_a_model_that_names_a_user_is_refused(project, outside, use):
    use("remember", text="Lives in Graz")
    script(outside, ("recall", {"query": "Graz", "user": "cy"}))
    assert "Lives" not in project.run("run", "agent.yaml", "Go.", "--user", "di")["output"]


def test_a_replay_reads_what_the_run_read_and_remembers_nothing(project, outside, use):
    remembering, recalling = use("remember", text="Lives in Graz"), use("recall", query="Graz")
    assert project.run("memories", "delete", "--user", "cy") == {"deleted": 1}
    assert replays(project, outside, remembering["id"]) and replays(project, outside, recalling["id"])
    assert project.run("memories", "--user", "cy") == []


def test_people_list_and_delete_them(project, use, any_store):
    first = use("remember", text="Lives in Graz")
    use("remember", name="other", text="Has a dog")
    project.run("rm", first["id"])
    dog, graz = project.run("memories", "list", "--user", "cy")
    assert (graz["agent"], graz["user"], graz["run"], dog["text"]) == ("agent", "cy", first["id"], "Has a dog")
    assert "--user" in project.run("memories", "delete", status=2)
    assert project.run("memories", "--user", "cy", "--agent", "other") == [dog]
    assert project.run("memories", "delete", "--user", "cy", "--id", graz["id"]) == {"deleted": 1}
    assert project.run("memories", "--user", "cy") == [dog]


def test_they_go_with_their_user(project, use, any_store):
    use("remember", text="Lives in Graz")
    use("remember", user="di", text="Lives in Linz")
    assert project.run("forget", "--user", "cy")["memories"] == 1
    assert (project.run("memories", "--user", "cy"), len(project.run("memories", "--user", "di"))) == ([], 1)
    if "STEPKEEP_STORE" not in project.env:
        assert b"Graz" not in stored(project) and b"Linz" in stored(project)


def test_over_http_a_user_has_only_their_own(project, outside):
    server = serve(project, clerk=f"role: You help.\n{MEMORY}")
    cy, di = customer(server, "cy", "clerk"), customer(server, "di", "clerk")
    script(outside, ("remember", {"text": "Lives in Graz"}))
    cy.reaches(start(cy, "clerk", input={"message": "Go."}), "completed")
    assert texts(cy.send("/v1/memories").json["memories"]) == ["Lives in Graz"]
    assert di.send("/v1/memories").json == {"memories": []}
    for method in "GET", "DELETE":
        assert problem(di.send("/v1/memories?user=cy", method=method)) == 403
        assert problem(server.send("/v1/memories", method=method)) == 422
    viewer = named(project, server, "vi", "viewer")
    assert len(viewer.send("/v1/memories?user=cy").json["memories"]) == 1
    assert cy.send("/v1/memories", method="DELETE").json == {"deleted": 1}


def test_a_secret_is_never_remembered(project, outside):
    project.env["STEPKEEP_SECRET_KEY"] = KEY
    script(outside, ("remember", {"text": "The key is hunter2-hunter2"}))
    project.run("run", agent(project, MEMORY), "Go.", "--user", "cy", "--secret", "key=hunter2-hunter2")
    [text] = texts(project.run("memories", "--user", "cy"))
    assert text.startswith("The key is") and "hunter2" not in text


def test_an_empty_or_endless_text_is_the_models_to_mend(project, use):
    assert "nothing to remember" in use("remember", text=" ")["output"]
    assert "2000" in use("remember", text="x" * 2001)["output"]
    assert project.run("memories", "--user", "cy") == []


def test_a_read_only_run_recalls_and_keeps_nothing(project, outside):
    script(outside, ("remember", {"text": "Lives in Graz"}), ("recall", {"query": "Graz"}))
    assert project.run("run", agent(project, MEMORY), "Go.", "--mode", "read-only")["output"] == "[]"
