# Each item waits at a gate.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: approvals}
spec:
  steps:
    each: {start: true, for_each: "{{ range(input.size) | list }}", approve: "Ship {{ item }}?"}
  output: done
