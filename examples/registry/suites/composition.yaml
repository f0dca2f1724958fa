dataset: ../datasets/requests-development.jsonl
columns: {expected: answer}
targets:
  routed: {python: "desk.py:routed", files: [../skills]}
  all_loaded: {python: "desk.py:all_loaded", files: [../skills]}
assertions:
  - {type: equals, value: "{{ expected }}"}
