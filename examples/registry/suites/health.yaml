dataset:
  - {id: accounts, input: accounts, expected: healthy}
  - {id: refunds, input: refunds, expected: healthy}
  - {id: shipping, input: shipping, expected: healthy}
  - {id: absent, input: absent, expected: unhealthy}
targets:
  health: {python: "desk.py:health", files: [../skills]}
assertions:
  - {type: equals, value: "{{ expected }}"}
