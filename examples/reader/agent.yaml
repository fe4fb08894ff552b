# Answers questions from the files in ./notes. It names no model, so the default is used.
apiVersion: ossa/v0.4
kind: Agent
metadata: {name: reader}
spec:
  role: You answer questions about the user's files. Read the file first.
  tools:
    - {type: files, root: notes}
  limits: {model_calls: 8}
