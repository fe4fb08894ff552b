apiVersion: stepkeep/v1
kind: Test
spec:
  file: agent.yaml
  tools:
    find_orders: {result: [{id: A-1041, paid: 18}, {id: A-1042, paid: 189}]}
    refund: {result: paid}
  cases:
    - name: a small refund needs no approval
      input: The socks of hiker@example.com have holes.
      model:
        - {call: find_orders, args: {query: hiker@example.com}}
        - {call: refund, args: {order: A-1041, amount: 18, reason: Holes}}
        - {say: I have refunded 18 euros.}
      expect:
        calls: [{tool: find_orders}, {tool: refund, args: {order: A-1041, amount: 18}}]

    - name: a supervisor lowers a large one
      input: The tent of order A-1042 leaks.
      model:
        - {call: refund, args: {order: A-1042, amount: 189, reason: Leaks}}
        - {say: I have refunded 120 euros.}
      gates: [{approve: true, args: {order: A-1042, amount: 120, reason: Leaks}}]
      expect:
        calls: [{tool: refund, args: {order: A-1042, amount: 120}}]

    - name: an approval expires after a day
      input: The tent of order A-1042 leaks.
      model:
        - {call: refund, args: {order: A-1042, amount: 189, reason: Leaks}}
        - {say: Nobody approved it in time.}
      gates: [{wait: 25h}]
      expect:
        not_called: [refund]
