"""What format 2 has added still holds in its stores. They are never made again."""

import shutil
import subprocess
from pathlib import Path

import pytest
from formats.make import SECRET_KEY, work_model
from media import png

HERE = Path(__file__).parent


@pytest.fixture(params=["SQLite", "migrated", "PostgreSQL"])
def token(request, project):
    """Opens the store, and gives the token that was made in it."""
    if request.param == "PostgreSQL":
        request.getfixturevalue("db").restore(HERE / "work_2.sql")
        return (HERE / "work_2.sql.token").read_text()
    project.env["STEPKEEP_STORE"] = str(shutil.copy(HERE / "work_2.db", project.folder))
    if request.param == "migrated":
        project.run("migrate", "--store", "work_2.db", "--to", request.getfixturevalue("db").url)
    return (HERE / "work_2.db.token").read_text()


def test_all_of_it_goes_on(project, outside, token):
    project.env["STEPKEEP_SECRET_KEY"], outside.model = SECRET_KEY, work_model
    project.write("friend", "Agent", "role: friend\ntools: [{type: memory}]")
    assert len(project.run("runs", "--label", "batch=first")) == 5
    assert project.run("usage", "--since", "2026-01-01")["total"]["runs"] == 7

    assert "Graz" in project.run("run", "friend.yaml", "recall", "--user", "cy")["output"]
    assert project.run("run", "friend.yaml", "And?", "--user", "cy", "--topic", "t")["output"] == "1 image"
    command = [project.binary, "attachment", "seen", "scan.png"]
    assert subprocess.check_output(command, cwd=project.folder, env=project.env) == png()

    assert project.run("cancel", "held")["undone"][0]["arguments"] == {"n": "C"}
    project.run("approve", "again", "--by", "ann", status=3)
    assert project.run("approve", "again", "--by", "bob")["status"] == "completed"
    assert not outside.hits("/pay") and not outside.hits("/hold")

    server = project.serve()
    assert server.send("/v1/runs/voted").json["gates"][0]["step"] == "review"
    decided = server.send("/v1/runs/voted/gates/g1", {"decision": "approve"}, {"authorization": f"Bearer {token}"})
    assert decided.status == 200
    assert [vote["by"] for vote in server.reaches("voted", "completed")["decisions"]] == ["ann", "dee"]
    assert [request.headers["authorization"] for request in outside.hits("/pay")] == ["the-runs-own-key"]
    assert server.send("/v1/runs/behind?wait=60").json["gates"][0]["step"] == "check"
    assert all(project.run("replay", run)["same"] for run in ("paid", "voted", "held", "again", "seen"))
