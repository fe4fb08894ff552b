# Doubles each item in a function tool, so that each result is recorded on its own, and joins them.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: fan_out}
spec:
  tools: [{name: double}]
  steps:
    each: {start: true, for_each: "{{ range(input.items) }}", concurrency: 256, tool: double, args: {number: "{{ item }}"}}
    join: {listen: each, value: "{{ last | sum }}"}
