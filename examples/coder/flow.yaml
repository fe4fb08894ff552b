# From a task to a branch. The agent works in a sandbox, and nothing reaches the repository until its diff is approved.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: coder}
spec:
  description: Carries out a coding task in a copy of the repository, and makes a branch of it once a person approves the diff.
  input:
    type: object
    required: [task]
    properties:
      task: {type: string, minLength: 1, description: "What to change, as you would write it in an issue"}
  limits: {model_calls: 300}

  agents:
    coder:
      role: |
        You are a careful programmer. The repository is in your folder. Use the skill that fits the task.
        Leave your changes uncommitted, and end with one line that can serve as their commit message.
      skills: skills
      # However many calls it makes, no request is larger than this.
      state: {context_window: {max_tokens: 30000}}
      limits: {model_calls: 300}
      tools:
        - {type: shell, timeout: 5m}
        - {type: files, root: "{{ run.folder }}", approval: never}

  steps:
    copy:
      start: true
      command: [./workspace.sh, copy, "${REPOSITORY:-sample}"]
      sandbox: true
      readable: ["${REPOSITORY:-sample}"]
      idempotent: true
      parse: false
    edit:
      listen: copy
      agent: coder
      prompt: |
        {{ input.task }}
        {% if visits.edit > 0 %}
        Your changes so far are in place, but are not accepted. {{ state.feedback }}
        {% endif %}
    # The model has had its hands on the tests and on .git, so these two steps run in the sandbox too.
    test:
      listen: edit
      command: [./workspace.sh, test, "${TEST_COMMAND:-python3 -B -m unittest}"]
      sandbox: true
      effect: read
      timeout: 10m
      on_error: failed
    failed:
      set: {feedback: "The tests fail: {{ last.message }}"}
      route:
        - {if: visits.failed < 3, goto: edit}
        - {fail: "the tests have failed three times: {{ last.message }}"}
    diff:
      listen: test
      command: [./workspace.sh, diff, "{{ steps.copy }}"]
      sandbox: true
      idempotent: true
      route:
        - {if: not output, halt: "Nothing was changed. {{ steps.edit }}"}
    review:
      listen: diff
      ask: "The tests pass. Make this the branch stepkeep/{{ run.id }}?\n\n{{ steps.edit }}\n\n{{ steps.diff }}"
      set: {feedback: "The reviewer says: {{ output.reason | default('') }}"}
      route:
        - {if: not output.approved and output.reason | default(''), goto: edit}
        - {if: not output.approved, halt: The change was rejected.}
    # It gets the text that was approved, and reads nothing from the agent's folder.
    branch:
      listen: review
      command: [python3, branch.py, "${REPOSITORY:-sample}"]
      args: {base: "{{ steps.copy }}", diff: "{{ steps.diff }}", message: "{{ steps.edit }}", branch: "stepkeep/{{ run.id }}"}
      idempotent: true
  output: "The change is on the branch stepkeep/{{ run.id }}."
