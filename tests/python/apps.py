"""Python files in a scratch project, and tools and helpers for the tests that run in this process."""

import subprocess
import sys
import textwrap
from pathlib import Path

from stepkeep import tool
from stepkeep.model import Model, Reply

COMMAND = str(Path(sys.executable).with_name("stepkeep"))

HEAD = '''
import asyncio, json, os, time, urllib.request
import stepkeep
from stepkeep import *

def post(path, **body):
    request = urllib.request.Request(os.environ["API"] + path, json.dumps(body).encode())
    return json.load(urllib.request.urlopen(request))

@tool
def send(what: str) -> str:
    """Sends it."""
    post("/send", what=what)
    return what

'''


class App:
    def __init__(self, project):
        self.project, project.binary = project, COMMAND
        self.run, self.attempt, self.spawn, self.serve = project.run, project.attempt, project.spawn, project.serve

    def write(self, code, name="app.py"):
        path = self.project.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(HEAD + textwrap.dedent(code))
        return name

    def edit(self, old, new, name="app.py"):
        path = self.project.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def python(self, *args):
        options = {"cwd": self.project.folder, "env": self.project.env, "text": True}
        return subprocess.Popen([sys.executable, *args], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def sent(outside):
    return [request.json["what"] for request in outside.hits("/send")]


def mailbox(**options):
    """A write, and the list of what it has sent."""
    sent = []

    @tool(**options)
    async def send(what: str) -> str:
        sent.append(what)
        return what

    return send, sent


def approved(run):
    """Approves each gate after the run has been put away, and returns the output."""
    while gates := run.wait().gates:
        run.approve(gates[0])
    return run.output()


class Echo(Model):
    def __init__(self):
        self.prompts = []

    async def complete(self, request):
        self.prompts.append(request.messages[-1].text)
        return Reply(request.messages[-1].text + "!")
