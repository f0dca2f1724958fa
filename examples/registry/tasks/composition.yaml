history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 4
surfaces: [desk-skills]
mechanism: skill-interference
construct: Skills loaded together answer as well as the routed one alone.
objective: One skill does not override another.
scope: The scripted desk, in English.
unit: a request
input_schema: {type: string}
output_schema: {type: string}
oracle: The answer under today's policy.
metrics: [share correct]
suite: suites/composition.yaml
split_group: requests
failure_modes: [order-dependence]
contamination_risks: [The skills and the samples have one author.]
negative_controls: [r21, r22]
non_activation: [r23]
adversarial_variants: [r24]
budget: {calls: 100}
minimum_useful_decision: Decide whether every skill may stay loaded.
