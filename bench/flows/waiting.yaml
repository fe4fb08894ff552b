# Waits at a gate.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: waiting}
spec:
  steps:
    ask: {start: true, ask: "Ship order {{ input.order }}?"}
