apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    publish: {result: published.txt}
  cases:
    - name: a good draft is published once approved
      input: {topic: tides}
      model:
        - {step: draft, say: The moon pulls the sea.}
        - {step: review, say: {score: 9, advice: None.}}
      gates: [{approve: true, when: The moon pulls the sea.}]
      expect:
        not_visited: [revise]
        calls: [{tool: publish}]

    - name: a weak draft is revised, but only once
      input: {topic: tides}
      model:
        - {step: draft, say: The sea moves.}
        - {step: review, say: {score: 4, advice: Say why.}}
        - {step: revise, when: Say why., say: The moon pulls the sea.}
        - {step: review, say: {score: 7, advice: Say how often.}}
      gates: [{approve: true, when: The moon pulls the sea.}]
      expect:
        state: {equals: {versions: [The sea moves., The moon pulls the sea.]}}
        calls: [{tool: publish}]

    - name: a rejected text is not published
      input: {topic: tides}
      model:
        - {step: draft, say: The moon pulls the sea.}
        - {step: review, say: {score: 9, advice: None.}}
      gates: [reject]
      expect:
        output: {equals: rejected}
        not_called: [publish]
