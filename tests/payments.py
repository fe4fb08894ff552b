"""What the tests of faults share on every store: each write says what it is `for`, and is answered with that."""

PAY = """
tools:
  - {type: http, name: look, endpoint: "${API}/look"}
  - {type: http, name: pay, method: POST, endpoint: "${API}/pay"}
steps:
  look: {start: true, tool: look}
  first: {listen: look, for_each: [1, 2], tool: pay, args: {for: "{{ run.id }}.{{ item }}"}}
  nap: {listen: first, wait: {for: 300ms}}
  last: {listen: nap, tool: pay, args: {for: "{{ run.id }}.3"}}
output: "{{ steps.first + [steps.last] }}"
"""


def parts(run):
    """What a run of PAY pays for, which is also its output."""
    return [f"{run}.{part}" for part in (1, 2, 3)]


def echo(request):
    return request.json["for"] if request.text else "seen"


def verdict(gate, received):
    """As a person would decide who can look at the receiver, once nothing can still be on its way there."""
    assert gate["kind"] == "in_doubt"
    what = gate["arguments"]["for"]
    return {"decision": "answer", "value": what} if received[what] else {"decision": "approve"}
