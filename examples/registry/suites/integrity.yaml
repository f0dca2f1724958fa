# Does every skill have its required fields? One that lacks any fails it.
dataset: [{input: accounts}, {input: refunds}, {input: shipping}]
targets:
  manifest: {python: "desk.py:manifest", files: [../skills]}
assertions:
  - {name: well_formed, type: json_schema, schema: {type: object, required: [name, description, source, facts]}}
decision:
  primary: well_formed
  guardrails: {well_formed: {max_failures: 0}}
