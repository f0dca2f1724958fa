dataset: ../datasets/requests-development.jsonl
targets:
  route_by_name: {python: "desk.py:route_by_name", files: [../skills]}
  route: {python: "desk.py:route", files: [../skills]}
assertions:
  - {type: equals, value: "{{ expected }}"}
