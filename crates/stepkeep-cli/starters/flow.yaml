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
      prompt: "Write about {{ input.message }}. {{ steps.review.reason | default('', true) }}"

    # A gate: the run waits here, for days if need be, with no process running.
    review:
      listen: draft
      ask: "Keep this? Reject it with a reason to get another.\n{{ steps.draft }}"
      route:
        - {if: not output.approved, goto: draft}

  output: "{{ steps.draft }}"
