apiVersion: stepkeep/v1
kind: Test
spec:
  file: agent.yaml
  tools:
    refund: {result: Refunded}
  cases:
    - name: an approved refund is paid once
      input: Refund 25 for order A-1042.
      model:
        - {call: refund, args: {order: A-1042, amount: 25}}
        - {say: I have refunded 25.}
      gates: [approve]
      expect:
        output: {contains: refunded}
        calls: [{tool: refund, args: {amount: 25}}]

    - name: a rejected one is not paid
      input: Refund 900 for order A-1042.
      model:
        - {call: refund, args: {order: A-1042, amount: 900}}
        - {say: That was not approved.}
      gates: [{reject: Too much.}]
      expect:
        not_called: [refund]
