apiVersion: stepkeep/v1
kind: Team
metadata:
  name: NAME
spec:
  # Each role is an agent. With no `llm`, it uses STEPKEEP_MODEL, or else a small model inside the process.
  roles:
    host:
      role: You answer questions. For a translation, send a message to the translator.
      # Gives it the tool send_message, whose result is the reply.
      talks_to: [translator]
    translator:
      description: Translates text.
      role: You translate what you are given, and say nothing else.

  # The first rule that holds takes a message.
  inbox:
    - {if: "'translate' in input.message | lower", to: translator}
    - {to: host}

  limits: {model_calls: 20}
