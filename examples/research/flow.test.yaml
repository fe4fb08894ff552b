apiVersion: stepkeep/v1
kind: Test
spec:
  file: flow.yaml
  tools:
    verify:
      result:
        findings: [&range {claim: A van goes 180 km., file: pilot-report.md, quote: 180 km}]
        dropped: [&price {claim: Vans are free., file: lease-quote.md, quote: at no cost}]
    save: {result: ""}
  cases:
    - name: each part is researched, and an invented quote is dropped
      input: {message: "Should our vans go electric?"}
      model:
        - {step: plan, say: {questions: [Range, Price]}}
        - {step: research, when: Range, say: {findings: [*range]}}
        - {step: research, when: Price, say: {findings: [*price]}}
        - {step: write, when: 180 km, say: They should.}
        - {step: review, say: {faults: []}}
      expect:
        output: {equals: {report: work/test.md, drafts: 1, open_faults: [], dropped_findings: [*price]}}
        calls: [{tool: verify, args: {args: {findings: [*range, *price]}}}, {tool: save}]

    - name: the critic's faults go back to the writer, for three drafts at most
      input: {message: "Should our vans go electric?"}
      model:
        - {step: plan, say: {questions: [Range]}}
        - {step: research, say: {findings: [*range]}}
        - {step: write, say: They should.}
        - {step: review, say: {faults: [It gives no reason.]}}
        - {step: write, when: It gives no reason., say: They go far enough.}
        - {step: review, say: {faults: [It gives no figure.]}}
        - {step: write, when: It gives no figure., say: They go 180 km.}
        - {step: review, say: {faults: [It cites no file.]}}
      expect:
        output: {contains: {drafts: 3, open_faults: [It cites no file.]}}
        called: [save]

    - name: with no true quote, nothing is written
      input: {message: "Should our vans go electric?"}
      tools:
        verify: {result: {findings: [], dropped: [*price]}}
      model:
        - {step: plan, say: {questions: [Price]}}
        - {step: research, say: {findings: [*price]}}
      expect:
        status: failed
        error: {contains: no finding has a quote}
        not_visited: [write, save]
