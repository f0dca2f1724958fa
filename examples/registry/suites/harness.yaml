# When the context overflows, is routing right more often if the request is kept, or the latest words?
dataset: ../datasets/requests-development.jsonl
targets:
  keep_latest: {python: "desk.py:keep_latest", files: [../skills]}
  keep_request: {python: "desk.py:keep_request", files: [../skills]}
assertions:
  - {name: correct, type: equals, value: "{{ expected }}"}
decision:
  primary: correct
