"""Options that change how far a command goes, or over how many files."""

from harness import until


def test_no_wait_does_what_is_due_and_a_timer_keeps_its_time(project):
    spec = """
    steps:
      ask: {start: true, ask: Go?}
      short: {listen: ask, wait: {for: '${SHORT:-2s}'}, timeout: '${LIMIT:-1h}'}
      long: {listen: short, wait: {for: 1d}}
    """
    project.run("run", project.write("flow", "Flow", spec), "--id", "r", "--no-wait", status=3)
    assert project.run("approve", "r", "--no-wait", status=3)["status"] == "waiting"
    project.env |= {"SHORT": "1d", "LIMIT": "2d"}
    until(lambda: "long: a timer" in " ".join(project.run("resume", "r", "--no-wait", status=3)["waiting_for"]))
    assert project.run("fork", "r", "--no-wait", status=3)["status"] == "waiting"


def test_check_takes_a_folder(project):
    (project.folder / "flows/deep").mkdir(parents=True)
    assert "no agent, flow or team" in project.run("check", "flows", status=2)
    project.write("flows/good", "Flow", "steps: {a: {start: true, value: 1}}")
    project.write("flows/deep/bad", "Flow", "steps: {a: {listen: b, value: 1}}")
    (project.folder / "flows/data.json").write_text("{}")
    results = project.run("check", "flows", status=2)
    assert {result["file"]: result["ok"] for result in results} == {
        "flows/good.yaml": True,
        "flows/deep/bad.yaml": False,
    }


def test_replay_takes_a_folder(project):
    (project.folder / "runs").mkdir()
    assert "no .jsonl file" in project.run("replay", "runs", status=2)
    flow = project.write("flow", "Flow", "steps: {a: {start: true, value: '{{ input.message }}'}}")
    for run in "ab":
        project.run("run", flow, run, "--id", run)
        (project.folder / f"runs/{run}.jsonl").write_text(project.attempt("export", run).stdout)

    def same(*args, status):
        return [(result["export"], result["same"]) for result in project.run("replay", *args, status=status)]

    assert same("runs", status=0) == [("runs/a.jsonl", True), ("runs/b.jsonl", True)]
    project.write("flow", "Flow", "steps: {a: {start: true, value: b}}")
    assert same("runs/", "--file", flow, status=1) == [("runs/a.jsonl", False), ("runs/b.jsonl", True)]
    (project.folder / "runs/a.jsonl").write_text("nonsense")
    assert same("runs", status=2) == [("runs/a.jsonl", False), ("runs/b.jsonl", True)]

    project.run("run", flow, "--id", "runs")
    assert project.run("replay", "runs") == {"id": "runs", "same": True}
