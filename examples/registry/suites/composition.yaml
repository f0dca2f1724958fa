# Does loading every skill give the right answer more often than loading the routed one?
dataset: ../datasets/requests-development.jsonl
columns: {expected: answer}
targets:
  routed: {python: "desk.py:routed", files: [../skills]}
  all_loaded: {python: "desk.py:all_loaded", files: [../skills]}
assertions:
  - {name: correct, type: equals, value: "{{ expected }}"}
decision:
  primary: correct
