# Triages new mail on a schedule. Each message is a child run, so its draft waits for no other.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: inbox}
spec:
  triggers:
    - every: ${INBOX_EVERY:-15m}
  limits: {model_calls: 50}
  steps:
    fetch:
      start: true
      command: [python3, mail.py, fetch]
      effect: read
    handle:
      listen: fetch
      for_each: "{{ last }}"
      flow: message.yaml
      input: "{{ item }}"
      # A message that fails is not filed, so the next run takes it up again.
      on_error: continue
