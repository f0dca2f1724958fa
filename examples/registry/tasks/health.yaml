history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 1
surfaces: [desk-skills]
mechanism: activation-coverage
construct: Each skill names its source, and its description reaches each of its facts.
objective: No fact is out of the router's reach.
scope: The scripted desk, in English.
unit: a skill
input_schema: {type: string}
output_schema: {enum: [healthy, unhealthy]}
oracle: The expected label.
metrics: [share as expected]
suite: suites/health.yaml
split_group: skills
failure_modes: [no-source, unreachable-fact]
contamination_risks: [The skills and the samples have one author.]
negative_controls: [absent]
non_activation: []
adversarial_variants: []
budget: {calls: 100}
minimum_useful_decision: Name the skills to repair.
