"""A mix of runs whose every side effect is counted where it arrives, and the person who attends to them."""

import json
import os
import random
import re
import socket
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

from harness import Outside, says, turn, until
from payments import PAY, echo, parts, verdict
from served import AUTH
from tables import Tables

SEED = int(os.environ.get("FAULT_SEED", 1))

TOOLS = """
tools:
  - {type: http, name: pay, method: POST, endpoint: "${API}/pay", effect: write}
  - {type: http, name: put, method: POST, endpoint: "${API}/put", effect: write, idempotent: true}
  - {type: http, name: refund, method: POST, endpoint: "${API}/refund", approval: always}
  - {type: command, name: note, command: [sh, log.sh, note, "{{ args.for }}"], effect: write}
  - {type: command, name: stamp, command: [sh, log.sh, stamp, "{{ args.for }}"], effect: write, idempotent: true}
"""
IDEMPOTENT = {"put", "stamp"}
SCRIPT = 'echo "$1 $2 $STEPKEEP_IDEMPOTENCY_KEY" >> commands.log; sleep 0.01; echo "$2"'

# By role, the calls of each turn, as a tool and the end of what it is for. Whatever is for `no` gets rejected.
TURNS = {
    "clerk": [
        [("pay", "a"), ("put", "b"), ("note", "c"), ("refund", "yes"), ("refund", "no")],
        [("stamp", "d"), ("pay", "e")],
    ],
    "talker": [[("pay", "a")]],
}
FLOWS = {
    "pay": PAY,
    "item": TOOLS
    + """
steps:
  put: {start: true, tool: put, args: {for: "{{ input.for }}.put"}}
  note: {start: true, tool: note, args: {for: "{{ input.for }}.note"}}
  refund: {listen: {all: [put, note]}, tool: refund, args: {for: "{{ input.for }}"}, on_error: continue}
output: "{{ [steps.put, steps.note, steps.refund.error.kind | default(steps.refund)] }}"
""",
    "order": TOOLS
    + """
agents: {talker: {file: talker.yaml}}
state: {paid: []}
steps:
  loop:
    start: true
    tool: pay
    args: {for: "{{ run.id }}.{{ visits.loop + 1 }}"}
    append: {paid: "{{ output }}"}
    route: [{if: visits.loop < 3, goto: loop}, {goto: ask}]
  ask: {ask: "Go on?", route: {if: output.approved, goto: talk}}
  talk: {agent: talker, prompt: "{{ run.id }}"}
  items: {start: true, for_each: ["yes", "no"], flow: item.yaml, input: {for: "{{ run.id }}.{{ item }}"}}
  nap: {start: true, wait: {for: 50ms}}
  hear: {listen: nap, wait: {event: go}}
  stamp: {listen: {all: [talk, items, hear]}, tool: stamp, args: {for: "{{ steps.hear }}"}}
output: "{{ [state.paid, steps.talk, steps.items, steps.stamp] }}"
""",
}
KINDS = ["order", "clerk", "talker", "talker", "pay"]


def ended_well(status, said):
    """A command may find that another has done its chore or has its run, or that the run has died too often."""
    excuses = {1: "in a row died", 2: "holds its topic|is closed|is still alive|has already ended"}
    return status in (0, 3) or (status in excuses and re.search(excuses[status], said))


def expected(run, flow, earlier=()):
    """A run's output, and its calls."""
    if flow == "pay":
        return parts(run), [("pay", what) for what in parts(run)]
    if flow in TURNS:
        made = [(tool, f"{run}.{end}") for calls in TURNS[flow] for tool, end in calls]
        output = " ".join([*earlier, *("refused" if what.endswith(".no") else what for _, what in made)])
        return output, [call for call in made if not call[1].endswith(".no")]
    (paid, payments), (said, talk) = expected(run, "pay"), expected(run, "talker")
    items = [
        [f"{run}.{end}.put", f"{run}.{end}.note", last] for end, last in [("yes", f"{run}.yes"), ("no", "rejected")]
    ]
    inner = [call for put, note, _ in items for call in [("put", put), ("note", note)]]
    return [paid, said, items, f"{run}.go"], [
        *payments,
        *talk,
        *inner,
        ("refund", f"{run}.yes"),
        ("stamp", f"{run}.go"),
    ]


class Receiver(Outside):
    """Numbers its connections as it accepts them, since their threads may run in any order."""

    def __init__(self):
        self.numbers, self.open, self.current = count(1), {}, threading.local()
        super().__init__()

    def process_request(self, request, address):
        self.open[request] = next(self.numbers)
        super().process_request(request, address)

    def finish_request(self, request, address):
        self.current.number = self.open[request]
        try:
            super().finish_request(request, address)
        finally:
            del self.open[request]

    def drain(self):
        """Returns once all that was sent before has been counted."""
        with socket.create_connection(self.server_address, timeout=60) as last:
            last.shutdown(socket.SHUT_WR)
            last.recv(1)
        earlier = set(self.open.copy())
        until(lambda: not earlier & set(self.open.copy()))


@dataclass
class Chore:
    """One thing to be done for a run, as a command and as a request. Either is safe to do again."""

    run: str
    command: list
    path: str
    body: object

    def send(self, server):
        return server.send(self.path, self.body, AUTH | {"idempotency-key": self.run})


class Workload:
    def __init__(self, project, receiver):
        self.project, self.receiver, self.tables = project, receiver, Tables(project)
        self.flows, self.acknowledged, self.approved, self.unapproved = {}, set(), set(), []
        self.requests, self.model_calls = [], defaultdict(list)
        receiver.api, receiver.model = self.api, self.model
        (project.folder / "log.sh").write_text(SCRIPT)
        (project.folder / "commands.log").touch()
        for name, spec in FLOWS.items():
            project.write(name, "Flow", spec)
        for role in TURNS:
            project.write(role, "Agent", f"role: {role}{TOOLS}")
        project.run("run", project.write("first", "Flow", "steps: {a: {start: true, value: 1}}"), "--id", "first")
        project.run("rm", "first")

    def api(self, request):
        if request.text:
            self.requests.append((request.path[1:], echo(request), request.headers["idempotency-key"]))
            if request.path == "/refund" and echo(request) not in self.approved:
                self.unapproved.append(echo(request))
        time.sleep(random.random() / 50)
        return echo(request)

    def model(self, messages):
        """It answers with the conversation's earlier messages and this task's results. The number of its connection
        is given as the count of tokens, so the journal shows which of the answers to one call was kept."""
        told = [at for at, message in enumerate(messages) if message["role"] == "user"]
        run, task, turns = messages[told[-1]]["content"], messages[told[-1] :], TURNS[messages[0]["content"]]
        number = sum(message["role"] == "assistant" for message in task)
        self.model_calls[run, number].append(self.receiver.current.number)
        if number < len(turns):
            calls = [
                {"id": f"{run}-{end}", "function": {"name": tool, "arguments": json.dumps({"for": f"{run}.{end}"})}}
                for tool, end in turns[number]
            ]
            answer = turn({"tool_calls": calls})
        else:
            results = [message["content"] for message in task if message["role"] == "tool"]
            earlier = [messages[at]["content"] for at in told[:-1]]
            answer = says(" ".join(earlier + ["refused" if "not-this" in text else text for text in results]))
        answer["usage"]["completion_tokens"] = self.receiver.current.number
        time.sleep(random.random() / 50)
        return answer

    def received(self):
        """Each call as its tool, what it is for, and its key."""
        lines = (self.project.folder / "commands.log").read_text().splitlines()
        return self.requests + [tuple(line.split(" ", 2)) for line in lines]

    def spawn(self, *args):
        """A tool's command can outlive the process that started it, and holds this pipe open for as long."""
        reader, writer = os.pipe()
        process = self.project.spawn(*args, pass_fds=[writer])
        os.close(writer)
        process.heirs = open(reader, "rb")
        return process

    def outlast(self, process):
        """Returns its exit status, once all that it started has ended too."""
        status = process.wait(120)
        with process.heirs:
            process.heirs.read()
        return status

    def add(self, runs):
        for number in range(len(self.flows), len(self.flows) + runs):
            self.flows[f"r{number}"] = KINDS[number % len(KINDS)]

    def topic(self, run):
        return f"t{int(run[1:]) // (2 * len(KINDS))}" if self.flows[run] == "talker" else None

    def unfinished(self):
        statuses = self.tables.statuses()
        assert self.acknowledged <= set(statuses), "a run was acknowledged, and then lost"
        return {run: statuses.get(run) for run in self.flows if statuses.get(run) != "completed"}

    def chores(self, resuming=False):
        """No command that a dead process left behind may still be running. `resuming` is for when no worker runs."""
        unfinished, gates = self.unfinished(), self.project.run("gates")
        self.receiver.drain()
        received = Counter(what for _, what, _ in self.received())
        chores = [self.decision(gate, received) for gate in gates]
        for run, status in unfinished.items():
            if status is None:
                chores.append(self.start(run))
            elif status == "failed":
                shown = self.project.run("show", run)
                assert shown["status"] != "failed" or (shown["error"] or {}).get("kind") == "crash", shown
                assert shown["status"] == "failed" or self.tables.statuses()[run] != "failed", f"{run} was set aside"
                chores.append(Chore(run, ["resume", run], f"/v1/runs/{run}/resume", {}))
            elif resuming and (status != "waiting" or all(gate["run"] != run for gate in gates)):
                chores.append(Chore(run, ["resume", run], None, None))
        return chores

    def start(self, run):
        flow, topic = self.flows[run], self.topic(run)
        command = ["run", f"{flow}.yaml", run, "--id", run, *(["--topic", topic] if topic else [])]
        return Chore(run, command, "/v1/runs", {"flow": flow, "id": run, "input": {"message": run}, "topic": topic})

    def decision(self, gate, received):
        run, what = gate["run"], (gate["arguments"] or {}).get("for", "")
        if gate["kind"] == "event":
            value = f"{run}.go"
            return Chore(run, ["signal", run, "go", "--value", json.dumps(value)], f"/v1/runs/{run}/signals/go", value)
        if gate["kind"] not in ("approval", "question"):
            body = verdict(gate, received)
        elif what.endswith(".no"):
            body = {"decision": "reject", "reason": "not-this"}
        else:
            body = {"decision": "approve"}
            self.approved.add(what)
        options = ["--value", json.dumps(body["value"])] if "value" in body else []
        options += ["--reason", body["reason"]] if "reason" in body else []
        return Chore(run, [body["decision"], run, gate["id"], *options], f"/v1/runs/{run}/gates/{gate['id']}", body)

    def send(self, server, chore):
        answer = chore.send(server)
        if answer.status < 300:
            self.acknowledged.add(chore.run)
        return answer

    def finish(self, server):
        def attend():
            for chore in self.chores():
                answer = self.send(server, chore)
                assert answer.status in (200, 201, 202, 409), answer.text
            return not self.unfinished()

        until(attend, 120)

    def check(self):
        """Of finished runs. Returns figures on what they went through."""
        self.receiver.drain()
        runs = {run["id"]: run for run in self.project.run("runs")}
        assert {run: found["status"] for run, found in runs.items()} == dict.fromkeys(self.flows, "completed")
        earlier = {}
        for conversation in self.project.run("conversations", "show"):
            lines = [(line["run"], line["text"]) for line in conversation["messages"]]
            turns = [run for run, text in lines if text == run]
            assert sorted(lines) == sorted((run, text) for run in set(turns) for text in (run, runs[run]["output"]))
            earlier |= {run: turns[:at] for at, run in enumerate(turns)}
        assert set(earlier) == set(filter(self.topic, self.flows))
        wanted = {run: expected(run, flow, earlier.get(run, ())) for run, flow in self.flows.items()}

        keys = defaultdict(list)
        for tool, what, key in self.received():
            keys[tool, what].append(key)
        twice = [call for call, sent in keys.items() if len(sent) > 1 and call[0] not in IDEMPOTENT]
        assert not twice, "a write that is not idempotent was received twice"
        assert not self.unapproved, "a call was made without its approval"
        assert set(keys) == {call for _, calls in wanted.values() for call in calls}
        assert all(len(set(sent)) == 1 for sent in keys.values()), "a call was repeated with another key"
        assert len({sent[0] for sent in keys.values()}) == len(keys), "two calls have one key"

        figures, last_answers = Counter(), defaultdict(list)
        for (run, _), answers in self.model_calls.items():
            last_answers[run].append(max(answers))
        for run, (output, _) in wanted.items():
            assert (runs[run]["output"], runs[run]["in_doubt"]) == (output, []), run
            journal = self.project.events(run)
            kept = [entry["usage"]["output_tokens"] for entry in journal if "output_tokens" in entry.get("usage", {})]
            assert sorted(kept) == sorted(last_answers[run]), f"{run} repeated a model call that had finished"
            doubts = {
                e["gate"]["id"] for e in journal if e["type"] == "gate_opened" and e["gate"]["kind"] == "in_doubt"
            }
            for entry in journal:
                if entry["type"] == "gate_decided" and entry["gate"] in doubts:
                    figures["in doubt, " + ("had arrived" if entry["decision"] == "answer" else "had not")] += 1
                elif entry["type"] in ("run_recovered", "run_resumed"):
                    figures[entry["type"]] += 1
        assert self.tables.is_sound()
        return dict(figures) | {
            "runs": len(runs),
            "single writes": sum(tool not in IDEMPOTENT for tool, _ in keys),
            "idempotent calls": sum(tool in IDEMPOTENT for tool, _ in keys),
            "idempotent repeats": sum(len(sent) - 1 for sent in keys.values()),
            "model calls": len(self.model_calls),
            "model repeats": sum(len(answers) - 1 for answers in self.model_calls.values()),
        }
