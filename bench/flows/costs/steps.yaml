# Makes a journal of any length.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: steps}
spec:
  steps:
    step: {start: true, route: [{if: visits.step < input.size, goto: step}]}
  output: done
