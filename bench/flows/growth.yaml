# Appends 1 KiB a step: a number of seven digits, which makes each text distinct, and the input's 1,017 bytes.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: growth}
spec:
  steps:
    grow:
      start: true
      append: {log: "{{ 1000000 + visits.grow }}{{ input.text }}"}
      route: [{if: visits.grow < input.steps, goto: grow}]
  output: "{{ state.log | length }}"
