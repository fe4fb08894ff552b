apiVersion: ossa/v0.4
kind: Agent
metadata:
  name: NAME
spec:
  # The system prompt.
  role: You are a helpful assistant. Use your tools where they help.

  # With no `llm`, it uses STEPKEEP_MODEL, or else a small model inside the process.
  # llm: {provider: anthropic, model: claude-haiku-4-5}

  tools:
    - type: command
      name: today
      description: Gives today's date.
      command: [date, "+%A %d %B %Y"]
      # Without this a tool counts as destructive, and each call waits for approval.
      effect: read

  # Past a limit, the run waits for a person to grant more.
  limits: {model_calls: 10}
