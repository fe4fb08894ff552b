apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    read_file:
      - {args: {path: alerts.txt}, result: Checkout began to time out.}
      - {args: {path: deploys.txt}, result: Release 88 removes an index.}
      - {args: {path: database.txt}, result: Queries now scan every row.}
  cases:
    - name: it stops reading once the analyst is sure
      model:
        - {when: time out, say: {cause: Unknown, confidence: 20}}
        - {when: Release 88, say: {cause: A missing index, confidence: 95}}
      expect:
        output: {equals: {finding: {cause: A missing index, confidence: 95}, reports_read: 2}}
        calls:
          - {tool: read_file, args: {path: alerts.txt}}
          - {tool: read_file, args: {path: deploys.txt}}

    - name: a lower threshold takes the first answer
      input: {threshold: 50}
      model:
        - {say: {cause: Too much load, confidence: 60}}
      expect:
        output: {contains: {reports_read: 1}}

    - name: with no report left, the senior takes over
      model:
        - {say: {cause: Unknown, confidence: 20}}
        - {say: {cause: The release, confidence: 50}}
        - {say: {cause: Slow queries, confidence: 70}}
        - {say: {cause: A missing index, confidence: 90}}
      expect:
        output: {equals: {finding: {cause: A missing index, confidence: 90}, reports_read: 3}}
