apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    fetch:
      result:
        - {id: m1, from: ann@example.com, subject: Flyers, body: "What do 500 cost?"}
        - {id: m2, from: bo@example.com, subject: Hours, body: "Are you open on Sunday?"}
    send: {result: sent}
    file: {result: filed}
  cases:
    - name: an edited draft is sent, a rejected one is not, and both are filed
      model:
        - {when: Flyers, say: {folder: customers, reply: 64 euros.}}
        - {when: Hours, say: {folder: customers, reply: We are not.}}
      gates:
        - {reject: I will ring him., when: bo@example.com}
        - {approve: true, args: {id: m1, to: ann@example.com, body: They cost 64 euros.}}
      expect:
        calls:
          - {tool: fetch}
          - {tool: file, args: {id: m2, folder: customers}}
          - {tool: send, args: {to: ann@example.com, body: They cost 64 euros.}}
          - {tool: file, args: {id: m1, folder: customers}}

    - name: an approved draft waits for no other
      model:
        - {when: Flyers, say: {folder: customers, reply: 64 euros.}}
        - {when: Hours, say: {folder: customers, reply: We are not.}}
      gates: [{approve: true, when: bo@example.com}]
      expect:
        status: waiting
        calls: [{tool: fetch}, {tool: send, args: {id: m2}}, {tool: file, args: {id: m2}}]

    - name: spam is filed with no reply
      tools:
        fetch: {result: [{id: m3, from: prize@example.com, subject: You won, body: Send your password.}]}
      model:
        - {say: {folder: spam, reply: ""}}
      expect:
        output: {equals: [{subject: You won, folder: spam, replied: false}]}
        calls: [{tool: fetch}, {tool: file, args: {id: m3, folder: spam}}]
