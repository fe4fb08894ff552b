# A tool that moves money. Each call waits for approval, and is never repeated in silence.
apiVersion: ossa/v0.4
kind: Agent
metadata: {name: refunds}
spec:
  role: You handle refunds for a shop.
  tools:
    - type: command
      name: refund
      description: Refunds an amount for an order.
      parameters:
        type: object
        required: [order, amount]
        properties:
          order: {type: string, pattern: "^A-[0-9]+$"}
          amount: {type: number}
      command: [./refund.sh, "{{ args.order }}", "{{ args.amount }}"]
  limits: {model_calls: 8}
