history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 5
surfaces: [desk-skills]
mechanism: context-trimming
construct: The request survives when a long session is trimmed to the window.
objective: Long sessions stay on their subject.
scope: The scripted desk, in English.
unit: a session
input_schema: {type: string}
output_schema: {enum: [accounts, refunds, shipping, none]}
oracle: The expected skill.
metrics: [top-1 accuracy]
suite: suites/harness.yaml
split_group: requests
failure_modes: [request-trimmed]
contamination_risks: [The skills and the samples have one author.]
negative_controls: [r21, r22]
non_activation: [r23]
adversarial_variants: [r24]
budget: {calls: 100}
minimum_useful_decision: Choose a trimming rule.
