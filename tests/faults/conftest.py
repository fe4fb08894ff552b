import pytest
from workload import Receiver, Workload


@pytest.fixture
def outside():
    server = Receiver()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def work(project, outside):
    return Workload(project, outside)
