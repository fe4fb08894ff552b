# Reads one report at a time until the analyst is sure. With none left, a second agent takes over.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: analysis}
spec:
  state:
    sources: [alerts.txt, deploys.txt, database.txt]
    evidence: []
  limits: {model_calls: 20}
  tools:
    - {type: files, root: reports}
  agents:
    analyst:
      role: You find the cause of an outage from reports. Say how sure you are.
      output_schema: &finding
        type: object
        required: [cause, confidence]
        properties:
          cause: {type: string, maxLength: 160}
          confidence: {type: integer, minimum: 0, maximum: 100}
    senior:
      # Give this one a stronger model with `llm`.
      role: You are a senior engineer. You name the root cause of an outage.
      output_schema: *finding
  steps:
    gather:
      start: true
      tool: read_file
      args: {path: "{{ state.sources[visits.gather] }}"}
      append: {evidence: "{{ output }}"}
    analyse:
      listen: gather
      agent: analyst
      prompt: "Reports:\n{{ state.evidence | join }}\nWhat caused the outage? Give your confidence from 0 to 100."
      escalate:
        to: senior
        if: output.confidence < (input.threshold | default(95)) and visits.gather == state.sources | length
      route:
        - if: output.confidence < (input.threshold | default(95)) and visits.gather < state.sources | length
          goto: gather
  output:
    finding: "{{ steps.analyse }}"
    reports_read: "{{ visits.gather }}"
