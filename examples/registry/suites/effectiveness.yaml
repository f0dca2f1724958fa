# Does loading the routed skill give the right answer more often than loading none?
# Routing succeeds on these requests. The skills' facts are stale or missing, so this task fails.
dataset: ../datasets/requests-development.jsonl
columns: {expected: answer}
targets:
  unaided: {python: "desk.py:unaided", files: [../skills]}
  routed: {python: "desk.py:routed", files: [../skills]}
assertions:
  - {name: correct, type: equals, value: "{{ expected }}"}
decision:
  primary: correct
