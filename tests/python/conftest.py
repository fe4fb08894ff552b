import signal

import pytest
from apps import App

from stepkeep import testing


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """`kickoff` makes its store in the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def interruptible_children():
    """A background job ignores SIGINT, and so would each Python that a test starts, unless a handler is set here."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def runtime():
    with testing.Runtime() as runtime:
        yield runtime


@pytest.fixture
def app(project):
    """A project whose command is the Python package's."""
    return App(project)
