"""The pages that are generated, or that list what the code has."""

import re
import subprocess
import sys
from pathlib import Path

from harness import BINARY, ROOT
from manual import GENERATED

# It uses each field that is a template, as @, or a condition, as ?.
EVERY_EXPRESSION = Path(__file__).with_name("expressions.txt").read_text()
NAMES = """input state steps visits last output run context secrets now item index decisions args idempotency_key gate
link approver body headers calls event sender""".split()


def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, "-B", ROOT / "docs/generate", BINARY, tmp_path], check=True)
    for page in GENERATED:
        assert (ROOT / page).read_text() == (tmp_path / Path(page).name).read_text(), "see CONTRIBUTING.md"


def test_each_template_sees_exactly_the_names_that_are_listed(project):
    listed = {}
    for section in (ROOT / "docs/reference/fields.md").read_text().split("\n## ")[1:]:
        for field, kind, names in re.findall(r"(?m)^\| `(\S+)` .*\*(template|condition)\*: (.*) \|$", section):
            listed[f"{section.split()[0]}.{field}"] = (kind, set(re.findall(r"\w+", names)))

    seen, everything = {}, f"[{', '.join(NAMES)}]"
    for file in EVERY_EXPRESSION.split("---\n"):
        text = file.replace("@", f'"{{{{ {everything} }}}}"').replace("?", f'"{everything}"')
        (project.folder / "all.yaml").write_text(text)
        [report] = project.run("check", "all.yaml", status=2)
        for number, line in enumerate(file.splitlines(), 1):
            if marked := re.search(r"([@?]).* # (\S+)", line):
                here = " ".join(fault["message"] for fault in report["diagnostics"] if fault["line"] == number)
                unknown = set(re.findall(r"there is no name `(\w+)`", here))
                seen[marked[2]] = ("template" if marked[1] == "@" else "condition", set(NAMES) - unknown)
    assert seen == listed


def test_the_page_of_errors_has_each_kind_and_only_real_messages():
    sections = (ROOT / "docs/reference/errors.md").read_text().split("\n## ")
    failed, _, refused, _ = (re.findall(r"(?m)^\| (.*?) \|", section)[1:] for section in sections[1:])
    kinds = (ROOT / "crates/stepkeep-core/src/failure.rs").read_text().split("pub enum FailureKind {")[1].split("}")[0]
    assert failed == [f"`{kind.lower()}`" for kind in re.findall(r"(?m)^    (\w+),", kinds)]
    source = "".join(path.read_text() for path in ROOT.glob("crates/*/src/**/*.rs"))
    assert refused and [message for message in refused if message not in source] == []
