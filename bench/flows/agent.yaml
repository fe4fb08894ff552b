apiVersion: ossa/v0.4
kind: Agent
metadata: {name: adder}
spec:
  role: You add numbers.
  llm: {provider: openai, model: instant}
  tools: [{name: add}]
