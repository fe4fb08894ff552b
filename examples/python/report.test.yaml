apiVersion: stepkeep/v1
kind: Test
spec:
  file: report.py:Report
  cases:
    - name: a sure analyst is asked once
      input: {subject: tidal power}
      model:
        - {say: {trends: [Larger turbines, Lower costs], confidence: 0.9}}
      expect:
        output: {equals: "- Larger turbines\n- Lower costs"}
        not_visited: [widen]

    - name: an unsure one gets a wider subject, for three rounds at most
      input: {subject: tidal power}
      model:
        - {say: {trends: [Unclear], confidence: 0.3}}
        - {when: all that bears on it, say: {trends: [Still unclear], confidence: 0.4}}
        - {when: all that bears on it, say: {trends: [Lower costs], confidence: 0.5}}
      expect:
        output: {equals: "- Lower costs"}
        state: {contains: {rounds: 3}}
