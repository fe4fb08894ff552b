apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    getVendor: {result: {name: Example Freight, iban: DE00 2222}}
    find_payment: {result: {paid: false}}
    reserve: {result: {id: h1}}
    release: {result: ""}
    pay: {result: {paid: true}}
    send_mail: {result: ""}
  cases:
    - name: a small invoice is paid to the vendor's account, and nobody is asked
      attach: scans/paper.png
      model: [&small {say: {tax_id: DE111111111, number: P-17, total: "84.50"}}]
      expect:
        called: [{tool: pay, args: {reference: DE111111111/P-17, iban: DE00 2222}}]
        not_visited: [review]

    - name: a large one needs two approvers, who are reminded
      attach: scans/freight.png
      model: [&large {say: {tax_id: DE222222222, number: F-204, total: "4200.00"}}]
      gates: [{approve: true, by: ann}, {wait: 2d}, {approve: true, by: bob}]
      expect:
        called:
          - {tool: send_mail, args: {to: bob, subject: "Still waiting: Pay 4200.00 euros to Example Freight for F-204?"}}
          - pay

    - name: one approver is not enough
      attach: scans/freight.png
      model: [*large]
      gates: [{approve: true, by: ann}]
      expect: {status: waiting, not_called: [pay]}

    - name: a rejection releases the funds
      attach: scans/freight.png
      model: [*large]
      gates: [{reject: Not ordered., by: ann}]
      expect:
        status: failed
        called: [{tool: release, args: {hold: h1}}]
        not_called: [pay]

    - name: so does a payment that the bank refuses
      attach: scans/paper.png
      model: [*small]
      tools:
        pay: {error: the account is closed, status: 422}
      expect:
        status: failed
        called: [{tool: release, args: {hold: h1}}]

    - name: a duplicate is not sent, even if the bank does not show the first payment yet
      turns:
        - {attach: scans/paper.png, model: [*small], expect: {called: [pay]}}
        - {attach: scans/paper.png, model: [*small], expect: {not_called: [pay]}}
