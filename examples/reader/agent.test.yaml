apiVersion: stepkeep/v1
kind: Test
spec:
  file: agent.yaml
  live: [list_dir, read_file]
  cases:
    - name: it answers from the notes
      input: When does the ferry leave?
      model:
        - {call: read_file, args: {path: trip.txt}}
        - {say: "At 08:15, from pier 4."}
      expect:
        output: {contains: "08:15"}
        calls: [{tool: read_file, args: {path: trip.txt}}]

    - name: a missing file does not end the run
      input: What is the booking code?
      model:
        - {call: read_file, args: {path: booking.txt}}
        - {call: list_dir}
        - {call: read_file, args: {path: trip.txt}}
        - {say: It is KX-2291.}
      expect:
        output: {contains: KX-2291}
        calls: [{tool: read_file}, {tool: list_dir}, {tool: read_file, args: {path: trip.txt}}]
