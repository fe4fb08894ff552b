import threading

import pytest


@pytest.fixture
def held(outside):
    """Calls of /slow get no answer until this is set. Others get their path."""
    release = threading.Event()

    def answer(request):
        if request.path.startswith("/slow"):
            release.wait(60)
        return {"path": request.path}

    outside.api = answer
    yield release
    release.set()
