# From an issue to a branch, in a clone of the run's own. Nothing reaches the repository until its diff is approved.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: issue-to-patch}
spec:
  input:
    type: object
    required: [title, body]
    properties:
      title: {type: string}
      body: {type: string}
      repository: {type: string, default: "", description: An absolute path or a URL to clone and push to}
      test: {type: array, minItems: 1, items: {type: string}, default: [python3, -B, -m, unittest]}
  limits: {model_calls: 60}
  tools:
    - {type: command, name: repo, idempotent: true, timeout: 10m, command: [python3, repo.py, "{{ args.do }}", "{{ run.id }}"]}
  agents:
    planner:
      role: You plan a fix. Read the code and its tests, then say briefly what to change and which test to add.
      tools: [{type: files, root: work, include: [list_dir, search_files, read_file]}]
    coder:
      role: You carry out a plan with the smallest edit that works, and add a test. Never weaken a test to pass it.
      # A person approves the whole diff instead of each edit.
      tools: [{type: files, root: work, approval: never}]
  steps:
    clone:
      start: true
      tool: repo
      args: {do: clone, repository: "{{ input.repository }}"}
    plan:
      listen: clone
      agent: planner
      prompt: "The repository is in the folder {{ steps.clone }}.\n\n# {{ input.title }}\n{{ input.body }}"
    edit:
      listen: plan
      agent: coder
      prompt: |
        The repository is in the folder {{ steps.clone }}.

        # {{ input.title }}
        {{ input.body }}

        # Plan
        {{ steps.plan }}
        {% if visits.edit > 0 %}
        # Your edits so far are in place, but are not accepted
        {{ state.feedback }}
        {% endif %}
    test:
      listen: edit
      tool: repo
      args: {do: test, command: "{{ input.test }}"}
      set: {feedback: "The tests say:\n{{ output.log }}"}
      route:
        - {if: not output.passed and visits.edit < 4, goto: edit}
        - {if: not output.passed, fail: "the tests still fail after {{ visits.edit }} rounds:\n{{ output.log }}"}
    diff:
      listen: test
      tool: repo
      args: {do: commit, message: "{{ input.title }}"}
      route:
        - {if: not output.diff, fail: nothing was changed}
    review:
      listen: diff
      ask: "The tests pass. Push this as fix/{{ run.id }}?\n\n{{ last.diff }}"
      set: {feedback: "The reviewer says: {{ output.reason | default('') }}"}
      route:
        - {if: not output.approved and output.reason | default(''), goto: edit}
        - {if: not output.approved, halt: {outcome: rejected}}
    push:
      listen: review
      tool: repo
      # By its hash, so that what is pushed is what was shown.
      args: {do: push, commit: "{{ steps.diff.commit }}"}
  output: {outcome: pushed, branch: "{{ steps.push }}", rounds: "{{ visits.edit }}"}
