# Is each skill's health reported correctly? One wrong report fails it.
dataset:
  - {id: accounts, input: accounts, expected: healthy}
  - {id: refunds, input: refunds, expected: healthy}
  - {id: shipping, input: shipping, expected: healthy}
  - {id: absent, input: absent, expected: unhealthy}
targets:
  health: {python: "desk.py:health", files: [../skills]}
assertions:
  - {name: correct, type: equals, value: "{{ expected }}"}
decision:
  primary: correct
  guardrails: {correct: {max_failures: 0}}
