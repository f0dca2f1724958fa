# Does routing by description pick the right skill more often than routing by name?
dataset: ../datasets/requests-development.jsonl
targets:
  route_by_name: {python: "desk.py:route_by_name", files: [../skills]}
  route: {python: "desk.py:route", files: [../skills]}
assertions:
  - {name: correct, type: equals, value: "{{ expected }}"}
decision:
  primary: correct
