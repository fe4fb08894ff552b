# One role writes to the other again and again.
apiVersion: stepkeep/v1
kind: Team
metadata: {name: team}
spec:
  limits: {model_calls: 100000}
  roles:
    asker:
      role: You ask.
      llm: {provider: openai, model: instant}
      state: {context_window: {max_messages: 10}}
      limits: {model_calls: 100000}
      talks_to: [answerer]
    answerer: {file: windowed.yaml}
