"""The client scenarios of the protocol's official conformance tool."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
UNSUPPORTED = HERE / "expected_failures.yaml"
# A client passes these by giving up.
TO_REFUSE = {
    "auth/iss-normalized",
    "auth/iss-supported-missing",
    "auth/iss-unexpected",
    "auth/iss-wrong-issuer",
    "auth/metadata-issuer-mismatch",
    "auth/resource-mismatch",
    "auth/scope-retry-limit",
}


# With no option, a scenario that several revisions share is run only at 2025-11-25.
@pytest.mark.parametrize("options", [[], ["--spec-version", "2026-07-28"]], ids=["all", "2026-07-28"])
def test_the_client_conforms(tmp_path, options):
    tool = [os.environ["MCP_NODE"], os.environ["MCP_CONFORMANCE"], "client", "--suite", "all", *options]
    client = shlex.join([sys.executable, "-B", str(HERE / "conformance_client.py")])
    done = subprocess.run(
        [*tool, "--command", client, "--expected-failures", UNSUPPORTED, "--timeout", "600000", "--verbose", "-o", "."],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(HERE.parent)},
        capture_output=True,
        text=True,
    )
    # The tool judges only what its servers saw, and not whether the run came to a good end.
    errors = {
        re.sub(r"-[\d-]{10}T.*", "", str(path.relative_to(tmp_path))): path.read_text()
        for path in tmp_path.rglob("stderr.txt")
    }
    assert errors, done.stderr
    excused = TO_REFUSE | set(re.findall(r"^  - (\S+)", UNSUPPORTED.read_text(), re.MULTILINE))
    failed = "".join(f"{name}: {error}" for name, error in errors.items() if error and name not in excused)
    assert done.returncode == 0 and not failed, done.stdout + failed
