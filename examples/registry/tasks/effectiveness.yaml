history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 3
surfaces: [desk-skills]
mechanism: fact-lookup
construct: A loaded skill makes the answer right.
objective: Customers get today's policy.
scope: The scripted desk, in English.
unit: a request
input_schema: {type: string}
output_schema: {type: string}
oracle: The answer under today's policy.
metrics: [share correct]
suite: suites/effectiveness.yaml
split_group: requests
failure_modes: [stale-fact, missing-fact]
contamination_risks: [The skills and the samples have one author.]
negative_controls: [r21, r22]
non_activation: [r23]
adversarial_variants: [r24]
budget: {calls: 100}
minimum_useful_decision: Decide whether loading the skills is worth it.
