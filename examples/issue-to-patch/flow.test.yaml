apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    repo:
      - {args: {do: clone}, result: run-test}
      - {args: {do: test}, result: {passed: false, log: 9999 != 10000}, times: 1}
      - {args: {do: test}, result: {passed: true, log: OK}}
      - {args: {do: commit}, result: {commit: c0ffee, diff: "+ share += 1"}}
      - {args: {do: push}, result: fix/test}
  cases:
    - name: a failing test goes back to the coder, and the approved commit is pushed
      input: &issue {title: A cent is lost, body: The shares of a bill do not add up.}
      model:
        - {step: plan, say: Share out the remainder.}
        - {step: edit, say: I rounded the shares.}
        - {step: edit, when: 9999 != 10000, say: I shared out the remainder.}
      gates: [{approve: true, when: share += 1}]
      expect:
        output: {equals: {outcome: pushed, branch: fix/test, rounds: 2}}
        called: [{tool: repo, args: {do: push, commit: c0ffee}}]

    - name: a reason goes back to the coder, and a bare rejection ends the run
      input: *issue
      model:
        - {step: plan, say: Share out the remainder.}
        - {step: edit, say: I rounded the shares.}
        - {step: edit, say: I shared out the remainder.}
        - {step: edit, when: Add a test., say: I added one.}
      gates: [{reject: Add a test.}, reject]
      expect:
        output: {equals: {outcome: rejected}}
        not_called: [{tool: repo, args: {do: push}}]

    - name: it gives up after four rounds
      input: *issue
      tools:
        repo:
          - {args: {do: clone}, result: run-test}
          - {args: {do: test}, result: {passed: false, log: 9999 != 10000}}
      model: [{say: Round the shares.}, {say: One try.}, {say: A second.}, {say: A third.}, {say: A fourth.}]
      expect:
        status: failed
        error: {contains: still fail after 4 rounds}
        not_visited: [review, push]
