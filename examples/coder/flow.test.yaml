apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    copy: {result: c0ffee}
    shell: {result: {exit: 0, stdout: "", stderr: "", timed_out: false}}
    test: {result: OK}
    diff: {result: "+ share += 1"}
    branch: {result: ""}
  cases:
    - name: failing tests go back to the coder, and the approved diff becomes a branch
      input: &task {task: The shares of a bill do not add up.}
      tools:
        test: [{error: 9999 != 10000, times: 1}, {result: OK}]
      model:
        - {call: load_skill, args: {name: fix-a-bug}}
        - {call: shell, args: {command: cat bills.py}}
        - {say: Round the shares}
        - {when: 9999 != 10000, say: Share out the remainder}
      gates: [{approve: true, when: share += 1}]
      expect:
        called: [{tool: branch, args: {args: {base: c0ffee, diff: "+ share += 1"}}}]

    - name: a reason goes back to the coder, and a bare rejection ends the run
      input: *task
      model:
        - {say: Share out the remainder}
        - {when: Add a test., say: Test an uneven bill}
      gates: [{reject: Add a test.}, reject]
      expect:
        output: {equals: The change was rejected.}
        not_called: [branch]

    - name: it gives up after three failures
      input: *task
      tools:
        test: {error: 9999 != 10000}
      model: [{say: One try}, {say: A second}, {say: A third}]
      expect:
        status: failed
        error: {contains: failed three times}
        not_visited: [review]
