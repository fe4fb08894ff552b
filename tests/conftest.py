import pytest
from harness import Outside, Project
from postgres import running
from reader import Reader


@pytest.fixture
def outside():
    server = Outside()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def project(tmp_path, outside):
    project = Project(tmp_path, outside)
    yield project
    project.close()


@pytest.fixture
def reader(project, tmp_path_factory):
    reader = Reader(project, tmp_path_factory.mktemp("terminal") / "log")
    yield reader
    reader.close()


@pytest.fixture
def db(project):
    """A PostgreSQL, as the project's store."""
    with running() as server:
        project.env["STEPKEEP_STORE"] = server.url
        yield server
        project.close()


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def any_store(request):
    if request.param == "PostgreSQL":
        request.getfixturevalue("db")
