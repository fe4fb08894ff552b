# Loops a counter step.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: chain}
spec:
  state: {count: 0}
  steps:
    count:
      start: true
      add: {count: 1}
      route: [{if: state.count < input.steps, goto: count}]
  output: "{{ state.count }}"
