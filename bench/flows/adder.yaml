apiVersion: ossa/v0.4
kind: Agent
metadata: {name: adder}
spec:
  role: You add numbers.
  llm: {provider: openai, model: instant}
  tools:
    - type: http
      name: add
      method: POST
      endpoint: ${API}/add
      effect: read
      parameters: {type: object, required: [a, b], properties: {a: {type: integer}, b: {type: integer}}}
