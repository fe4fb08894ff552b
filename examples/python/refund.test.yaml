apiVersion: stepkeep/v1
kind: Test
spec:
  file: refund.py:refund
  tools:
    look_up: {result: 2 mugs at 12.50 each; both arrived broken}
    pay: {result: Paid.}
  cases:
    - name: an approved refund is paid once
      input: {order: A-1042}
      model:
        - {call: look_up, args: {order: A-1042}}
        - {say: {amount: "25.00", reason: Both mugs broke.}}
      gates: [{approve: true, when: Refund 25.00 for A-1042}]
      expect:
        output: {equals: Paid.}
        calls: [{tool: look_up}, {tool: pay, args: {order: A-1042, amount: "25.00"}}]

    - name: a rejected one is not paid
      input: {order: A-1042}
      model:
        - {say: {amount: "900.00", reason: They were fine mugs.}}
      gates: [reject]
      expect:
        output: {equals: No refund.}
        not_called: [pay]
