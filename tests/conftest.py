import pytest
from harness import Outside, Project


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
