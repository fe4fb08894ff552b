apiVersion: stepkeep/v1
kind: Flow
spec:
  tools:
    - {type: search, name: find, root: "${DOCUMENTS:-.}"}
  steps:
    find: {start: true, for_each: "{{ input.queries }}", concurrency: 1, tool: find, args: {query: "{{ item }}"}}
