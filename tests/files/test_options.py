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
    until(lambda: "`long`" in " ".join(project.run("resume", "r", "--no-wait", status=3)["waiting_for"]))
    assert project.run("fork", "r", "--no-wait", status=3)["status"] == "waiting"
