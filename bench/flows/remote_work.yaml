# One call that waits on another server.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: remote_work}
spec:
  tools: [{type: http, name: work, method: POST, endpoint: "${API}/{{ args.millis }}"}]
  steps:
    work: {start: true, tool: work, args: {millis: "{{ input.millis }}"}}
