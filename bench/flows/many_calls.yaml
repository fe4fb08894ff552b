# One model call for each of input.n items.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: many_calls}
spec:
  limits: {model_calls: 10000}
  agents:
    worker: {role: Be brief., llm: {maxTokens: 8}}
  steps:
    each: {start: true, for_each: "{{ range(input.n) }}", concurrency: 32, agent: worker, prompt: "What is {{ item }} plus 1?"}
  output: "{{ steps.each | length }}"
