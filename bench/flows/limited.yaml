# Makes four calls, one after another, of a tool with a rate limit.
apiVersion: stepkeep/v1
kind: Flow
spec:
  tools:
    - {type: http, name: pay, method: POST, endpoint: "${API}/pay", rate_limit: 20/s}
  steps:
    pay: {start: true, for_each: [1, 2, 3, 4], concurrency: 1, tool: pay}
