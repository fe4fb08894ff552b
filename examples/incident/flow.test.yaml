apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    read:
      - {args: {source: metrics}, result: {version: v42, error_percent: 9}, times: 1}
      - {args: {source: metrics}, result: {version: v41, error_percent: 1}}
      - {args: {source: logs}, result: {logs: [The pool is exhausted.]}}
      - {args: {source: deploys}, result: {deploys: [v41, v42]}}
      - {args: {source: traces}, error: the export is cut short}
    deploy: {result: {live: v41}}
  cases:
    - name: a failing source does not stop an approved rollback
      input: &alert {id: "4711", service: checkout, summary: Requests fail, threshold_percent: 2, window: 10m}
      model:
        - {when: the export is cut short, say: {cause: v42 shrank the pool., roll_back_to: v41}}
      gates: [approve]
      expect:
        output: {contains: {outcome: rolled back, version: v41, error_percent: 1}}
        called: [{tool: deploy, args: {version: v41}}]

    - name: an alert that clears withdraws the question
      input: *alert
      model:
        - {say: {cause: v42 shrank the pool., roll_back_to: v41}}
      gates: [{signal: resolved}]
      expect:
        output: {equals: {outcome: resolved by itself}}
        not_called: [deploy]

    - name: a rejected rollback is handed over
      input: *alert
      model:
        - {say: {cause: v42 shrank the pool., roll_back_to: v41}}
      gates: [reject]
      expect:
        output: {equals: {outcome: handed over, cause: v42 shrank the pool.}}
        not_called: [deploy]

    - name: a rollback that does not help fails the run
      input: *alert
      tools:
        read: {result: {version: v41, error_percent: 9}}
      model:
        - {say: {cause: v42 shrank the pool., roll_back_to: v41}}
      gates: [approve]
      expect:
        status: failed
        error: {contains: 9% of requests still fail on v41}
