history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 0
surfaces: [desk-skills]
mechanism: skill-format
construct: Each skill file parses and has every field.
objective: No broken skill is released.
scope: The scripted desk, in English.
unit: a skill
input_schema: {type: string}
output_schema: {type: object}
oracle: A JSON Schema.
metrics: [share valid]
suite: suites/integrity.yaml
split_group: skills
failure_modes: [missing-field]
contamination_risks: [The skills and the samples have one author.]
negative_controls: []
non_activation: []
adversarial_variants: []
budget: {calls: 100}
minimum_useful_decision: Block a release with a malformed skill.
