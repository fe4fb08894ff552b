apiVersion: stepkeep/v1
kind: Test
spec:
  file: agent.py:support
  live: [search_help]
  tools:
    my_orders: {result: [{id: A-1042, item: Two-person tent, paid: "189.00", refunded: "0"}]}
    refund: {result: {id: A-1042, item: Two-person tent, paid: "189.00", refunded: "120.00"}}
  cases:
    - name: a question is looked up in the help articles
      context: &hiker {name: hiker}
      input: How do I wash my tent?
      model:
        - {call: search_help, args: {query: wash tent}}
        - {say: Sponge it with cold water.}
      expect: {calls: [search_help]}

    - name: staff lower a refund, and it is paid once though the first answer is lost
      context: *hiker
      input: My tent leaks.
      tools:
        refund:
          - {no_answer: true, times: 1}
          - {result: {id: A-1042, item: Two-person tent, paid: "189.00", refunded: "120.00"}}
      model:
        - {call: my_orders}
        - &refund {call: refund, args: {order: A-1042, amount: "189.00", reason: It leaks.}}
        - {say: You get 120 euros back.}
      gates: [{approve: true, by: ann, args: {order: A-1042, amount: "120.00", reason: It leaks.}}]
      expect:
        calls: [my_orders, {tool: refund, args: {amount: "120.00"}}]

    - name: a refund that staff decline is not paid
      context: *hiker
      input: My tent leaks.
      model: [*refund, {say: That was declined.}]
      gates: [{reject: It is ten years old., by: ann}]
      expect: {not_called: [refund]}
