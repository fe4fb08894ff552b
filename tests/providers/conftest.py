import pytest
from standin import Provider


@pytest.fixture(autouse=True)
def provider(project, outside):
    return Provider(project, outside)
