import pytest

pytest.register_assert_rewrite("workload")

from workload import Receiver, Workload  # noqa: E402


@pytest.fixture
def outside():
    server = Receiver()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def work(project, outside):
    return Workload(project, outside)
