# A front desk that passes money matters on to billing, whose refunds wait for approval.
apiVersion: stepkeep/v1
kind: Team
metadata: {name: support}
spec:
  roles:
    desk:
      role: You are a shop's front desk. Pass each request for a refund on to billing, with its order and amount.
      talks_to: [billing]
    billing:
      file: ../refund/agent.yaml
  inbox:
    - {if: "'invoice' in input.message | lower", to: billing}
    - {to: desk}
  limits: {model_calls: 12}
