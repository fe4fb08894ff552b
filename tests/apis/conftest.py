import pytest
from wire import Api


@pytest.fixture
def api(project):
    """The server at ${API}."""
    with Api() as server:
        project.env["API"] = server.url
        yield server


@pytest.fixture
def stranger():
    """A server at another origin."""
    with Api() as server:
        yield server
