"""Writing test files, and flows to test."""

import json

PAY = "{type: http, name: pay, method: POST, endpoint: '${API}/pay', parameters: {properties: {sum: {}, id: {}}}}"
LOOK = "{type: http, name: look, endpoint: '${API}/look', parameters: {type: object}}"
CLERK = f"role: You pay.\ntools: [{PAY}, {LOOK}]"
PAYS = [{"call": "pay", "args": {"sum": 5}}, {"say": "Done."}]


def flow(project, steps, tools=(PAY, LOOK), more=""):
    return project.write("flow", "Flow", f"tools: [{', '.join(tools)}]\nsteps: {{{steps}}}\n{more}")


def write(project, file, *cases, **spec):
    named = [{"name": f"case {number}"} | case for number, case in enumerate(cases)]
    return project.write("cases.test", "Test", json.dumps({"file": file, **spec, "cases": named}, indent=1))


def play(project, file, *cases, options=(), status=0, **spec):
    """Returns the report of each case."""
    return project.run("test", write(project, file, *cases, **spec), *options, status=status)["cases"]


def problems(reports):
    """The first of each, or None where it has passed."""
    return [report["failure"] and report["failure"]["problems"][0]["message"] for report in reports]
