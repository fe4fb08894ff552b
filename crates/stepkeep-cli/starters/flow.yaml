apiVersion: stepkeep/v1
kind: Flow
metadata:
  name: NAME
spec:
  # A JSON Schema. `stepkeep run FILE TEXT` gives the input {"message": TEXT}.
  input: {type: object, required: [message], properties: {message: {type: string}}}

  agents:
    # With no `llm`, an agent uses STEPKEEP_MODEL, or else a small model inside the process.
    writer: {role: You write one short paragraph., llm: {maxTokens: 200}}

  steps:
    draft:
      start: true
      agent: writer
      prompt: "Write about {{ input.message }}. {{ last.message | default('') }}"

    # A gate: the run waits here, for days if need be, with no process running.
    review:
      listen: draft
      approve: "Keep this? Reject it with a reason to get another.\n{{ steps.draft }}"
      # A rejection fails the step. Without this line, it would fail the run.
      on_error: draft

  output: "{{ steps.draft }}"
