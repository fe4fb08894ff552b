import shutil
import subprocess

import pytest
from harness import ROOT


@pytest.fixture
def example(project, reader, request):
    """A reader in a copy of the example that the test's module names in EXAMPLE, as a fresh clone has it."""
    source = ROOT / "examples" / request.module.EXAMPLE
    shutil.copytree(
        source, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".stepkeep", "__pycache__")
    )
    for command in ["init", "--quiet"], ["clean", "-ffdXq"]:
        subprocess.run(["git", *command], cwd=project.folder, env=project.env, check=True)
    for path in [*project.folder.glob("*.py"), *project.folder.glob("*.toml")]:
        path.write_text(reader.local(path.read_text()))
    return reader
