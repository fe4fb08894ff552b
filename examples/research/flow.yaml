# Answers a question from a folder of documents, with quotes that are checked against their files.
apiVersion: stepkeep/v1
kind: Flow
metadata: {name: research}
x-reader: &reader
  tools: [{type: files, root: "${DOCUMENTS:-documents}", include: [list_dir, search_files, read_file]}]
spec:
  input: {type: object, required: [message]}
  # For all agents together. At either limit the run waits, and a person may grant as much again.
  limits: {model_calls: "${MAX_CALLS:-40}", tokens: 200000}
  agents:
    planner:
      <<: *reader
      role: You plan research. List the documents, then split the question into parts that can be researched apart.
      output_schema:
        type: object
        required: [questions]
        properties:
          questions: {type: array, minItems: 1, maxItems: 4, items: {type: string}}
    researcher:
      <<: *reader
      role: |
        You research one question in the documents. Search, then read. Report what speaks against as well as for.
        Give each finding the path of its file, and a passage copied from it word for word.
      output_schema:
        type: object
        required: [findings]
        properties:
          findings:
            type: array
            maxItems: 6
            items:
              type: object
              required: [claim, file, quote]
              properties: {claim: {type: string}, file: {type: string}, quote: {type: string}}
    writer:
      role: |
        You write a report of under 400 words in Markdown, with the answer first. Use only the findings given.
        Cite the file of each fact in brackets, and say what the findings leave open.
    critic:
      role: You check a report against its findings. Accept it unless it misstates one or omits one that matters.
      output_schema:
        type: object
        required: [faults]
        properties:
          faults: {type: array, items: {type: string}, description: Empty if you accept the report}
  steps:
    plan:
      start: true
      agent: planner
      prompt: "{{ input.message }}"
    research:
      listen: plan
      for_each: "{{ last.questions }}"
      agent: researcher
      prompt: "{{ item }}"
    verify:
      listen: research
      command: [python3, verify.py, "${DOCUMENTS:-documents}"]
      args: {findings: "{{ last | map(attribute='findings') | flatten }}"}
      effect: read
      route:
        - {if: not output.findings, fail: no finding has a quote that is in the documents}
    write:
      listen: verify
      agent: writer
      prompt: |
        Question: {{ input.message }}
        Findings: {{ steps.verify.findings }}
        {% if visits.review > 0 %}
        Your last draft:
        {{ steps.write }}
        Mend these faults: {{ steps.review.faults }}
        {% endif %}
    review:
      listen: write
      agent: critic
      prompt: |
        Question: {{ input.message }}
        Findings: {{ steps.verify.findings }}
        Report:
        {{ last }}
      route:
        - {if: output.faults and visits.write < 3, goto: write}
    save:
      listen: review
      command: [sh, -c, 'mkdir -p work && printf "%s\n" "$2" > "$1"', save, "work/{{ run.id }}.md", "{{ steps.write }}"]
      idempotent: true
  output:
    report: "work/{{ run.id }}.md"
    drafts: "{{ visits.write }}"
    open_faults: "{{ steps.review.faults }}"
    dropped_findings: "{{ steps.verify.dropped }}"
