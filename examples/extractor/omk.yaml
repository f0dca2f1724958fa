# Do a few more rules read orders better? Both extractors really run.
dataset: orders.jsonl

targets:
  first_match: {python: "app.py:first_match"}
  more_rules: {python: "app.py:more_rules"}

metrics:                     # the share of fields that are right. Each field is watched by itself too
  fields: {type: fields, extract: json, value: "{{ expected }}"}

assertions:
  - name: complete
    type: json_schema
    extract: json
    schema:
      required: [item, quantity, city, gift]
      properties: {item: {type: string}, quantity: {type: integer}, city: {type: string}, gift: {type: boolean}}
