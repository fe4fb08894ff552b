# Wakes again and again, beside a state that it does not read.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: timers}
spec:
  steps:
    keep: {start: true, set: {ballast: "{{ input.ballast }}"}, route: [{goto: sleep}]}
    sleep: {wait: {for: 10ms}, route: [{if: visits.sleep < input.wake_ups, goto: sleep}]}
  output: done
