import pytest
from hosted import FLOW, Hosted


@pytest.fixture(autouse=True)
def no_logins(project, monkeypatch, tmp_path):
    """Keeps the tests away from the logins of whoever runs them."""
    project.env["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    monkeypatch.setenv("XDG_CONFIG_HOME", project.env["XDG_CONFIG_HOME"])


@pytest.fixture
def bank(project, outside):
    """A server with the write `pay`, and `pay.yaml`, which calls that."""
    project.write("pay", "Flow", FLOW)
    return Hosted(outside)
