# One HTTP call for each of input.n items.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: fan_out}
spec:
  tools:
    - {type: http, name: add, method: POST, endpoint: "${API}/add", effect: read}
  steps:
    each: {start: true, for_each: "{{ range(input.n) }}", tool: add, args: {a: "{{ item }}", b: 1}}
  output: "{{ steps.each[-1] }}"
