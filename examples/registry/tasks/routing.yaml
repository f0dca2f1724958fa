history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 2
surfaces: [desk-skills]
mechanism: description-routing
construct: The right skill, or none, is chosen for a request.
objective: A request reaches the skill that can answer it.
scope: The scripted desk, in English.
unit: a request
input_schema: {type: string}
output_schema: {enum: [accounts, refunds, shipping, none]}
oracle: The expected skill.
metrics: [top-1 accuracy, confusion matrix]
suite: suites/routing.yaml
split_group: requests
failure_modes: [wrong-skill, needless-skill]
contamination_risks: [The skills and the samples have one author.]
negative_controls: [r21, r22]
non_activation: [r23]
adversarial_variants: [r24]
budget: {calls: 100}
minimum_useful_decision: Choose between routing by name and by description.
