"""What the tests of writes share."""

from harness import until


def post(name, settings="", path=None):
    """A write, as an item of `tools`."""
    return f'{{type: http, name: {name}, method: POST, endpoint: "${{API}}/{path or name}", {settings}}}'


def flow(project, tools, steps, name="flow", more=""):
    return project.write(name, "Flow", f"{more}\ntools: [{', '.join(tools)}]\nsteps:\n  " + "\n  ".join(steps))


def bodies(outside, path):
    return [request.json for request in outside.hits(path)]


def kill_during(project, outside, path, *args):
    """Kills a command once its call has arrived."""
    before = len(outside.hits(path))
    process = project.spawn(*args)
    until(lambda: len(outside.hits(path)) > before)
    process.kill()
    process.wait()


def edit(project, name, old, new):
    path = project.folder / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
