dataset: ../datasets/requests-development.jsonl
targets:
  keep_latest: {python: "desk.py:keep_latest", files: [../skills]}
  keep_request: {python: "desk.py:keep_request", files: [../skills]}
assertions:
  - {type: equals, value: "{{ expected }}"}
