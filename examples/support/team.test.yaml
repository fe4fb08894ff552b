apiVersion: stepkeep/v1
kind: Test
spec:
  file: team.yaml
  tools:
    refund: {result: Refunded}
  cases:
    - name: the desk passes a refund on to billing
      input: My mug came broken. Please refund 25 for A-1042.
      model:
        - {when: My mug, call: send_message, args: {to: billing, message: Refund 25 for order A-1042.}}
        - {when: for order A-1042, call: refund, args: {order: A-1042, amount: 25}}
        - {when: for order A-1042, say: Refunded.}
        - {when: My mug, say: You will get 25 back.}
      gates: [approve]
      expect:
        output: {equals: You will get 25 back.}
        called: [{tool: refund, args: {order: A-1042, amount: 25}}]

    - name: an invoice goes straight to billing, whose refund is rejected
      input: The invoice for A-1042 is 900 too high.
      model:
        - {call: refund, args: {order: A-1042, amount: 900}}
        - {say: That was not approved.}
      gates: [{reject: Too much., tool: refund}]
      expect:
        not_called: [refund]
