# Draft, review, revise, approve, publish.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: article}
spec:
  input: {type: object, required: [topic]}
  state: {versions: []}
  limits: {model_calls: 12}
  agents:
    writer:
      role: You write short, plain texts.
      llm: {maxTokens: 160}
    critic:
      role: You review texts, and give one piece of advice.
  steps:
    draft:
      start: true
      agent: writer
      prompt: "Write two sentences about {{ input.topic }}."
      append: {versions: "{{ output }}"}
    review:
      listen: [draft, revise]
      agent: critic
      prompt: "Give this text a score from 1 to 10, and say how to improve it.\n\n{{ last }}"
      schema:
        type: object
        required: [score, advice]
        properties:
          score: {type: integer, minimum: 1, maximum: 10}
          advice: {type: string, maxLength: 200}
      route:
        - {if: output.score < 9 and visits.revise < 1, goto: revise}
    revise:
      agent: writer
      prompt: "Text: {{ state.versions[-1] }}\n\nAdvice: {{ last.advice }}\n\nRewrite the text in two sentences."
      append: {versions: "{{ output }}"}
    approve:
      listen: review
      approve: "Publish this?\n{{ state.versions[-1] }}"
      on_error: rejected
    rejected:
      route: [{halt: rejected}]
    publish:
      listen: approve
      command: [sh, -c, 'printf "%s\n" "$1" > published.txt && echo published.txt', publish, "{{ state.versions[-1] }}"]
      idempotent: true
