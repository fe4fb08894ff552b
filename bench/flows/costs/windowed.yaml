apiVersion: ossa/v0.4
kind: Agent
metadata: {name: windowed}
spec:
  role: You answer.
  llm: {provider: openai, model: instant}
  state: {context_window: {max_messages: 10}}
