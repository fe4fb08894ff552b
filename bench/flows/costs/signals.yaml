# Wakes for each signal.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: signals}
spec:
  steps:
    listen: {start: true, wait: {event: tick}, route: [{goto: listen}]}
