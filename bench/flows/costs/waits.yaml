# Each item waits for a timer.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: waits}
spec:
  steps:
    each: {start: true, for_each: "{{ range(input.size) | list }}", wait: {for: 10ms}}
  output: done
