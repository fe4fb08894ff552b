# Appends to the state input.n times, and then may wait at a gate.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: loop}
spec:
  steps:
    count:
      start: true
      append: {log: "This is entry number {{ visits.count }} of a log that only grows."}
      route:
        - {if: visits.count < input.n, goto: count}
        - {if: input.wait, goto: ask}
    ask: {ask: Go on?}
  output: "{{ state.log | length }}"
