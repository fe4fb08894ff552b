# A desk for a shop's support staff. A refund over 50 waits for a supervisor, and none is paid twice.
apiVersion: ossa/v0.4
kind: Agent
metadata: {name: refund-desk}
spec:
  role: |
    You work the refund desk of an outdoor shop, for its support staff. Amounts are in euros.
    Look an order up before you refund it. If you lack its number, ask for the customer's email address.
    Refund what was paid for goods that are faulty, wrong or lost, and shipping only if the whole order was.
    An order can be refunded once, so ask if it is unclear which items are meant.
    A supervisor may change or decline a refund. Report what the tool says was paid, and do not try again.
  tools:
    - type: command
      name: find_orders
      description: Finds orders, with their items and refunds, by order number or by the customer's email address.
      effect: read
      parameters:
        type: object
        required: [query]
        properties:
          query: {type: string, description: An order number such as A-1042 or an email address}
      command: [python3, shop.py, find]
    - type: command
      name: refund
      description: Pays money back for an order.
      parameters:
        type: object
        required: [order, amount, reason]
        properties:
          order: {type: string, pattern: "^A-[0-9]+$"}
          amount: {type: number, minimum: 0.01}
          reason: {type: string}
      command: [python3, shop.py, refund]
      env: {PAYMENT_DELAY: "${PAYMENT_DELAY:-0}"}
      # shop.py stores the call's key with the payment, so a call that was cut off is safe to send again.
      idempotent: true
      approval: args.amount > 50
      approval_timeout: ${APPROVAL_TIMEOUT:-24h}
  limits: {model_calls: 10}
