import pytest
from postgres import running


@pytest.fixture
def db(project):
    with running() as server:
        project.env["STEPKEEP_STORE"] = server.url
        yield server
        project.close()
