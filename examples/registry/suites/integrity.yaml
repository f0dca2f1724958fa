dataset: [{input: accounts}, {input: refunds}, {input: shipping}]
targets:
  manifest: {python: "desk.py:manifest", files: [../skills]}
assertions:
  - {type: json_schema, schema: {type: object, required: [name, description, source, facts]}}
