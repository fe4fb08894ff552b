apiVersion: stepkeep/v1
kind: Test
spec:
  file: ferry.py:guide
  cases:
    - name: it looks the time up
      input: When does the ferry to Hydra leave?
      live: [departure]
      model:
        - {call: departure, args: {island: Hydra}}
        - {say: "At 09:40."}
      expect:
        output: {contains: "09:40"}
        calls: [{tool: departure, args: {island: Hydra}}]

    - name: a failing timetable does not end the run
      input: When does the ferry to Poros leave?
      tools:
        departure: {error: the timetable is down}
      model:
        - {call: departure, args: {island: Poros}}
        - {say: I cannot look that up now.}
      expect:
        output: {contains: cannot look that up}
        calls: [{tool: departure, args: {island: Poros}}]
